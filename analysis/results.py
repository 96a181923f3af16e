"""The analysis pipeline, and the `Results` from which every output takes its numbers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness.analysis.breakdown import COLUMNS as BREAKDOWN_COLUMNS
from harness.analysis.comparisons import (
    BASELINE,
    PRIMARY,
    Contrast,
    add_test_results,
    build_contrasts_frame,
    get_primary_family_size,
)
from harness.analysis.converged_effects import confirm_on_converged_runs
from harness.analysis.effects import DIFFERENCES, Effect, LambdaChoice, build_pooled_effects
from harness.analysis.margins import compute_mean_margin
from harness.analysis.metadata import Metadata
from harness.analysis.metric_range import limit_to_metric_range
from harness.analysis.metrics import JackknifeScores
from harness.analysis.multiple_testing import MIN_SEEDS
from harness.analysis.nulls import add_null_assessments
from harness.analysis.paired_differences import (
    ContrastStatistics,
    RunTable,
    compute_contrast_statistics,
)
from harness.analysis.pooled_estimates import LikeContrasts
from harness.analysis.robustness import compute_robustness
from harness.analysis.variance import decompose_variance

CORE_AXES = ("task", "encoder", "method", "corpus", "measure", "view", "signal", "lambda", "k")
AVERAGE = "average"
"""The `task` of a contrast that averages over tasks."""
NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Results:
    metadata: Metadata
    """The name, seeds and alpha; the tasks and corpora; the cells left out; versions."""
    axes: list[str]
    """A study's core axes and the other settings that it names, or else `task` and `system`."""
    cells: pd.DataFrame
    """Every axis, `baseline`, `group`, `examples`, `tuned`, `choices`, and any view's summary."""
    runs: pd.DataFrame
    comparisons: pd.DataFrame
    effects: pd.DataFrame
    variance: pd.DataFrame
    errors: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["contrast", *BREAKDOWN_COLUMNS])
    )

    @property
    def is_study(self) -> bool:
        """True for a sweep, False for an external table from `harness compare`."""
        return "system" not in self.axes

    @property
    def free_axes(self) -> list[str]:
        """The axes that are not tuned on development data within a cell."""
        return [axis for axis in self.axes if axis not in self.metadata.tuned_axes]

    @property
    def status_counts(self) -> dict[str, int]:
        return {
            name: int((self.runs["status"] == name).sum()) for name in ("done", "failed", "missing")
        }

    @property
    def baselines(self) -> pd.DataFrame:
        """Each baseline cell, with the mean and SD over seeds of its first run."""
        cells = self.cells[self.cells["baseline"] == self.cells.index]
        first = self.runs[self.runs["choice"] == 0].groupby("cell")["test_score"]
        return cells.join(first.agg(score="mean", sd="std", seeds="count"))


