"""Allocation: which planned runs a study needs, and in what order of priority.

It is a pure function of the design and the development scores. A stage reads only the runs that
earlier stages require, and waits until all of those have finished. So the sweep, its status and its
report reach the same decisions, whatever was interrupted and whatever else is stored.

Reports recompute the decisions, so a change to the rule leaves stored sweeps incomplete.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY, Contrast, get_primary_family_size
from harness.analysis.multiple_testing import MIN_SEEDS
from harness.analysis.verdict_chance import DevEvidence

MIN_CHANCE_FOR_SEEDS, MIN_CHANCE_FOR_CONTROLS, MIN_CHANCE_FOR_FAMILY = 0.05, 0.15, 0.2
"""The probability of a verdict below which a stage spends nothing on it. It rises with the cost."""
NOT_REQUIRED = np.iinfo(np.int64).max
SKIPPED, PENDING = "skipped", "pending"
"""The status of a run that is not required, after the last decision and before it."""
Weights = Mapping[int, float]
"""A weighted sum of contrasts, by their indices."""


@dataclass(frozen=True)
class AllocationDesign:
    """What the allocation knows before any run."""

    runs: Mapping[str, Any]
    """The columns `cell`, `choice` and `seed`, with each cell's seeds in the study's order."""
    contrasts: Sequence[Contrast]
    size_ratios: Sequence[float]
    """For each cell, the number of development examples over that of test examples."""
    alpha: float
    is_staged: bool
    primary_effects: Mapping[str, Weights] = field(default_factory=dict)


@dataclass(frozen=True)
class Allocation:
    priorities: np.ndarray
    """[runs]. Lower is earlier, and equal values complete one seed of one contrast or effect."""
    seed_counts: np.ndarray
    """[contrasts]. The seeds in which all of a contrast's runs are required."""
    is_final: bool
    """False while a decision waits for a required run."""

    @property
    def is_required(self) -> np.ndarray:
        """[runs]"""
        return np.asarray(self.priorities != NOT_REQUIRED)

    @property
    def is_skipped(self) -> np.ndarray:
        """[runs]. Any run may still be required until the allocation is final."""
        return np.asarray(~self.is_required & self.is_final)


def count_first_seeds(seed_count: int) -> int:
    """Return how many of `seed_count` seeds every arm gets: half, and enough for a verdict."""
    return min(seed_count, max(MIN_SEEDS, math.ceil(seed_count / 2)))


def allocate_runs(
    design: AllocationDesign, dev_scores: np.ndarray, is_finished: np.ndarray
) -> Allocation:
    """Return the runs of `design` that are required so far.

    Args:
        design: The planned runs and contrasts.
        dev_scores: The development score of each run [runs], or NaN if it has none.
        is_finished: Whether each run [runs] is stored or has failed.
    """
    allocator = _Allocator(design, dev_scores)
    allocator.require_first_stage()
    if not allocator.is_staged:
        allocator.require_remaining_runs()
        return allocator.build_allocation(is_final=True)
    for decide in (
        allocator.require_further_seeds,
        allocator.require_controls,
        allocator.require_like_controls,
    ):
        if not is_finished[allocator.get_priorities() != NOT_REQUIRED].all():
            return allocator.build_allocation(is_final=False)
        decide()
    return allocator.build_allocation(is_final=True)


