"""Checks of a study's `display_names` against the values that its cells have."""

from collections import defaultdict

from harness.analysis.comparisons import BASELINE
from harness.errors import InputError
from harness.study.plan import Plan


def check_display_names(plan: Plan) -> None:
    """Raise InputError if the report of `plan` would show two values of an axis by one name."""
    for axis, names in plan.source.study.display_names.items():
        values_by_name = defaultdict(set)
        if axis in ("method", "signal"):  # as references, these share a column with the baseline
            values_by_name[BASELINE].add("none")
        for value in _collect_values(plan, axis):
            defaults = [value, value.rpartition("/")[2]]
            if axis == "task":
                defaults.append(plan.inputs.data.get_task(value).title)
            for name in [names[value.lower()]] if value.lower() in names else defaults:
                values_by_name[name].add(value)
        for name in names.values():
            if len(values := sorted(values_by_name[name])) > 1:
                raise InputError(
                    f"'display_names' would show {axis} '{values[0]}' and '{values[1]}' both as "
                    f"'{name}'. Give each its own name."
                )


def describe_unused_display_names(plan: Plan) -> list[str]:
    """Return a note for each display name whose value no cell has, unless options removed cells."""
    if plan.source.only or plan.source.replaced:
        return []
    notes = []
    for axis, names in plan.source.study.display_names.items():
        used = {value.lower() for value in _collect_values(plan, axis)}
        notes += [
            f"The display name of {axis} '{value}' is unused, as no cell has that value."
            for value in names
            if value not in used
        ]
    return notes


def _collect_values(plan: Plan, axis: str) -> set[str]:
    """Return the values of `axis` in `plan`, and the parts of those that `+` joins."""
    values: set[str] = set()
    for cell, choices, _ in plan.cells:
        if axis == cell.method.tuned:
            values.update(str(value) for value, _ in choices)
        elif axis in cell.axes:
            values.add(str(cell.axes[axis]))
    if axis in ("corpus", "measure"):
        values.update([part for value in values for part in value.split("+")])
    return values
