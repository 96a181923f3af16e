"""The pydantic schema of a study file."""

from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from harness.analysis.effects import DIFFERENCES
from harness.analysis.metrics import METRICS
from harness.analysis.results import CORE_AXES
from harness.errors import format_suggestion
from harness.models.config import DEFAULT_ENCODER
from harness.study.axes import get_all_axis_parsers, list_searchable_axes, parse_values

MAX_SEEDS = 10_000
MAX_DISPLAY_NAME_LENGTH = 60
SELECTOR_KEYS = ("against", "effect")
"""The keys that an entry of `primary` may have besides axes."""


class AxisError(ValueError):
    """Carries the axis, so that the message can name its line."""

    def __init__(self, axis: str, message: str) -> None:
        super().__init__(message)
        self.axis = axis


def _list_scalars(raw: Any) -> list[str]:
    texts = raw if isinstance(raw, list) else [raw]
    if any(isinstance(text, dict | list) for text in texts):
        raise ValueError("this takes a value or a list of values. Check the indentation.")
    return [str(text) for text in texts]


def _parse_grid(raw: Any) -> dict[str, list[Any]]:
    if not isinstance(raw, dict):
        raise ValueError("expected `axis: values` lines here. Check the indentation.")
    grid = {}
    for axis, values in raw.items():
        try:
            grid[axis] = parse_values(axis, _list_scalars(values))
        except ValueError as error:
            raise AxisError(axis, str(error)) from None
    return grid


def _parse_single_values(raw: Any) -> dict[str, Any]:
    grid = _parse_grid(raw)
    for axis, values in grid.items():
        if len(values) > 1:
            raise AxisError(axis, f"'{axis}' takes one value here, got {len(values)}.")
    return {axis: values[0] for axis, values in grid.items()}


def _parse_selector(raw: Any) -> dict[str, list[Any]]:
    if not isinstance(raw, dict):
        return _parse_grid(raw)
    valid = [*get_all_axis_parsers(), *SELECTOR_KEYS]
    for key, expected in product(raw, SELECTOR_KEYS):
        if key != expected and f"'{expected}'" in format_suggestion(key, valid):
            raise AxisError(key, f"'{key}' is not a key here. Did you mean '{expected}'?")
    selector = {key: _list_scalars(raw[key]) for key in SELECTOR_KEYS if key in raw}
    if selector.get("effect") == []:
        raise AxisError("effect", f"'effect' is empty. {format_suggestion('', DIFFERENCES)}")
    for name in selector.get("effect", ()):
        if name not in DIFFERENCES:
            raise AxisError(
                "effect", f"'{name}' is not a main effect. {format_suggestion(name, DIFFERENCES)}"
            )
        if len(raw) > 1:
            raise AxisError("effect", "An effect covers the whole study. Give it an entry alone.")
    return (
        _parse_grid({key: values for key, values in raw.items() if key not in selector}) | selector
    )


def _parse_display_names(raw: Any) -> dict[str, dict[str, str]]:
    """Return the names by axis and value. Values are lowercased, as all keys of a study are."""
    advice = "expected `axis: {value: name}` lines here, such as `task: {pos: UD POS}`."
    if not isinstance(raw, dict):
        raise ValueError(advice)
    parsed: dict[str, dict[str, str]] = {}
    for axis, names in raw.items():
        if not isinstance(names, dict) or not all(isinstance(n, str) for n in names.values()):
            raise AxisError(axis, advice)
        parsed[axis] = {}
        for text, name in names.items():
            if not 1 <= len(name.strip()) <= MAX_DISPLAY_NAME_LENGTH:
                raise AxisError(
                    axis,
                    f"the display name of '{text}' must have from 1 to {MAX_DISPLAY_NAME_LENGTH} "
                    "characters. Quote a name that has a comma.",
                )
            value = _parse_single_values({axis: text})[axis]
            parsed[axis][str(value).lower()] = " ".join(name.split())
    return parsed


def parse_seeds(raw: Any) -> list[int]:
    """Return the seeds of `raw`: a list, or a count N for 0 to N - 1. Raises ValueError."""
    texts = [text.strip() for text in _list_scalars(raw)]
    if not all(text.isascii() and text.isdigit() and len(text) < 10 for text in texts):
        raise ValueError("'seeds' takes a count, such as 10, or a list, such as [1, 2, 3].")
    seeds = list(map(int, texts)) if isinstance(raw, list) else range(int(texts[0]))
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise ValueError(f"'seeds' must give from 1 to {MAX_SEEDS:,} seeds, got {len(seeds):,}.")
    if len(set(seeds)) < len(seeds):
        raise ValueError("'seeds' lists a seed twice. Keep one.")
    return list(seeds)