class _Allocator:
    """Holds the priorities and scores as arrays [cells, choices, seeds]."""

    def __init__(self, design: AllocationDesign, dev_scores: np.ndarray) -> None:
        self._design, self._contrasts = design, design.contrasts
        self._positions = (
            np.asarray(design.runs["cell"]),
            np.asarray(design.runs["choice"]),
            pd.factorize(np.asarray(design.runs["seed"]))[0],
        )
        shape = tuple(int(indices.max()) + 1 for indices in self._positions)
        self._scores = np.full(shape, np.nan)
        self._scores[self._positions] = dev_scores
        self._priorities = np.full(shape, NOT_REQUIRED)
        self._next_priority = 0
        self._seed_count, self._first_count = shape[2], count_first_seeds(shape[2])
        # With too few seeds for any verdict, the rule would skip every control.
        self.is_staged = design.is_staged and self._seed_count >= MIN_SEEDS
        self._controls_by_arm: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, contrast in enumerate(self._contrasts):
            if contrast.is_control:
                self._controls_by_arm[tuple(contrast.arms)].append(index)
        self._arm_contrasts = [i for i, c in enumerate(self._contrasts) if not c.is_control]
        self._promising: list[int] = []

    def get_priorities(self) -> np.ndarray:
        return np.asarray(self._priorities[self._positions])

    def build_allocation(self, is_final: bool) -> Allocation:
        counts = [self._count_required_seeds(contrast) for contrast in self._contrasts]
        return Allocation(self.get_priorities(), np.array(counts, int), is_final)

    def require_first_stage(self) -> None:
        """Require the primary questions, each arm's first seeds, and the baselines."""
        primary = [
            *([i] for i, contrast in enumerate(self._contrasts) if contrast.family == PRIMARY),
            *map(list, self._design.primary_effects.values()),
        ]
        for seed_count in (self._first_count, self._seed_count):
            for indices in primary:
                self._require(indices, seed_count)
        for index in self._arm_contrasts:
            self._require([index], self._first_count)
        if self.is_staged:
            # No contrast decides about a baseline, or about a control that has no arm.
            staged = {cell for contrast in self._contrasts for cell in contrast.arms}
            staged.update(*(c.references for c in self._contrasts if c.against != BASELINE))
            self._require_cells(sorted(set(range(len(self._scores))) - staged))

    def require_remaining_runs(self) -> None:
        for seed_count in (self._first_count, self._seed_count):
            for index in range(len(self._contrasts)):
                self._require([index], seed_count)
        self._require_cells(range(len(self._scores)))

    def require_further_seeds(self) -> None:
        """Give all seeds to each contrast between arms whose verdict they may change."""
        for index, evidence in self._collect_evidence(self._arm_contrasts, self._first_count):
            chance = max(
                evidence.predict_helps(self._seed_count),
                evidence.predict_added_verdict(self._seed_count),
            )
            if chance >= MIN_CHANCE_FOR_SEEDS:
                self._require([index], self._seed_count)

    def require_controls(self) -> None:
        """Require the controls of the arms that may beat the baseline, and of primary effects."""
        against_baseline = [i for i, c in enumerate(self._contrasts) if c.against == BASELINE]
        self._promising = [
            index
            for index, evidence in self._collect_evidence(against_baseline, self._seed_count)
            if self._count_required_seeds(self._contrasts[index]) == self._seed_count
            and evidence.predict_helps(self._seed_count) >= MIN_CHANCE_FOR_CONTROLS
        ]
        # Two methods can differ just as much with no gaze in them.
        for weights in self._design.primary_effects.values():
            if self._may_be_significant(weights):
                controls = [control for index in weights for control in self._get_controls(index)]
                self._require(controls, self._first_count)
        for index in self._promising:
            self._require(self._get_controls(index), self._seed_count)

    def require_like_controls(self) -> None:
        """Where an arm may beat all its controls, require the whole families of those.

        A test against a control takes its permutation variance from the whole family, and has
        almost no power without it.
        """
        controls = sorted({i for index in self._promising for i in self._get_controls(index)})
        may_help = {
            index
            for index, evidence in self._collect_evidence(controls, self._seed_count)
            if evidence.predict_helps(self._seed_count) >= MIN_CHANCE_FOR_FAMILY
        }
        families = {
            self._contrasts[control].family
            for index in self._promising
            if may_help.issuperset(self._get_controls(index))
            for control in self._get_controls(index)
        }
        for index, contrast in enumerate(self._contrasts):
            if contrast.is_control and contrast.family in families:
                self._require([index], self._seed_count)

    def _get_controls(self, index: int) -> list[int]:
        return self._controls_by_arm.get(tuple(self._contrasts[index].arms), [])

    def _require(self, indices: Iterable[int], seed_count: int) -> None:
        """Require the first `seed_count` seeds of the contrasts `indices`, seed by seed."""
        priorities = self._take_priorities(seed_count)
        for contrast in (self._contrasts[index] for index in indices):
            for cell in (*contrast.arms, *contrast.references):
                current = self._priorities[cell, : contrast.choices, :seed_count]
                np.minimum(current, priorities, out=current)

    def _require_cells(self, cells: Iterable[int]) -> None:
        for cell in cells:
            priorities = self._take_priorities(self._seed_count)
            self._priorities[cell] = np.minimum(self._priorities[cell], priorities)

    def _take_priorities(self, count: int) -> np.ndarray:
        self._next_priority += count
        return np.arange(self._next_priority - count, self._next_priority)

    def _count_required_seeds(self, contrast: Contrast) -> int:
        priorities = self._priorities[[*contrast.arms, *contrast.references], : contrast.choices]
        return int((priorities != NOT_REQUIRED).all(axis=(0, 1)).sum())

    def _compute_gains(self, contrast: Contrast, seed_count: int) -> np.ndarray:
        """Return the gains [seed_count] between the best choices, with NaN where a run failed."""
        arms, references = (
            self._scores[list(cells), : contrast.choices, :seed_count].max(axis=1)
            for cells in (contrast.arms, contrast.references)
        )
        return np.asarray((arms - references).mean(axis=0))

    def _collect_evidence(
        self, indices: Iterable[int], max_seed_count: int
    ) -> list[tuple[int, DevEvidence]]:
        """Return the evidence of the required seeds, for the contrasts that have two or more."""
        samples, pools = {}, defaultdict(list)
        for index in indices:
            contrast = self._contrasts[index]
            seed_count = min(max_seed_count, self._count_required_seeds(contrast))
            gains = self._compute_gains(contrast, seed_count)
            if len(gains := gains[np.isfinite(gains)]) > 1:
                samples[index] = gains
                pools[contrast.like_cells, contrast.is_synthetic].append(gains.var(ddof=1))
        pooled_sds = {name: math.sqrt(np.mean(variances)) for name, variances in pools.items()}
        evidence = []
        for index, gains in samples.items():
            contrast = self._contrasts[index]
            sd = pooled_sds[contrast.like_cells, contrast.is_synthetic]
            alpha = self._design.alpha / contrast.family_size
            ratio = self._get_size_ratio([contrast])
            evidence.append((index, DevEvidence(gains, sd, alpha, ratio, contrast.margin)))
        return evidence

    def _may_be_significant(self, weights: Weights) -> bool:
        terms = [
            weight * self._compute_gains(self._contrasts[index], self._seed_count)
            for index, weight in weights.items()
        ]
        gains = np.sum(terms, axis=0)
        if len(gains := gains[np.isfinite(gains)]) < 2:
            return False
        size = get_primary_family_size(self._contrasts, list(self._design.primary_effects))
        ratio = self._get_size_ratio(self._contrasts[index] for index in weights)
        evidence = DevEvidence(gains, gains.std(ddof=1), self._design.alpha / size, ratio)
        chances = evidence.predict_helps(self._seed_count), evidence.predict_hurts(self._seed_count)
        return max(chances) >= MIN_CHANCE_FOR_CONTROLS

    def _get_size_ratio(self, contrasts: Iterable[Contrast]) -> float:
        return min(self._design.size_ratios[cell] for c in contrasts for cell in c.arms)
