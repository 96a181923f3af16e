"""Hypothesis tests of contrasts: effect sizes, confidence intervals, p-values and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.collapse import (
    ALL_RUNS,
    MIN_RUNS_FOR_MEAN,
    THESE_MODELS,
    TYPICAL_RUNS,
    CollapseRate,
    estimate_collapse_rate,
)
from harness.analysis.cross_checks import CROSS_CHECKS
from harness.analysis.multiple_testing import MIN_SEEDS, add_verdicts
from harness.analysis.paired_differences import ContrastStatistics, Pair, RunTable, Side, Terms
from harness.analysis.pooled_estimates import LikeContrasts, pool_estimates
from harness.analysis.power import (
    compute_minimum_detectable_effect,
    compute_required_seeds,
    identify_limiting_factor,
)
from harness.analysis.significance import Estimate

BASELINE = "baseline"
RESIDUAL = "residual"
"""The `signal` of an arm with what length, frequency and surprisal leave unexplained."""
PRIMARY = "primary"
"""The family of the contrasts and main effects that a study pre-registered."""
NUMERIC_COLUMNS = [
    *("gain", "se", "low", "high", "p", "p_equivalent", "smallest_gain", "seeds_needed"),
    *("seed_variance", "example_variance", "own_seed_variance", "draw_variance", *CROSS_CHECKS),
]
COLLAPSE_COLUMNS = [
    f"{side}collapse_{name}" for side in ("", "reference_") for name in CollapseRate._fields
]


@dataclass(frozen=True)
class Contrast:
    """A planned comparison of an arm with a reference. Field names are stored in the manifest."""

    arms: Sequence[int]
    """A cell, or one cell of each task for an average over tasks."""
    references: Sequence[int]
    against: str
    is_control: bool
    choices: int
    """Each side is the best on development data of its first `choices` runs of a seed."""
    margin: float | None
    family: str
    family_size: int
    like_cells: str
    """Contrasts that have the same value pool their seed and permutation variances."""
    controls_left_out: bool = False
    """Whether --only excluded a control of this arm."""
    is_synthetic: bool = False
    """Whether the arm is a positive control, whose corpus has planted label information."""

    def build_terms(self, cell_tasks: Sequence[str]) -> Terms:
        """Return the equally weighted pairs, given the task of each cell in `cell_tasks`."""
        choices = tuple(range(self.choices))
        pairs = zip(self.arms, self.references, strict=True)
        return {
            Pair(cell_tasks[arm], Side(arm, choices), Side(reference, choices)): 1 / len(self.arms)
            for arm, reference in pairs
        }


def get_primary_family_size(contrasts: Sequence[Contrast], effects: Sequence[str]) -> int:
    """Return the primary family's size. A primary contrast's size already includes `effects`."""
    return max((c.family_size for c in contrasts if c.family == PRIMARY), default=len(effects))


def add_test_results(
    hypotheses: pd.DataFrame,
    statistics: Sequence[ContrastStatistics | None],
    alpha: float,
    target_gain: float | None = None,
    *,
    like_contrasts: LikeContrasts | None = None,
    min_seeds: int = MIN_SEEDS,
) -> pd.DataFrame:
    """Return `hypotheses` with test results and Holm-adjusted verdicts at level `alpha`.

    Args:
        hypotheses: Rows with `arms`, `against`, `margin`, `family`, `family_size` and `like_cells`.
            A row is not tested if its optional `lacks_permuted` is true.
        statistics: One entry per row.
        alpha: The family-wise error rate.
        target_gain: The gain that `seeds_needed` is for. The default is the row's margin.
        like_contrasts: The source of the variance floors. The default is the rows themselves.
        min_seeds: The seeds that a verdict needs. With 1, it speaks of the trained models only.
    """
    records = hypotheses.astype({"margin": float}).to_dict("records")
    like_contrasts = like_contrasts or LikeContrasts.from_contrasts(records, statistics)
    estimates = pool_estimates(records, statistics, like_contrasts)
    rows: list[dict[str, Any]] = []
    for index, (record, result) in enumerate(zip(records, statistics, strict=True)):
        if result is None:
            rows.append({"seeds": 0, "gains": [], "would_help": "", "scope": ""})
            continue
        row = _build_result_row(result, estimates[index], record["margin"], alpha)
        if record.get("lacks_permuted"):
            row |= dict.fromkeys(["se", "low", "high", "p", "p_equivalent"], np.nan)
        elif len(result.gains) >= min_seeds and estimates[index].se:
            has_enough_runs = like_contrasts.get_run_count(result) >= MIN_RUNS_FOR_MEAN
            row["scope"] = (
                THESE_MODELS if min_seeds == 1 else ALL_RUNS if has_enough_runs else TYPICAL_RUNS
            )
            gain = np.nan if min_seeds == 1 else target_gain or record["margin"]
            row |= _compute_power(estimates[index], alpha / record["family_size"], gain)
        rows.append(row)
    columns = ["seeds", *NUMERIC_COLUMNS, "would_help", "scope", "gains", "estimate"]
    tests = pd.DataFrame(rows, hypotheses.index, columns)
    tests = tests.astype(dict.fromkeys(NUMERIC_COLUMNS, float))
    return add_verdicts(pd.concat([hypotheses, tests], axis=1), alpha, min_seeds)


def _find_missing_permuted_controls(
    contrasts: Sequence[Contrast], statistics: Sequence[ContrastStatistics | None]
) -> np.ndarray:
    """Return whether each contrast is against a control whose arm's `permuted` one is missing.

    A nearly deterministic control, such as `surface`, takes the corpus's sampling variance from the
    permuted one. Without two draws of that, its interval would be far too narrow.
    """
    draw_counts = [
        0 if result is None else math.inf if result.draws is None else len(set(result.draws))
        for result in statistics
    ]
    counted = list(zip(contrasts, draw_counts, strict=True))
    arms = {tuple(c.arms) for c, count in counted if c.against == "permuted" and count < 2}
    return np.array([2 <= count < math.inf and tuple(c.arms) in arms for c, count in counted], bool)


def build_contrasts_frame(
    contrasts: Sequence[Contrast],
    weighted_sums: Sequence[Terms],
    statistics: Sequence[ContrastStatistics | None],
    table: RunTable,
    alpha: float,
    target_gain: float | None = None,
    *,
    like_contrasts: LikeContrasts | None = None,
    min_seeds: int = MIN_SEEDS,
) -> pd.DataFrame:
    """Return one row per contrast, with mean scores, test results and the verdict at `alpha`.

    `weighted_sums` and `statistics` are parallel to `contrasts`. `add_test_results` documents the
    options.
    """
    rows = [
        vars(contrast)
        | {"arms": tuple(contrast.arms)}
        | _summarize_sides(terms, result, table, alpha)
        for contrast, terms, result in zip(contrasts, weighted_sums, statistics, strict=True)
    ]
    side_columns = ["score", "reference_score", "dev_gain", "degenerate", "chosen"]
    columns = [*Contrast.__dataclass_fields__, *side_columns, *COLLAPSE_COLUMNS, "converged_gain"]
    hypotheses = pd.DataFrame(rows, columns=columns).astype(
        {"is_control": bool, "is_synthetic": bool}
    )
    frame = add_test_results(
        hypotheses.assign(lacks_permuted=_find_missing_permuted_controls(contrasts, statistics)),
        statistics,
        alpha,
        target_gain,
        like_contrasts=like_contrasts,
        min_seeds=min_seeds,
    )
    passes = (frame["verdict"] == "helps") | ~(frame["is_control"] | (frame["against"] == BASELINE))
    has_control = frame["is_control"].groupby(frame["arms"]).transform("any")
    passes &= ~frame["controls_left_out"].astype(bool)
    return frame.assign(
        beats_baseline_and_controls=passes.groupby(frame["arms"]).transform("all") & has_control
    )


def _summarize_sides(
    terms: Terms, statistics: ContrastStatistics | None, table: RunTable, alpha: float
) -> dict[str, Any]:
    if statistics is None:
        return {"degenerate": 0, "chosen": []}
    arm, reference = (
        np.concatenate(
            [table.select_best_runs(getattr(pair, side))[statistics.seeds] for pair in terms]
        )
        for side in ("arm", "reference")
    )
    arm_failed, reference_failed = (table.degenerate[rows] == 1 for rows in (arm, reference))
    rates = [
        estimate_collapse_rate(int(flags.sum()), len(flags), alpha)
        for flags in (arm_failed, reference_failed)
    ]
    is_converged = ~(arm_failed | reference_failed).reshape(len(terms), -1).any(axis=0)
    return dict(zip(COLLAPSE_COLUMNS, [*rates[0], *rates[1]], strict=True)) | {
        "converged_gain": statistics.gains[is_converged].mean() if is_converged.any() else np.nan,
        "score": table.test_score[arm].mean(),
        "reference_score": table.test_score[reference].mean(),
        "dev_gain": (table.dev_score[arm] - table.dev_score[reference]).mean(),
        "degenerate": int(arm_failed.sum() + reference_failed.sum()),
        "chosen": table.choice[arm].tolist(),
    }


def _build_result_row(
    statistics: ContrastStatistics, estimate: Estimate, margin: float, alpha: float
) -> dict[str, Any]:
    half_width = estimate.compute_half_width(alpha) or np.nan  # no variance gives no interval
    return {
        "seeds": len(statistics.gains),
        "gains": statistics.gains.tolist(),
        "estimate": estimate,
        "gain": estimate.gain,
        "se": estimate.se,
        "low": estimate.gain - half_width,
        "high": estimate.gain + half_width,
        "p": estimate.p,
        "p_equivalent": np.nan if np.isnan(margin) else estimate.compute_equivalence_p(margin),
        "seed_variance": estimate.seeds.variance,
        "own_seed_variance": statistics.estimate.seeds.variance,
        "example_variance": estimate.examples.variance,
        "draw_variance": estimate.draws.variance,
        "would_help": "",
        "scope": "",
        **statistics.cross_checks,
    }


def _compute_power(estimate: Estimate, alpha: float, gain: float) -> dict[str, Any]:
    row: dict[str, Any] = {"smallest_gain": compute_minimum_detectable_effect(estimate, alpha)}
    if not np.isnan(gain):
        row["seeds_needed"] = compute_required_seeds(estimate, alpha, gain)
        row["would_help"] = identify_limiting_factor(estimate, alpha, gain)
    return row
