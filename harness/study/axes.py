"""Parsing and validation of the values of a study's axes."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from harness.config import Settings, get_axis_name
from harness.errors import InputError, format_suggestion
from harness.methods.registry import get_methods
from harness.models.config import DEFAULT_ENCODER, ENCODERS
from harness.training.config import TrainingSettings

_LIMIT_OPERATORS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_TYPE_NAMES: dict[Any, str] = {int: "an integer", float: "a number", bool: "true or false"}


class AxisParser:
    """Parses the values of one axis, given its type annotation or `choices`, and its limits.

    A `parse` function, with the contract of the method `parse`, replaces all of those.
    """

    def __init__(
        self,
        annotation: Any,
        choices: Collection[str] | None = None,
        parse: Callable[[str], Any] | None = None,
        **limits: float,
    ) -> None:
        self.function = parse
        is_union = get_origin(annotation) not in (None, Literal)
        options = get_args(annotation) if is_union else (annotation,)
        literals = [
            v for option in options if get_origin(option) is Literal for v in get_args(option)
        ]
        types = [option for option in options if get_origin(option) is not Literal]
        self.choices: Collection[str] = literals if choices is None else choices
        self.kind = types[0] if types and choices is None else None
        self._limits = limits
        finite = {"allow_inf_nan": False} if self.kind is float else {}
        field = Field(**limits, **finite)  # type: ignore[call-overload]
        bounded: Any = Annotated[self.kind or str, field]
        self._adapter = TypeAdapter(bounded)

    def parse(self, text: str) -> Any:
        """Return the value that `text` denotes, or raise ValueError with the remedy."""
        if self.function:
            return self.function(text)
        if text.lower() in self.choices:
            return text.lower()
        if self.kind is int and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            raise ValueError("Write an integer without a thousands separator.")
        if self.kind is int and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d{1,2}", text):
            text = f"{Decimal(text):f}"
        try:
            if self.kind and text:
                return self._adapter.validate_python(text)
        except ValidationError:
            pass
        if "," in text:
            raise ValueError("Write several values as [a, b], and decimals with a point.")
        if not self.kind:
            raise ValueError(format_suggestion(text, self.choices))
        limits = [f" {_LIMIT_OPERATORS[key]} {limit:,.10g}" for key, limit in self._limits.items()]
        expected = _TYPE_NAMES.get(self.kind, "a name") + " and".join(limits)
        raise ValueError(f"Use {' or '.join([expected, *self.choices])}.")


def get_axis_parsers(owner: type[Settings]) -> dict[str, AxisParser]:
    """Return a parser for each field of the settings class `owner`, by axis name."""
    hashable: Any = owner  # mypy takes a frozen dataclass's class for unhashable
    return _build_axis_parsers(hashable)


@cache
def _build_axis_parsers(owner: Any) -> dict[str, AxisParser]:
    hints = get_type_hints(owner)
    return {get_axis_name(f.name): AxisParser(hints[f.name], **f.metadata) for f in fields(owner)}


@cache
def get_all_axis_parsers() -> dict[str, AxisParser]:
    """Return a parser for every axis, including those of plug-in methods, by axis name."""
    # Built-in axes come last, so that a plug-in cannot redefine them.
    owners = [*reversed(get_methods().values()), TrainingSettings, *ENCODERS]
    signals = [
        parsers["signal"]
        for parsers in map(get_axis_parsers, get_methods().values())
        if "signal" in parsers
    ]
    return {
        **{axis: parser for owner in owners for axis, parser in get_axis_parsers(owner).items()},
        "task": AxisParser(str),
        "method": AxisParser(Literal[tuple(get_methods())]),
        "k": AxisParser(int | Literal["full"], ge=1),
        "signal": AxisParser(Literal[tuple(name for parser in signals for name in parser.choices)]),
    }


def list_searchable_axes() -> list[str]:
    """Return the numeric axes that affect neither the prepared data, scoring nor the cells."""
    fixed = {"k", "dev_size", "layers", "placement", "gaze_layer"}
    if not any("strength" in method().get_axes() for method in get_methods().values()):
        fixed.add("strength")  # the positive control's, unless a plug-in has its own
    return [
        axis
        for axis, parser in get_all_axis_parsers().items()
        if parser.kind in (int, float)
        and axis not in fixed
        and not axis.startswith(("generator", "predictor"))
    ]


def parse_values(axis: str, texts: Iterable[str]) -> list[Any]:
    """Return the distinct values of `axis` in `texts`, or raise ValueError with the remedy."""
    if axis not in get_all_axis_parsers():
        raise ValueError(
            f"'{axis}' is not an axis. {format_suggestion(axis, get_all_axis_parsers())}"
        )
    values = []
    for text in map(str.strip, texts):
        value = _parse_for_any_owner(axis, text)
        if axis == "corpus":
            value = "+".join(sorted({name.strip() for name in value.split("+")}))
        if axis == "encoder" and value.lower() == DEFAULT_ENCODER:
            value = DEFAULT_ENCODER
        values.append(value)
    if not values:
        raise ValueError(f"'{axis}' has no values. Give one, or remove it.")
    return list(dict.fromkeys(values))


def _parse_for_any_owner(axis: str, text: str) -> Any:
    """Methods may share an axis name and differ in its limits, which `validate_value` applies."""
    owners = [get_axis_parsers(method) for method in get_methods().values()]
    errors = []
    for parsers in (get_all_axis_parsers(), *owners):
        try:
            if axis in parsers:
                return parsers[axis].parse(text)
        except ValueError as error:
            errors.append(error)
    raise ValueError(f"'{text}' is not a value of '{axis}'. {errors[0]}")


def validate_value(method: type[Settings], axis: str, value: Any) -> Any:
    """Return `value` in the type of `method`'s own field `axis`.

    Raises:
        InputError: `value` is outside that field's limits.
    """
    try:
        return get_axis_parsers(method)[axis].parse(str(value))
    except ValueError as error:
        raise InputError(
            f"'{value}' is not a value of '{axis}' for the method {method.name}. {error}"
        ) from None
