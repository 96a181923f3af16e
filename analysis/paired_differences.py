"""Weighted sums of paired differences: contrasts, averages over tasks and main effects.

To bound memory, runs are read cell by cell, and a sum's arrays are released after each task.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.analysis.cross_checks import compute_bootstrap_shifts, compute_cross_checks
from harness.analysis.metrics import JackknifeScores
from harness.analysis.significance import (
    Differences,
    Estimate,
    VarianceComponent,
    combine_variances,
)

NOT_DONE = -1


class Side(NamedTuple):
    """One side of a pair: per seed, the run of `cell` with the best dev score among `choices`."""

    cell: int
    choices: tuple[int, ...]


class Pair(NamedTuple):
    task: str
    arm: Side
    reference: Side


Terms = Mapping[Pair, float]
"""Each pair's weight in a sum of their differences."""


class RunTable:
    """An index of the completed rows of a runs frame by cell, choice and seed."""

    def __init__(self, runs: pd.DataFrame) -> None:
        done = (runs["status"] == "done").to_numpy()
        seed, seeds = pd.factorize(runs["seed"])
        cell, choice = runs["cell"].to_numpy(int), runs["choice"].to_numpy(int)
        self._rows = np.full((cell.max() + 1, choice.max() + 1, len(seeds)), NOT_DONE)
        self._rows[cell[done], choice[done], seed[done]] = np.flatnonzero(done)
        self.run_id, self.choice = runs["run_id"].to_numpy(), choice
        self.dev_score, self.test_score, self.draw, self.degenerate = (
            runs[name].to_numpy(float, na_value=np.nan)
            for name in ("dev_score", "test_score", "draw", "degenerate")
        )

    def select_best_runs(self, side: Side) -> np.ndarray:
        """Return `side`'s row indices [seeds], with `NOT_DONE` where any choice is incomplete."""
        if max(side.choices) >= self._rows.shape[1]:
            return np.full(self._rows.shape[2], NOT_DONE)
        rows = self._rows[side.cell, list(side.choices)]
        best = rows[self.dev_score[rows].argmax(axis=0), np.arange(rows.shape[1])]
        return np.where((rows != NOT_DONE).all(axis=0), best, NOT_DONE)

    def find_complete_seeds(self, pair: Pair) -> np.ndarray:
        """Return a mask [seeds], True where both sides of `pair` have completed every run."""
        arm, reference = self.select_best_runs(pair.arm), self.select_best_runs(pair.reference)
        return (arm != NOT_DONE) & (reference != NOT_DONE)

    def find_degenerate_seeds(self, pair: Pair) -> np.ndarray:
        """Return a mask [seeds], True where a complete seed of `pair` has a degenerate run."""
        arm, reference = self.select_best_runs(pair.arm), self.select_best_runs(pair.reference)
        is_degenerate = (self.degenerate[arm] == 1) | (self.degenerate[reference] == 1)
        return np.asarray(is_degenerate & (arm != NOT_DONE) & (reference != NOT_DONE))


@dataclass(frozen=True)
class ContrastStatistics:
    terms: Terms
    seeds: np.ndarray
    """A mask of the seeds that are complete in every term."""
    gains: np.ndarray
    """[complete seeds]"""
    arm_scores: np.ndarray
    """The weighted sum of the arms' scores, [complete seeds]."""
    has_degenerate_run: bool
    estimate: Estimate
    """From this contrast's runs alone."""
    draws: np.ndarray | None
    """Each complete seed's permutation index, if the references are permutation controls."""
    cross_checks: dict[str, float]