def analyze_runs(
    metadata: Metadata,
    axes: list[str],
    cells: pd.DataFrame,
    runs: pd.DataFrame,
    contrasts: Sequence[Contrast],
    read_scores: Callable[[str], JackknifeScores],
) -> Results:
    """Test `contrasts` and their pooled effects on `runs`, and decompose the variance.

    `cells` has a row per cell with a column for each of `axes`. `read_scores` maps a run id to its
    jackknife test scores.
    """
    table, alpha, tasks = RunTable(runs), metadata.alpha, cells["task"].tolist()
    weighted_sums = [contrast.build_terms(tasks) for contrast in contrasts]
    arm_cells = cells.iloc[[contrast.arms[0] for contrast in contrasts]].reset_index(drop=True)
    arms = arm_cells.assign(
        against=[contrast.against for contrast in contrasts],
        is_control=np.array([contrast.is_control for contrast in contrasts], bool),
        margin=[contrast.margin for contrast in contrasts],
        pair=[next(iter(terms)) for terms in weighted_sums],
        lambdas=_list_lambdas(arm_cells, [contrast.arms[0] for contrast in contrasts], runs),
    )
    is_single = np.array([len(c.arms) == 1 and not c.is_synthetic for c in contrasts], dtype=bool)
    selected_axes = (*metadata.tuned_axes, *metadata.searched_axes)
    matched_axes = [axis for axis in axes if axis not in selected_axes]
    planned = build_pooled_effects(arms[is_single], matched_axes)
    poolable = _select_poolable_arms(arms[is_single], table)
    is_complete = len(poolable) == is_single.sum()
    effects = planned if is_complete else build_pooled_effects(poolable, matched_axes)

    statistics = compute_contrast_statistics(
        [*weighted_sums, *(effect.terms for effect in effects)], table, read_scores
    )
    contrast_statistics = statistics[: len(contrasts)]
    effect_statistics = statistics[len(contrasts) :]
    kinds = arm_cells.reindex(columns=["encoder", "method"]).astype(str).fillna("").to_numpy()
    like_contrasts = LikeContrasts.from_contrasts(
        [
            vars(c) | {"related_cells": (*kind, c.against)}
            for c, kind in zip(contrasts, kinds, strict=True)
        ],
        contrast_statistics,
    )
    frame = build_contrasts_frame(
        contrasts,
        weighted_sums,
        contrast_statistics,
        table,
        alpha,
        metadata.target_gain,
        like_contrasts=like_contrasts,
        min_seeds=metadata.min_seeds,
    )
    frame = _add_axis_columns(frame, arm_cells, axes, tasks)
    frame = add_null_assessments(limit_to_metric_range(frame, metadata), cells)
    single = frame[is_single]
    hypotheses = _build_effect_hypotheses(effects, planned, arms, contrasts, metadata)
    untested_pairs = set(arms["pair"][frame["lacks_permuted"] & is_single])
    lacks_permuted = np.array([not untested_pairs.isdisjoint(e.terms) for e in effects], bool)
    pooled = add_test_results(
        hypotheses.assign(lacks_permuted=lacks_permuted),
        effect_statistics,
        alpha,
        metadata.target_gain,
        like_contrasts=like_contrasts,
        min_seeds=metadata.min_seeds,
    )
    pooled = confirm_on_converged_runs(
        limit_to_metric_range(pooled, metadata),
        effect_statistics,
        poolable,
        matched_axes,
        table,
        read_scores,
        alpha,
    )
    sides = [
        _compute_side_gains(effect, result, table)
        for effect, result in zip(effects, effect_statistics, strict=True)
    ]
    pooled = pooled.join(pd.DataFrame(sides, columns=["first_gain", "second_gain"], dtype=float))
    untested = pooled["family"] == NOT_TESTED
    pooled.loc[untested, ["p_adjusted", "p_equivalent_adjusted"]] = np.nan
    pooled.loc[untested, ["verdict", "note"]] = "undecided", NOT_TESTED
    pooled = pooled.merge(compute_robustness(single, alpha).assign(kind="view"), how="left")
    if metadata.only:  # the settings may have been selected post hoc
        pooled["helps_in_at_least"] = np.nan
    variance = decompose_variance(single[single["against"] == BASELINE])
    return Results(metadata, axes, cells, runs, frame, pooled, variance)


def _compute_side_gains(
    effect: Effect, statistics: ContrastStatistics | None, table: RunTable
) -> list[float]:
    """Return the two gains of a difference effect, since both may be negative."""
    if statistics is None or effect.kind != "main effect" or effect.name not in DIFFERENCES:
        return [np.nan, np.nan]
    first = 0.0
    for pair, weight in effect.terms.items():
        arm, reference = (
            table.test_score[table.select_best_runs(side)[statistics.seeds]] for side in pair[1:]
        )
        first += max(weight, 0) * (arm - reference).mean()
    return [first, first - statistics.estimate.gain]


