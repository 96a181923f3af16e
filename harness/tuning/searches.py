"""The search space of each cell, and the study file with the best hyperparameters fixed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness.errors import InputError
from harness.hashing import compute_checksum
from harness.study.axes import validate_value
from harness.study.cells import Cell, replace_axes
from harness.study.plan import Plan
from harness.study.schema import Range, StudyFile, Winner
from harness.training.spec import RunSpec

TUNING_SEED = 2_147_483_647
"""Outside the range of a study's seeds, so that tuning cannot overfit a reported seed."""


@dataclass(frozen=True)
class Search:
    """One cell's search. Baselines, arms and controls all get the same trial budget."""

    cell: Cell
    baseline: int
    """The index of the baseline's search."""
    start: RunSpec
    """The cell's run under the tuning seed, before any setting is changed."""
    ranges: dict[str, Range]

    @property
    def id(self) -> str:
        return compute_checksum(
            self.start.id,
            self.cell.axes,
            {axis: bounds.model_dump() for axis, bounds in self.ranges.items()},
        )[:20]

    def build_spec(self, values: Mapping[str, Any]) -> RunSpec:
        """Return `start` with the hyperparameters in `values` replaced."""
        parts = ("encoder", "method", "training")
        return replace(
            self.start, **{name: replace_axes(getattr(self.start, name), values) for name in parts}
        )


def build_searches(plan: Plan) -> list[Search]:
    """Return a search for each cell of `plan`. Raise InputError if the study cannot be tuned."""
    study, path = plan.source.study, plan.source.path
    if study.tune is None:
        raise InputError(
            f"{path} has no ranges to search. Add a line such as "
            "`tune: {trials: 20, ranges: {learning_rate: {low: 0.001, high: 0.03, log: true}}}`."
        )
    if study.winners or plan.source.only:
        raise InputError(
            "Tune a study that has no 'winners' yet, and narrow it with --set, not --only."
        )
    tuned = {cell.method.tuned for cell, *_ in plan.cells}
    for axis, values in (entry for grid in study.merged_grids for entry in grid.items()):
        if len(values) > 1 and (axis in tuned) != (axis in study.tune.ranges):
            remedy = "Give it a range too" if axis in tuned else "Give it one value, or no range"
            raise InputError(f"{path}: a grid lists several values of '{axis}'. {remedy}.")
    start_specs = {run.cell: run.spec for run in reversed(plan.runs)}
    searches = []
    for cell_index, (cell, _, baseline) in enumerate(plan.cells):
        start = replace(start_specs[cell_index], seed=TUNING_SEED, model_seed=TUNING_SEED)
        if start.draw is not None:
            start = replace(start, draw=TUNING_SEED)
        ranges = {
            axis: bounds for axis, bounds in study.tune.ranges.items() if axis in start.get_params()
        }
        if not ranges:
            raise InputError(
                f"{path}: no range applies to the baseline of {cell.task}, so it could not get the "
                "arms' budget. Add one, such as learning_rate. To choose lambda alone, list its "
                "values in a grid and sweep."
            )
        for axis in ranges.keys() & cell.method.get_axes().keys():
            for bound in (ranges[axis].low, ranges[axis].high):
                validate_value(type(cell.method), axis, bound)
        searches.append(Search(cell, baseline, start, ranges))
    return searches


def apply_best_trials(
    study: StudyFile, winners: list[tuple[Search, Mapping[str, Any]]]
) -> StudyFile:
    """Return a copy of `study` that fixes each search's best values, given in `winners`."""
    named_axes = study.named_axes
    entries = [
        Winner.model_construct(
            cell={
                axis: value
                for axis, value in search.cell.axes.items()
                if axis in named_axes and value != ""
            },
            set=dict(values),
        )
        for search, values in winners
    ]
    return study.model_copy(
        update={"name": f"{study.name}-tuned", "tune": None, "winners": entries}
    )
