"""Column mapping (`--column`) and row filtering (`--where`) for imported tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from rapidfuzz.distance import OSA

from harness.data.tables.header import ColumnSpec, Header, normalize_column_name
from harness.data.tables.table import Table, read_table
from harness.data.tables.text_stream import check_encoding
from harness.errors import InputError, format_suggestion

KEY_SEPARATOR = "|"
MAX_LISTED_NAMES = 60


@dataclass(frozen=True)
class Condition:
    option: str
    column: str
    values: tuple[str, ...]
    is_included: bool


@dataclass(frozen=True)
class Dialect:
    """A program's column names, which are too generic to recognize in other tables."""

    signature: Sequence[str]
    """The source names that together identify the program's tables."""
    aliases: Mapping[str, Sequence[str]]
    """Source names by canonical name, in order of preference."""


@dataclass(frozen=True)
class Selection:
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Source names by canonical name; the first present is used. `A+B` is a composite key."""
    conditions: Sequence[Condition] = ()
    encoding: str = "utf-8"
    has_header: bool = True
    _seen: dict[Condition | str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The values seen by each condition, and the source names found for each canonical name."""

    @classmethod
    def parse(
        cls, columns: Sequence[str], where: Sequence[str], encoding: str = "utf-8"
    ) -> "Selection":
        """Parse `--column`, `--where` and `--encoding`. Raise InputError if one is invalid."""
        check_encoding(encoding)
        mapping: dict[str, tuple[str, ...]] = {}
        for option in columns:
            canonical, _, source = map(str.strip, option.partition("="))
            if not (canonical and all(map(normalize_column_name, _split_key(source)))):
                raise InputError(f"--column {option}: write NAME=HEADER, such as reader=subject.")
            canonical = re.sub(r"[\s-]", "_", canonical.lower())
            mapping[canonical] = (*mapping.get(canonical, ()), source)
        conditions = []
        for option in where:
            if not (match := re.fullmatch(r"\s*([^=<>~]+?)\s*(!=|==?)(.*)", option)):
                raise InputError(f"--where {option}: write COLUMN=V1,V2 or COLUMN!=V1,V2.")
            values = tuple(map(str.strip, match[3].split(",")))
            conditions.append(Condition(option, match[1], values, is_included=match[2] != "!="))
        return cls(mapping, conditions, encoding)

    def check_names(self, valid: Collection[str]) -> None:
        """Raise InputError if a mapped canonical column is not in `valid`."""
        for canonical in self.columns:
            if canonical not in valid:
                raise InputError(
                    f"--column {canonical}=...: there is no '{canonical}'. "
                    + _suggest_column(canonical, valid)
                )

    def read(
        self, path: Path, required: Sequence[str], optional: Sequence[str] = (), **options: Any
    ) -> Table:
        """Return the `required` and `optional` columns of `path`, mapped and filtered.

        `options` go to `read_table`. Raises InputError if a required or filtered column is missing.
        """
        table = self.read_columns(path, dict.fromkeys([*required, *optional], ()), **options)
        self.require_columns(table, required)
        table, unapplied = self.filter_rows(table)
        if unapplied:
            raise build_missing_column_error(unapplied[0], table)
        return replace(table, cells=table.cells[[n for n in (*required, *optional) if n in table]])

    def read_columns(
        self,
        path: Path,
        known: Mapping[str, Sequence[str]],
        dialects: Sequence[Dialect] = (),
        read: Callable[..., Table] = read_table,
        **options: Any,
    ) -> Table:
        """Return the columns of `known` that `path` has, under their canonical names.

        `known` maps each canonical name to its aliases. An alias has priority, as the canonical
        name may also be that of a lab's trial variable. The first of `dialects` that `path` matches
        supplies the columns that are still missing. `read` has the signature of `read_table`.
        """
        choices, names, fixed = {}, [], set()
        for canonical, aliases in known.items():
            # These three keep their aliases, as their names may vary between files.
            is_fixed = canonical in self.columns and canonical not in ("position", "word", "reader")
            if is_fixed:
                fixed.add(canonical)
            fallbacks = [] if is_fixed else [*aliases, canonical]
            choices[canonical] = [*self.columns.get(canonical, ()), *fallbacks]
            names += [part for name in choices[canonical] for part in (name, *_split_key(name))]
        for dialect in dialects:
            sources = chain(dialect.signature, *dialect.aliases.values())
            names += [part for name in sources for part in _split_key(name)]
        names += [condition.column for condition in self.conditions]
        options |= {"encoding": self.encoding, "has_header": self.has_header}
        table, found = read(path, [], list(dict.fromkeys(names)), **options), {}
        matching = (d.aliases for d in dialects if all(name in table for name in d.signature))
        dialect_aliases, source_names = next(matching, {}), {}
        for canonical, candidates in choices.items():
            if canonical not in fixed:
                candidates.extend(dialect_aliases.get(canonical, ()))
            for name in candidates:
                columns = [name] if name in table else _split_key(name)
                if all(column in table for column in columns):
                    self._seen[canonical].add(name)
                    source_names[canonical] = name
                    found[canonical] = build_composite_key(table, columns)
                    break
        # An unmapped source column must not be read just because it has a canonical name.
        shadowing = [name for name in known if name in table and name not in found]
        filtered = [condition.column for condition in self.conditions if condition.column in table]
        copies = {f"--where {name}": table.cells[name] for name in filtered}
        cells = table.cells.drop(columns=shadowing).assign(**copies, **found)
        return replace(table, cells=cells, sources=source_names)

    def require_columns(self, table: Table, names: Sequence[str]) -> None:
        """Raise InputError if `table` lacks any of the canonical columns `names`."""
        if missing := [canonical for canonical in names if canonical not in table]:
            searched = [f"'{name}'" for key in missing for name in self.columns.get(key, [key])]
            options = " ".join(f"--column {canonical}=COLUMN" for canonical in missing)
            raise InputError(
                f"{table.path}: no column is named {' or '.join(searched)}. Name the right "
                f"{'ones' if len(missing) > 1 else 'one'} with {options}. {format_header(table)}"
            )

    def filter_rows(self, table: Table) -> tuple[Table, list[Condition]]:
        """Return the matching rows of `table`, and the conditions whose column it lacks."""
        masks, unapplied = {}, []
        for condition in self.conditions:
            column = next(
                (n for n in (f"--where {condition.column}", condition.column) if n in table), None
            )
            if column is None:
                unapplied.append(condition)
                continue
            codes, texts = pd.factorize(table.cells[column])
            self._seen[condition].update(texts)
            inexact = [_normalize_value(value) for value in condition.values if value not in texts]
            is_match = texts.isin(condition.values) | texts.map(_normalize_value).isin(inexact)
            keep = is_match[codes] == condition.is_included
            masks[condition] = pd.Series(keep, table.cells.index)
        for condition, keep in masks.items():
            note = f"rows of {table.path.name} dropped by --where {condition.option}"
            table = table.filter_rows(keep[table.cells.index], note)
        return table, unapplied

    def list_unused_columns(self, table: Table) -> list[str]:
        """Return the numeric columns of `table` that are neither a source nor in a condition."""
        used = [part for name in table.sources.values() for part in (name, *_split_key(name))]
        used += [condition.column for condition in self.conditions]
        normalized = set(map(normalize_column_name, used))
        return [n for n in table.numeric_columns if normalize_column_name(n) not in normalized]

    def list_source_columns(self, names: Sequence[str], header: Sequence[str]) -> list[str]:
        """Return the columns of `header` from which the canonical `names` have been read."""
        sources = [source for name in names for source in self._seen[name]]
        parts = [[source] if source in header else _split_key(source) for source in sources]
        column_spec = ColumnSpec([], [part for key in parts for part in key])
        indices = column_spec.find_column_indices(Path(), Header(1, header))
        return [header[index] for index in indices.values()]

    def check_options_matched(self) -> None:
        """Raise InputError if an option, perhaps a typo, matched nothing. Call after all reads."""
        for canonical, choices in self.columns.items():
            if missing := sorted(set(choices) - self._seen[canonical]):
                raise InputError(f"--column {canonical}={missing[0]}: no file has such a column.")
        for condition in self.conditions:
            seen = sorted(self._seen[condition])
            normalized = set(map(_normalize_value, seen))
            for value in condition.values:
                is_other_flag = normalized | {_normalize_value(value)} <= {"0", "1"}
                if _normalize_value(value) not in normalized and not is_other_flag:
                    raise InputError(
                        f"--where {condition.option}: no row has '{value}' there. "
                        + format_suggestion(value, seen[:MAX_LISTED_NAMES])
                    )