def compute_contrast_statistics(
    weighted_sums: Sequence[Terms],
    table: RunTable,
    read_scores: Callable[[str], JackknifeScores],
    *,
    exclude_degenerate: bool = False,
) -> list[ContrastStatistics | None]:
    """Return the statistics of each of `weighted_sums`, or None if it has no complete seed.

    `read_scores` maps a run id to its test scores, and is called only for runs selected on dev
    data. With `exclude_degenerate`, each pair counts only its seeds with no degenerate run, if it
    has two or more.
    """
    complete = {
        pair: table.find_complete_seeds(pair)
        for pair in {pair for terms in weighted_sums for pair in terms}
    }
    accumulators, sums_by_pair = {}, defaultdict(list)
    for index, terms in enumerate(weighted_sums):
        if (seeds := np.all([complete[pair] for pair in terms], axis=0)).any():
            accumulators[index] = _ContrastAccumulator(terms, seeds, exclude_degenerate)
            for pair in terms:
                sums_by_pair[pair].append(index)

    read_row_scores = lru_cache(maxsize=1024)(lambda row: read_scores(table.run_id[row]))
    statistics: list[ContrastStatistics | None] = [None] * len(weighted_sums)
    for pair in sorted(sums_by_pair):
        seeds = complete[pair]
        arm_rows, reference_rows = (table.select_best_runs(side) for side in pair[1:])
        arm, reference = (
            [read_row_scores(row) for row in rows[seeds]] for rows in (arm_rows, reference_rows)
        )
        runs = _PairRuns(
            seeds,
            Differences.from_scores(arm, reference),
            np.array([scores.full_score for scores in arm]),
            table.draw[reference_rows[seeds]],
            table.find_degenerate_seeds(pair)[seeds],
        )
        for index in sums_by_pair[pair]:
            if finished := accumulators[index].add(pair, runs):
                statistics[index] = finished
                del accumulators[index]
    return statistics


class _PairRuns(NamedTuple):
    """The mask of a pair's complete seeds, and its values for each of those."""

    seeds: np.ndarray
    differences: Differences
    arm_scores: np.ndarray
    draws: np.ndarray
    is_degenerate: np.ndarray


class _ContrastAccumulator:
    def __init__(self, terms: Terms, seeds: np.ndarray, exclude_degenerate: bool) -> None:
        self._terms, self._seeds, self._exclude_degenerate = terms, seeds, exclude_degenerate
        self._arm_scores = np.zeros(seeds.sum())
        self._has_degenerate_run = False
        self._pending_counts = Counter(pair.task for pair in terms)
        self._task_sum: Differences | None = None
        self._gains = np.zeros(seeds.sum())
        self._shifts: np.ndarray | float = 0.0
        self._example_components: list[VarianceComponent] = []
        self._draws: np.ndarray | None = None

    def add(self, pair: Pair, runs: _PairRuns) -> ContrastStatistics | None:
        """Add `pair`, in task order. Return the statistics after the last pair, else None."""
        weight, selected = self._terms[pair], self._seeds[runs.seeds]
        term = runs.differences.select_and_scale(weight, selected)
        is_degenerate = runs.is_degenerate[selected]
        if self._exclude_degenerate and is_degenerate.any() and (~is_degenerate).sum() > 1:
            term = term.exclude_seeds(is_degenerate)
        else:
            self._has_degenerate_run |= bool(is_degenerate.any())
        self._task_sum = term if self._task_sum is None else self._task_sum + term
        self._arm_scores += weight * runs.arm_scores[selected]
        if not np.isnan(runs.draws[selected]).any():
            draws = pd.factorize(runs.draws[selected])[0]
            # If the pairs group their seeds differently, all variation is attributed to draws.
            is_aligned = self._draws is None or np.array_equal(self._draws, draws)
            self._draws = draws if is_aligned else np.arange(len(draws))
        self._pending_counts[pair.task] -= 1
        if self._pending_counts[pair.task]:
            return None
        self._gains += self._task_sum.gains
        self._shifts = self._shifts + compute_bootstrap_shifts(self._task_sum, pair.task)
        self._example_components.append(self._task_sum.compute_example_variance())
        self._task_sum = None
        if self._pending_counts.total():
            return None
        estimate = combine_variances(self._gains, self._example_components)
        checks = compute_cross_checks(self._gains, np.asarray(self._shifts), estimate)
        return ContrastStatistics(
            terms=self._terms,
            seeds=self._seeds,
            gains=self._gains,
            arm_scores=self._arm_scores,
            has_degenerate_run=self._has_degenerate_run,
            estimate=estimate,
            draws=self._draws,
            cross_checks=checks,
        )
