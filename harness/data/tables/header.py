"""Header detection, also below title lines, and matching of column names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.errors import InputError

MAX_HEADER_LINE = 30


class Header(NamedTuple):
    line: int
    names: Sequence[str]


class Cells(NamedTuple):
    header: Header
    frame: pd.DataFrame
    """Strings, indexed by line number."""
    first_rows: Sequence[Sequence[str]] = ()
    """Some rows below the header, with every column."""


class HeaderNotFoundError(InputError):
    pass


def build_numbered_header(column_count: int) -> Header:
    """Return the header of a file that has none: the names 1 to `column_count`."""
    return Header(0, [str(number) for number in range(1, column_count + 1)])


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True)
class ColumnSpec:
    required: Sequence[str]
    optional: Sequence[str] = ()

    def find_header(self, path: Path, candidates: Iterable[Header]) -> Header:
        """Return the first of `candidates` that has the most required, then optional, columns.

        Raises HeaderNotFoundError, which names `path`, if it lacks a required column.
        """

        def count_matches(header: Header) -> tuple[int, int]:
            names = set(map(normalize_column_name, header.names))
            return (
                sum(normalize_column_name(name) in names for name in self.required),
                sum(normalize_column_name(name) in names for name in self.optional),
            )

        best = max(candidates, key=count_matches, default=Header(1, ()))
        missing = [
            name
            for name in self.required
            if normalize_column_name(name) not in map(normalize_column_name, best.names)
        ]
        if missing:
            raise HeaderNotFoundError(
                f"{path}, line {best.line}: no column is named {', '.join(map(repr, missing))}. "
                f"The header needs {', '.join(self.required)}, with commas, semicolons or tabs "
                "between them."
            )
        return best

    def find_column_indices(self, path: Path, header: Header) -> dict[str, int]:
        """Map each requested column in `header` to its index, preferring exact matches.

        Raises InputError, which names `path`, if a column is duplicated.
        """
        names, indices = header.names, {}
        for name in (*self.required, *self.optional):
            similar = [
                index
                for index, candidate in enumerate(names)
                if normalize_column_name(candidate) == normalize_column_name(name)
            ]
            caseless = [index for index in similar if names[index].strip().lower() == name.lower()]
            matches = [i for i in caseless if names[i].strip() == name] or caseless or similar
            if len(matches) > 1:
                raise InputError(
                    f"{path}, line {header.line}: duplicate column '{name}'. Keep one."
                )
            if matches:
                indices[name] = matches[0]
        return indices