Grid = Annotated[dict[str, list[Any]], BeforeValidator(_parse_grid)]
Values = Annotated[dict[str, Any], BeforeValidator(_parse_single_values)]
Selector = Annotated[dict[str, list[Any]], BeforeValidator(_parse_selector)]
Seeds = Annotated[list[int], BeforeValidator(parse_seeds)]
DisplayNames = Annotated[dict[str, dict[str, str]], BeforeValidator(_parse_display_names)]
Allocation = Literal["whole", "staged"]
Margin = Annotated[float, Field(gt=0, lt=100)]


class Quick(BaseModel):
    """The overrides that `--quick` applies."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seeds: Seeds | None = None
    grids: list[Grid] | None = Field(default=None, min_length=1)
    set: Grid = {}
    """Replaces these axes in every grid."""
    primary: list[Selector] | None = None


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> "Range":
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("'low' must be below 'high', and above 0 if 'log' is true.")
        return self

    def contains(self, value: Any) -> bool:
        return not isinstance(value, str) and self.low <= value <= self.high


class Tune(BaseModel):
    """The search space of `harness tune`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    trials: int = Field(default=20, ge=3, le=10_000)
    """The number of trials per cell."""
    ranges: dict[str, Range] = Field(min_length=1)

    @field_validator("ranges")
    @classmethod
    def _validate_axes(cls, ranges: dict[str, Range]) -> dict[str, Range]:
        valid = list_searchable_axes()
        for axis, bounds in ranges.items():
            if axis not in valid:
                raise AxisError(
                    axis, f"'{axis}' cannot be searched. {format_suggestion(axis, valid)}"
                )
            _parse_grid({axis: [bounds.low, bounds.high]})
        return ranges


class Winner(BaseModel):
    """One cell's searched settings, which replace those that its grid gives."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cell: Values
    set: Values

    @field_validator("set")
    @classmethod
    def _validate_axes(cls, values: dict[str, Any]) -> dict[str, Any]:
        if invalid := sorted(values.keys() - list_searchable_axes()):
            raise AxisError(invalid[0], f"'{invalid[0]}' cannot be set here. Put it in a grid.")
        return values


class Versus(BaseModel):
    """A contrast of each arm that `arm` selects with the matching arm that `reference` selects."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    arm: Values = Field(min_length=1)
    reference: Values = Field(min_length=1)

    @property
    def name(self) -> str:
        return ", ".join(
            str(value) if axis == "method" else f"{axis} {value}"
            for axis, value in self.reference.items()
        )


class StudyFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    name: str = Field(min_length=1, max_length=100)
    description: str = ""
    seeds: Seeds = list(range(10))
    seed_order: Seeds | None = None
    """The list that `--set` replaced. Seeds that are taken from it keep their indices in it."""
    allocation: Allocation = "whole"
    """With `staged`, development scores decide which cells get more seeds, and their controls."""
    model_seed: int | None = Field(None, ge=0)
    simulation: int | None = Field(None, ge=0)
    """The seed of the simulated data, which then replaces the data directory."""
    alpha: float = Field(0.05, gt=0, lt=0.5)
    margins: dict[str, Margin] = {}
    """By metric, the size of a gain that is too small to matter."""
    defaults: Grid = {}
    """Axes for every grid that does not give them itself."""
    grids: list[Grid] = Field(min_length=1)
    versus: list[Versus] = []
    primary: list[Selector] = []
    quick: Quick = Quick()
    tune: Tune | None = None
    winners: list[Winner] = []
    display_names: DisplayNames = {}
    """By axis and value, the name that the PDF, its figures and the LaTeX files show."""

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if "/" in name or "\\" in name or not name.strip(". "):
            raise ValueError(f"'name' is a directory name, got '{name}'. Write it without slashes.")
        return name

    @field_validator("margins")
    @classmethod
    def _validate_metrics(cls, margins: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(margins.keys() - METRICS.keys()):
            raise AxisError(
                unknown[0],
                f"'{unknown[0]}' is not a metric. {format_suggestion(unknown[0], METRICS)}",
            )
        return margins

    @property
    def named_axes(self) -> list[str]:
        """The core axes, then the study's other axes. Each gets a column in the outputs."""
        named = (
            axis for axes in (*self.merged_grids, *(w.set for w in self.winners)) for axis in axes
        )
        # The cells of `attention` default to another pooling, and so have their own baseline.
        has_attention = any("attention" in grid.get("method", ()) for grid in self.merged_grids)
        return list(dict.fromkeys([*CORE_AXES, *named, *(["pooling"] if has_attention else [])]))

    @property
    def searched_axes(self) -> list[str]:
        """The axes that `harness tune` has fixed for each cell."""
        return sorted({axis for winner in self.winners for axis in winner.set})

    @property
    def primary_effects(self) -> list[str]:
        return list(
            dict.fromkeys(name for entry in self.primary for name in entry.get("effect", ()))
        )

    @property
    def merged_grids(self) -> list[dict[str, list[Any]]]:
        return [
            {"encoder": [DEFAULT_ENCODER], "k": ["full"]} | self.defaults | g for g in self.grids
        ]
