"""Pooled effects: each view over its settings, main effects, and trends over K and lambda.

Differences are averaged within a seed and then tested, with equal weight for each task. Tasks and
corpora are fixed effects, so the results apply only to those of the study.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.analysis.comparisons import BASELINE, RESIDUAL
from harness.analysis.paired_differences import Pair, Side
from harness.registries.aggregations import AGGREGATIONS

Weights = dict[Pair, float]
DIFFERENCES: dict[str, tuple[str, Callable[[], Mapping[str, float]]]] = {
    "local minus global": (
        "view",
        lambda: {name: 1 if view.is_local else -1 for name, view in AGGREGATIONS.items()},
    ),
    "type minus token": ("method", lambda: {"lexicon": 1, "auxiliary": -1}),
    "early minus late": ("measure", lambda: {"early": 1, "late": -1}),
}
"""Each main effect's axis, and a function that returns the sign of each value of that axis."""
K_TREND, LAMBDA_TREND = "per tenfold K", "per tenfold lambda"


class Effect(NamedTuple):
    kind: str
    """`view`, `main effect`, or a curve's axis: `k` or `lambda`."""
    name: str
    against: str
    level: Any
    """The value of a curve's axis, or None."""
    settings: int
    terms: Weights


def build_pooled_effects(arms: pd.DataFrame, axes: Sequence[str]) -> list[Effect]:
    """Return the view effects, main effects and curve points that `arms` supports.

    `arms` has a row for each single-task contrast, with `axes`, `pair`, `against`, `is_control`,
    `group`, `examples` and `lambdas`. Two rows match if they agree on all axes but the compared
    one.
    """
    effects = [
        _pool_effect("view", name, against, [{pair: 1.0} for pair in rows["pair"]])
        for (name, against), rows in arms.groupby(["group", "against"], sort=False)
    ]
    if "signal" in axes:
        has_gaze = arms["signal"].notna() & (arms["signal"] != RESIDUAL)
        gaze = arms[(arms["against"] == BASELINE) & has_gaze]
        effects += [
            *build_difference_effects(gaze, axes),
            *_build_k_effects(gaze, axes),
            *_build_lambda_effects(gaze),
        ]
        # Two methods can differ just as much with no gaze in them.
        for control, rows in arms[arms["is_control"]].groupby("against", sort=False):
            effects += build_difference_effects(rows, axes, control)
    return effects


def _pool_effect(
    kind: str, name: str, against: str, sets: Sequence[Weights], level: Any = None
) -> Effect:
    """Average the weighted sums in `sets`, each within one task, with equal weight per task."""
    tasks = [next(iter(weights)).task for weights in sets]
    sizes, terms = Counter(tasks), defaultdict[Pair, float](float)
    for task, weights in zip(tasks, sets, strict=True):
        for pair, weight in weights.items():
            terms[pair] += weight / (len(sizes) * sizes[task])
    return Effect(kind, name, against, level, len(sets), dict(terms))


def _group_matching_arms(
    arms: pd.DataFrame, axes: Sequence[str], varied_axis: str
) -> list[list[dict[str, Any]]]:
    # An axis that only some methods have cannot match one method to another.
    matched_axes = [
        axis
        for axis in axes
        if axis != varied_axis and (varied_axis != "method" or arms[axis].notna().all())
    ]
    groups = defaultdict(list)
    for row in arms.to_dict("records"):
        groups[tuple(str(row[axis]) for axis in matched_axes)].append(row)
    return list(groups.values())


def find_matched_sets(
    arms: pd.DataFrame, axes: Sequence[str], name: str
) -> list[list[dict[str, Any]]]:
    """Return the groups of `arms` that match on `axes` and have both sides of effect `name`."""
    axis, get_signs = DIFFERENCES[name]
    signs = get_signs()
    arms = arms[arms[axis].isin(list(signs)) & (arms["signal"] != RESIDUAL)]
    groups = _group_matching_arms(arms, axes, axis)
    return [rows for rows in groups if len({signs[row[axis]] for row in rows}) == 2]


def build_difference_effects(
    arms: pd.DataFrame, axes: Sequence[str], against: str = BASELINE
) -> Iterator[Effect]:
    """Yield each main effect in `DIFFERENCES` that has a matched set in `arms`."""
    for name, (axis, get_signs) in DIFFERENCES.items():
        signs, sets = get_signs(), []
        for rows in find_matched_sets(arms, axes, name):
            sides = Counter(signs[row[axis]] for row in rows)
            sets.append({row["pair"]: signs[row[axis]] / sides[signs[row[axis]]] for row in rows})
        if sets:
            yield _pool_effect("main effect", name, against, sets)


class _Point(NamedTuple):
    level: Any
    size: float
    pair: Pair


def _build_k_effects(arms: pd.DataFrame, axes: Sequence[str]) -> Iterator[Effect]:
    lines = [
        (rows[0]["method"], [_Point(row["k"], row["examples"], row["pair"]) for row in rows])
        for rows in _group_matching_arms(arms, axes, "k")
    ]
    return _build_trend_and_curves("k", K_TREND, lines)


class LambdaChoice(NamedTuple):
    value: float
    choice: int
    """The index of the arm's runs with this value."""
    rerun: int
    """The index of the reference's runs with the same noise."""

    def fix_pair(self, pair: Pair) -> Pair:
        """Return `pair` with only those runs, and so with no selection."""
        arm, reference = (
            Side(pair.arm.cell, (self.choice,)),
            Side(pair.reference.cell, (self.rerun,)),
        )
        return Pair(pair.task, arm, reference)


def _build_lambda_effects(arms: pd.DataFrame) -> Iterator[Effect]:
    """Pair each lambda's runs with the baseline rerun of the same noise."""
    lines = [
        (
            method,
            [
                _Point(item.value, item.value, item.fix_pair(pair))
                for item in lambdas
                if item.value > 0
            ],
        )
        for method, pair, lambdas in zip(arms["method"], arms["pair"], arms["lambdas"], strict=True)
    ]
    return _build_trend_and_curves("lambda", LAMBDA_TREND, lines)


def _build_trend_and_curves(
    axis: str, trend: str, lines: list[tuple[str, list[_Point]]]
) -> Iterator[Effect]:
    size = attrgetter("size")
    lines = [
        (method, sorted(points, key=size))
        for method, points in lines
        if len(set(map(size, points))) > 1
    ]
    if lines:
        yield _pool_effect(
            "main effect", trend, BASELINE, [_compute_slope_weights(points) for _, points in lines]
        )
    by_method: dict[str, dict[tuple, list[list[_Point]]]] = defaultdict(lambda: defaultdict(list))
    for method, points in lines:
        by_method[method][tuple(point.level for point in points)].append(points)
    for method, by_levels in by_method.items():
        # A curve's points must average the same settings, so it takes the commonest set of levels.
        levels, matching_lines = max(by_levels.items(), key=lambda entry: len(entry[1]))
        for index, level in enumerate(levels):
            yield _pool_effect(
                axis,
                method,
                BASELINE,
                [{points[index].pair: 1.0} for points in matching_lines],
                level,
            )


def _compute_slope_weights(points: list[_Point]) -> Weights:
    """Return the weights that give the least-squares slope on log10 of the size."""
    centered = np.log10([point.size for point in points])
    centered -= centered.mean()
    return {
        point.pair: x / (centered @ centered) for point, x in zip(points, centered, strict=True)
    }
