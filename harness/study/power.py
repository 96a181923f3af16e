"""Power analysis: a design's detectable effects and required seeds, from its finished seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.comparisons import (
    BASELINE,
    PRIMARY,
    add_test_results,
    get_primary_family_size,
)
from harness.analysis.effects import build_difference_effects
from harness.analysis.margins import compute_mean_margin
from harness.analysis.metric_range import compute_max_gain
from harness.analysis.metrics import METRICS, JackknifeScores
from harness.analysis.multiple_testing import MIN_SEEDS
from harness.analysis.paired_differences import (
    NOT_DONE,
    RunTable,
    Side,
    Terms,
    compute_contrast_statistics,
)
from harness.analysis.power import (
    compute_minimum_detectable_effect,
    compute_required_seeds,
    identify_limiting_factor,
)
from harness.analysis.significance import Estimate
from harness.store.records import CorruptRecordError
from harness.store.store import Store
from harness.study.plan import Plan, PlannedRun

MAX_CONTRASTS_PER_FAMILY = 3


@dataclass(frozen=True)
class FamilyPower:
    """The medians over some contrasts of a family, at 80% power."""

    smallest_gain: float | None
    """In metric points. None if it is beyond the metric's range."""
    seeds_needed: int | None
    """For a gain of the margin. None if there is no margin, or `MAX_SEEDS` is too few."""
    would_help: str


def estimate_power(plan: Plan, store: Store, stored: set[str]) -> dict[str, FamilyPower]:
    """Return the power of `plan` by family.

    Variances come from a few contrasts per family whose run ids are in `stored`, read from `store`
    and scaled to the seed count of `plan`. A family with too few finished seeds is omitted.
    """
    study, finished = plan.source.study, defaultdict(list)
    if not stored or len(study.seeds) < MIN_SEEDS:
        return {}
    for run in plan.runs:
        if run.spec.id in stored:
            finished[run.cell].append(run)
    hypotheses, counts = [], Counter[str]()
    for hypothesis in _list_hypotheses(plan):
        has_runs = all(len(finished[s.cell]) >= 2 * len(s.choices) for s in _list_sides(hypothesis))
        if has_runs and counts[hypothesis["family"]] < MAX_CONTRASTS_PER_FAMILY:
            counts[hypothesis["family"]] += 1
            hypotheses.append(hypothesis)
    if not hypotheses:
        return {}
    cells = {side.cell for hypothesis in hypotheses for side in _list_sides(hypothesis)}
    table, scores = _read_scores(plan, store, (run for cell in cells for run in finished[cell]))
    statistics = compute_contrast_statistics(
        [hypothesis["terms"] for hypothesis in hypotheses], table, scores.__getitem__
    )
    # The first two seeds share a permutation, so they show nothing of the variance between draws.
    min_seeds = [MIN_SEEDS if item and item.draws is not None else 2 for item in statistics]
    # The sampled contrasts stand for their whole family, so they are not tested as a part of it.
    sampled = [row | {"family_size": counts[row["family"]]} for row in hypotheses]
    compared = add_test_results(pd.DataFrame(sampled), statistics, study.alpha)
    by_family = defaultdict(list)
    for row, estimate, seeds, minimum in zip(
        hypotheses, compared["estimate"], compared["seeds"], min_seeds, strict=True
    ):
        if seeds >= minimum and estimate.se:
            level = study.alpha / row["family_size"]
            gain = compute_minimum_detectable_effect(estimate, level, len(study.seeds))
            by_family[row["family"]].append((gain, estimate, level, row))
    return {
        family: _summarize_power(*sorted(rows, key=itemgetter(0))[len(rows) // 2], table)
        for family, rows in by_family.items()
    }


def _summarize_power(
    gain: float, estimate: Estimate, alpha: float, hypothesis: dict[str, Any], table: RunTable
) -> FamilyPower:
    rows = np.concatenate([table.select_best_runs(pair.reference) for pair in hypothesis["terms"]])
    max_gain = compute_max_gain(table.test_score[rows[rows != NOT_DONE]].mean())
    smallest_gain = gain if gain <= max_gain else None
    if not (margin := hypothesis["margin"]):
        return FamilyPower(smallest_gain, None, "")
    seeds = compute_required_seeds(estimate, alpha, margin)
    return FamilyPower(
        smallest_gain,
        int(seeds) if math.isfinite(seeds) else None,
        identify_limiting_factor(estimate, alpha, margin) if gain > margin else "",
    )


def _list_hypotheses(plan: Plan) -> Iterator[dict[str, Any]]:
    """Yield the primary effects and contrasts as rows for `add_test_results`, with `terms`."""
    study, tasks = plan.source.study, [planned.cell.task for planned in plan.cells]
    if study.primary_effects and not plan.source.only:
        rows = [
            plan.cells[contrast.arms[0]].cell.axes
            | {"pair": next(iter(contrast.build_terms(tasks)))}
            for contrast in plan.contrasts
            if contrast.against == BASELINE
            and len(contrast.arms) == 1
            and not contrast.is_synthetic
        ]
        axes = [axis for axis in study.named_axes if axis not in study.searched_axes]
        arms = pd.DataFrame(rows, columns=[*axes, "pair"], dtype=object)
        for effect in build_difference_effects(arms.dropna(subset="signal"), axes):
            if effect.name in study.primary_effects:
                yield {
                    "family": f"{PRIMARY}: {effect.name}",
                    "family_size": get_primary_family_size(plan.contrasts, study.primary_effects),
                    "like_cells": effect.name,
                    "against": BASELINE,
                    "terms": effect.terms,
                    "margin": _get_mean_margin(plan, effect.terms),
                }
    for contrast in plan.contrasts:
        yield vars(contrast) | {"terms": contrast.build_terms(tasks)}


def _get_mean_margin(plan: Plan, terms: Terms) -> float | None:
    metrics = [plan.inputs.data.get_task(task).metric for task in {pair.task for pair in terms}]
    return compute_mean_margin(map(plan.source.study.margins.get, metrics))


def _list_sides(hypothesis: dict[str, Any]) -> Iterator[Side]:
    return (side for pair in hypothesis["terms"] for side in (pair.arm, pair.reference))


def _read_scores(
    plan: Plan, store: Store, runs: Iterable[PlannedRun]
) -> tuple[RunTable, dict[str, JackknifeScores]]:
    rows, scores = [], {}
    for run in runs:
        row = {"run_id": run.spec.id, "cell": run.cell, "choice": run.choice, "seed": run.spec.seed}
        try:
            record = store.read_record(run.spec.id)
        except CorruptRecordError:
            rows.append(row | {"status": "missing"})
            continue
        scores_row = {
            name: getattr(record, name) for name in ("dev_score", "test_score", "degenerate")
        }
        rows.append(row | scores_row | {"status": "done", "draw": run.spec.draw})
        task = plan.inputs.data.get_task(run.spec.task)
        scores[run.spec.id] = METRICS[task.metric].jackknife(task.test.gold, record.predictions)
    return RunTable(pd.DataFrame(rows)), scores
