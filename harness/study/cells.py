"""Grid expansion: the distinct cells of a study."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

from harness.config import Settings, get_axis_name
from harness.errors import InputError
from harness.gaze.planting import PLANTED
from harness.gaze.signals import ARM_SIGNALS, PERMUTED_RESIDUAL, RESIDUAL
from harness.methods.registry import get_methods
from harness.models.config import EncoderSettings, Precision, get_encoder_family
from harness.study.axes import get_axis_parsers, validate_value
from harness.training.config import TrainingSettings
from harness.training.method import Method
from harness.training.spec import collect_axes

MAX_RUNS = 5_000_000
Grid = Mapping[str, Sequence[Any]]
_NO_METHOD = Method()


@dataclass(frozen=True)
class Cell:
    """A value for every axis but the seed and the axis that is chosen on development data."""

    task: str
    k: int | str
    encoder: EncoderSettings
    training: TrainingSettings
    method: Method
    """Its tuned axis, if it has one, is left at the default."""

    @cached_property
    def axes(self) -> dict[str, Any]:
        axes = collect_axes(self.task, self.k, self.encoder, self.method, self.training)
        return {axis: value for axis, value in axes.items() if axis != self.method.tuned}

    @cached_property
    def baseline(self) -> "Cell":
        return replace(self, method=_NO_METHOD)

    @property
    def control(self) -> str | None:
        """The `signal` of a negative control, which is the reference of a gaze arm."""
        signal = self.axes.get("signal", "gaze")
        return None if signal in ARM_SIGNALS else signal

    @property
    def is_synthetic(self) -> bool:
        """Whether this is a positive control: an arm with label information in place of gaze."""
        return self.axes.get("signal") == PLANTED

    @cached_property
    def arm(self) -> "Cell":
        """The cell that this one is a control of, or else itself."""
        if not self.control:
            return self
        signal = RESIDUAL if self.control == PERMUTED_RESIDUAL else "gaze"
        return replace(self, method=replace_axes(self.method, {"signal": signal}))

    def __hash__(self) -> int:
        fingerprints = self.encoder.fingerprint, self.training.fingerprint, self.method.fingerprint
        return hash((self.task, self.k, *fingerprints))

    def replace_axes(self, values: Mapping[str, Any]) -> "Cell":
        """Return a copy with `values` by axis. The tuned axis keeps its default."""
        values = {axis: value for axis, value in values.items() if axis != self.method.tuned}
        encoder, training = replace_axes(self.encoder, values), replace_axes(self.training, values)
        return Cell(self.task, self.k, encoder, training, replace_axes(self.method, values))

    def matches(self, selector: Grid) -> bool:
        """Return whether the cell has a value of `selector` for every axis that both have."""
        return all(self.axes[axis] in selector[axis] for axis in selector.keys() & self.axes.keys())

    def is_selected_by(self, selector: Grid) -> bool:
        """Return `matches`, except that a planted cell needs `signal` or `strength` named."""
        is_named = "signal" in selector or "strength" in selector
        return self.matches(selector) and (is_named or not self.is_synthetic)


def build_cell(axis_values: Mapping[str, Any]) -> Cell:
    """Build a cell from `axis_values`. Missing axes take their defaults."""
    return Cell(
        axis_values["task"],
        axis_values["k"],
        _build_settings(get_encoder_family(axis_values["encoder"]), axis_values),
        _build_settings(TrainingSettings, axis_values),
        _build_settings(get_methods()[axis_values["method"]], axis_values),
    )


def replace_axes[S: Settings](settings: S, values: Mapping[str, Any]) -> S:
    """Return a copy of `settings` with `values` by axis, ignoring axes that it lacks."""
    owner: Any = type(settings)
    return _build_cached_settings(
        owner,
        tuple((axis, values.get(axis, current)) for axis, current in settings.get_axes().items()),
    )


def check_size(grids: Sequence[Grid], seed_count: int) -> None:
    """Raise InputError if `grids` with `seed_count` seeds have over `MAX_RUNS` runs."""
    parts = (part for grid in grids for part in _split_by_method(grid))
    runs = seed_count * sum(math.prod(map(len, part.values())) for part in parts)
    if runs > MAX_RUNS:
        raise InputError(
            f"The study's grids have {runs:,} runs, and the limit is {MAX_RUNS:,}. Use fewer "
            "values."
        )


def expand_grids(
    grids: Sequence[Grid], precision: Precision | None = None
) -> dict[Cell, list[Any]]:
    """Return each cell of `grids` with the values of its tuned axis, or [None] if it has none.

    `precision` is the default for fine-tuning cells, instead of the best on this processor.
    """
    cells: dict[Cell, set[Any]] = {}
    for part in (part for grid in grids for part in _split_by_method(grid)):
        if precision and get_encoder_family(part["encoder"][0]).is_pretrained:
            part.setdefault("precision", [precision])
        method = get_methods()[part["method"][0]]
        tuned = (
            part.pop(method.tuned, [method().get_axes()[method.tuned]]) if method.tuned else [None]
        )
        for values in product(*part.values()):
            cell = build_cell(dict(zip(part, values, strict=True)))
            cells.setdefault(cell, set()).update(tuned)
    return {cell: sorted(values) for cell, values in cells.items()}


def _split_by_method(grid: Grid) -> Iterator[dict[str, Sequence[Any]]]:
    """Yield a grid for each encoder and method, without the axes that they do not have."""
    for encoder, method in product(grid["encoder"], grid["method"]):
        owners = (get_encoder_family(encoder), TrainingSettings, get_methods()[method])
        used = {"task", "k"}.union(*map(get_axis_parsers, owners))
        part = {axis: values for axis, values in grid.items() if axis in used}
        # A method that lacks a control is no error: its cell is skipped, with the reason.
        for axis in part.keys() & get_axis_parsers(owners[-1]).keys() - {"signal"}:
            part[axis] = [validate_value(owners[-1], axis, value) for value in part[axis]]
        yield part | {"encoder": [encoder], "method": [method]}


def _build_settings(owner: Any, axis_values: Mapping[str, Any]) -> Any:
    values = owner.get_defaults(axis_values) | dict(axis_values)
    return _build_cached_settings(
        owner, tuple((axis, values[axis]) for axis in get_axis_parsers(owner) if axis in values)
    )


@cache
def _build_cached_settings(owner: Any, values: tuple[tuple[str, Any], ...]) -> Any:
    """Cached, so that cells share their settings and each fingerprint is computed once."""
    names = {get_axis_name(field.name): field.name for field in fields(owner)}
    settings = owner(**{names[axis]: value for axis, value in values})
    # A field that `get_axes` omits has no effect. Reset it, so that equivalent settings are equal.
    return owner(**{names[axis]: value for axis, value in settings.get_axes().items()})