def _list_lambdas(
    arms: pd.DataFrame, cell_indices: list[int], runs: pd.DataFrame
) -> list[list[LambdaChoice]]:
    """Return each arm's distinct lambdas."""
    reruns = dict(zip(zip(runs["cell"], runs["choice"], strict=True), runs["rerun"], strict=True))
    return [
        [
            LambdaChoice(value, choice, reruns[cell, choice])
            for choice, value in enumerate(dict.fromkeys(choices))
        ]
        if tuned == "lambda"
        else []
        for cell, tuned, choices in zip(cell_indices, arms["tuned"], arms["choices"], strict=True)
    ]


def _select_poolable_arms(arms: pd.DataFrame, table: RunTable) -> pd.DataFrame:
    """Drop arms with too few seeds, since a pool uses only the seeds common to all members."""
    seeds = np.array([table.find_complete_seeds(pair).sum() for pair in arms["pair"]], dtype=int)
    return arms[seeds >= max(1, min(MIN_SEEDS, seeds.max(initial=0)))]


def _add_axis_columns(
    frame: pd.DataFrame, cells: pd.DataFrame, axes: list[str], tasks: list[str]
) -> pd.DataFrame:
    """The tuned axis lists an arm's candidate values, and `chosen` each seed's selection."""
    rows = []
    for cell, arms, chosen in zip(
        cells.to_dict("records"), frame["arms"], frame["chosen"], strict=True
    ):
        row = cell | {"tasks": " ".join(tasks[arm] for arm in arms), "chosen": ""}
        if isinstance(cell["tuned"], str):
            choice_labels = [f"{v:g}" if isinstance(v, float) else str(v) for v in cell["choices"]]
            row[cell["tuned"]] = " ".join(dict.fromkeys(choice_labels))
            row["chosen"] = " ".join(choice_labels[choice] for choice in chosen if len(arms) == 1)
        rows.append(row | ({"task": AVERAGE} if len(arms) > 1 else {}))
    columns = [*axes, "tasks", "baseline", "group", "chosen"]
    return frame.drop(columns="chosen").join(pd.DataFrame(rows, columns=columns, dtype=object))


def _build_effect_hypotheses(
    effects: list[Effect],
    planned: list[Effect],
    arms: pd.DataFrame,
    contrasts: Sequence[Contrast],
    metadata: Metadata,
) -> pd.DataFrame:
    hypotheses = pd.DataFrame(effects, columns=list(Effect._fields))
    margins = dict(zip(arms["task"], arms["margin"].astype(float), strict=True))
    task_sets = [{pair.task for pair in terms} for terms in hypotheses.pop("terms")]
    hypotheses["margin"] = np.array(
        [compute_mean_margin(margins[task] for task in tasks) for tasks in task_sets], float
    )
    primary = metadata.primary_effects

    def get_family(effect: Effect) -> str:
        is_primary = effect.name in primary and effect.against == BASELINE
        return PRIMARY if is_primary else f"{effect.kind}, against {effect.against}"

    sizes = Counter(map(get_family, planned))
    sizes[PRIMARY] = get_primary_family_size(contrasts, primary)
    hypotheses["family"] = list(map(get_family, effects))
    hypotheses["family_size"] = [sizes[name] for name in hypotheses["family"]]
    planned_by_key = {effect[:4]: effect for effect in planned}
    as_planned = [planned_by_key.get(effect[:4], effect) for effect in effects]
    hypotheses["all_settings"] = [effect.settings for effect in as_planned]
    hypotheses["is_whole"] = np.array(
        [a.terms.keys() == b.terms.keys() for a, b in zip(effects, as_planned, strict=True)], bool
    )
    hypotheses["arms"] = list(zip(hypotheses["kind"], hypotheses["name"], strict=True))
    hypotheses["like_cells"] = hypotheses.index.astype(
        str
    )  # pools differ too much to share a variance
    # Curves are descriptive. A test of a pool that --only filtered, or that lacks the arms whose
    # runs failed, would have selection bias.
    is_tested = hypotheses["kind"].isin(["view", "main effect"]) & hypotheses["is_whole"]
    hypotheses["family"] = hypotheses["family"].where(is_tested & (not metadata.only), NOT_TESTED)
    return hypotheses
