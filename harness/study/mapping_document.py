"""A study that is given as a Python mapping, converted to the content of a study file."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.study.yaml_loader import MAX_DEPTH, MAX_VALUES, Location


class MappingDocument:
    """The counterpart of a `Document`: `content` is a copy with lowercase keys and string scalars.

    Raises:
        InputError: `mapping` has a duplicate key or an unsupported type, or is over a size limit.
    """

    path = Path("<mapping>")
    """Stands for the study's file in messages."""

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        self._value_count = 0
        given = {key: value for key, value in mapping.items() if value is not None}
        self.content: dict[str, Any] = {"name": "study"} | self._convert_mapping(given, ())

    def build_error(self, location: Sequence[str | int], message: str) -> InputError:
        """Return an error with `message` at `location`, which is written as Python subscripts."""
        subscripts = "".join(f"[{part!r}]" for part in location if part != "")
        return InputError(f"study{subscripts}: {message}")

    def _convert_value(self, value: Any, location: Location) -> Any:
        self._value_count += 1
        if self._value_count > MAX_VALUES or len(location) > MAX_DEPTH:
            raise self.build_error(
                location[:1], f"over {MAX_VALUES:,} values or {MAX_DEPTH} levels. Use fewer."
            )
        if value is None or isinstance(value, str | Number | np.generic | PathLike):
            return str(value)
        if isinstance(value, Mapping):
            return self._convert_mapping(value, location)
        if not isinstance(value, Iterable) or isinstance(value, bytes):
            raise self.build_error(
                location,
                f"expected a string, number, list or mapping, got {type(value).__name__}. A "
                "method is given by its name, after harness.register_method.",
            )
        # The order of seeds and values decides the runs, and a set's differs between processes.
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [self._convert_value(item, (*location, index)) for index, item in enumerate(items)]

    def _convert_mapping(self, mapping: Mapping[Any, Any], location: Location) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for given, value in mapping.items():
            key = str(given).strip().lower().rstrip("_")  # `lambda_`, as `lambda` is a keyword
            if key in converted:
                raise self.build_error(location, f"'{key}' is given twice. Keep one.")
            converted[key] = self._convert_value(value, (*location, key))
        return converted