def build_composite_key(table: Table, columns: Sequence[str]) -> pd.Series:
    """Join `columns` of `table` into one key, which is empty where any part is empty."""
    joined, *others = (table.cells[column] for column in columns)
    if not others:
        return joined
    for other in others:
        joined = joined + KEY_SEPARATOR + other
    return joined.mask((table.cells[list(columns)] == "").any(axis=1), "")


def build_missing_column_error(condition: Condition, table: Table) -> InputError:
    return InputError(
        f"--where {condition.option}: {table.path} has no such column. {format_header(table)}"
    )


def _suggest_column(given: str, valid: Collection[str]) -> str:
    """Suggest a name only for a typo. A longer name, as first_fixation, has another meaning."""
    names = sorted(valid)
    typos = [name for name in names if OSA.distance(given, name) == 1 and name not in given]
    suggestion = f"Did you mean '{typos[0]}'? " if len(typos) == 1 else ""
    return f"{suggestion}The names are: {', '.join(names)}."


def _split_key(source: str) -> list[str]:
    return [part.strip() for part in re.split(r"[+,]", source)]


def _normalize_value(value: str) -> str:
    """Unify equivalent spellings: True, TRUE and 1; 2 and 2.0."""
    lower = re.sub(r"(?<=\d)[.,]0+$", "", value.casefold())
    return {"true": "1", "false": "0"}.get(lower, lower)


def format_header(table: Table) -> str:
    if not table.header:
        return "It needs a header, with commas, semicolons or tabs between the names."
    more = ", ..." if len(table.header) > MAX_LISTED_NAMES else ""
    return f"It has: {', '.join(name[:40] for name in table.header[:MAX_LISTED_NAMES])}{more}."
