"""The optional columns of an imported corpus: further measures, surprisal and reader groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.data.corpora.extra_measures import (
    FIRST_PASS_MEASURES,
    MEASURE_PREFIX,
    PLAIN_COLUMNS,
    drop_unusable_measures,
    list_measure_columns,
    parse_column_measure,
)
from harness.data.importers.corpus_columns import COLUMN_ALIASES, EXPLICIT_COLUMNS, MEASURE_ALIASES
from harness.data.tables.header import normalize_column_name
from harness.data.tables.selection import Selection, format_header
from harness.data.tables.table import MISSING_VALUE_MARKERS, Table
from harness.errors import InputError

_COLUMN_OF_TIME_MEASURE = {"early": "first_pass", "first_pass": "first_pass", "total": "total"}
_SKIP = f"{MEASURE_PREFIX}skip"


def add_measure_options(selection: Selection, options: Sequence[str]) -> Selection:
    """Return `selection` with a prefixed column for each measure that it or `options` maps.

    Args:
        selection: The `--column` mapping.
        options: The values of `--measure`, each as NAME=COLUMN.

    Raises:
        InputError: A name in either is invalid, or a measure is given twice.
    """
    selection.check_names([*COLUMN_ALIASES, *EXPLICIT_COLUMNS, *PLAIN_COLUMNS])
    columns = {
        MEASURE_PREFIX + name if name in PLAIN_COLUMNS else name: sources
        for name, sources in selection.columns.items()
    }
    for option in options:
        name, source = _parse_measure_option(option)
        if MEASURE_PREFIX + name in columns:
            raise InputError(f"--measure {option}: the measure '{name}' is given twice.")
        columns[MEASURE_PREFIX + name] = (source,)
    return replace(selection, columns=columns)


def _parse_measure_option(option: str) -> tuple[str, str]:
    text, _, source = map(str.strip, option.partition("="))
    if not (text and normalize_column_name(source)):
        raise InputError(f"--measure {option}: write NAME=COLUMN, such as n400=N400_amplitude.")
    if column := _COLUMN_OF_TIME_MEASURE.get(text.lower()):
        raise InputError(f"--measure {option}: pass --column {column}={source} instead.")
    try:
        return parse_column_measure(text), source
    except ValueError as error:
        raise InputError(f"--measure {option}: '{text}' cannot name a measure. {error}") from None


def list_explicit_columns(selection: Selection) -> list[str]:
    """Return the optional columns that `selection` maps, which must be present and valid."""
    named = [name for name in EXPLICIT_COLUMNS if name in selection.columns]
    return [*list_measure_columns(selection.columns), *named]


def get_column_aliases(selection: Selection) -> dict[str, list[str]]:
    """Return every canonical column to read under `selection`, with its aliases."""
    explicit: dict[str, list[str]] = {name: [] for name in list_explicit_columns(selection)}
    return COLUMN_ALIASES | MEASURE_ALIASES | explicit


def format_column_option(column: str, selection: Selection) -> str:
    """Return the option that maps the canonical `column` in `selection`."""
    flag = "--measure" if column.startswith(MEASURE_PREFIX) else "--column"
    return f"{flag} {column.removeprefix(MEASURE_PREFIX)}={selection.columns[column][0]}"


def check_explicit_columns(tables: Sequence[Table], selection: Selection) -> None:
    """Raise InputError if none of `tables` has one of `list_explicit_columns`."""
    for column in list_explicit_columns(selection):
        if not any(column in table for table in tables):
            raise InputError(
                f"{format_column_option(column, selection)}: no file has such a column. "
                f"{tables[0].path}: {format_header(tables[0])}"
            )


def resolve_detected_measures(table: Table, selection: Selection) -> Table:
    """Return the word table `table` with only the detected measures whose meaning is certain.

    Without `first_pass`, a first-pass flag that has values becomes the measure `skip`. Without
    either, a first fixation or a go-past time may follow a skip, so it is dropped unless
    `selection` maps it.
    """
    dropped = ["selective_go_past"] if "selective_go_past" in table else []
    if "first_pass" not in table and _SKIP not in table:
        # A column that is named just 'skip' may mark only the words that were never fixated.
        is_flag = "skip" in table and (
            "skip" in selection.columns or normalize_column_name(table.sources["skip"]) != "skip"
        )
        flag = "skip" if is_flag else "progressive"
        if flag in table and not table.cells[flag].str.lower().isin(MISSING_VALUE_MARKERS).all():
            is_skipped = table.parse_flags(flag) == is_flag
            table = table.assign(**{_SKIP: np.where(is_skipped, "1", "0")})
            table = replace(table, sources={**table.sources, _SKIP: table.sources[flag]})
        else:
            dropped = list(FIRST_PASS_MEASURES)
    columns = [MEASURE_PREFIX + name for name in dropped]
    return table.drop_columns(*(name for name in columns if name not in selection.columns))


def concatenate_parts(parts: list[Table], selection: Selection) -> Table:
    """Concatenate `parts`, without the detected measures that are unusable or not in all."""
    table = Table.concatenate(parts)
    partial = [name for name in table.cells if not all(name in part for part in parts)]
    if table.cells.empty:
        return table
    return drop_unusable_measures(table.drop_columns(*partial), list_explicit_columns(selection))


def check_explicit_column_kinds(
    tables: dict[str, Table], group_tables: list[Table], selection: Selection
) -> None:
    """Raise InputError if one of `list_explicit_columns` is only in the wrong kind of table."""
    for column in list_explicit_columns(selection):
        candidates = group_tables if column == "group" else tables.values()
        if not any(column in table for table in candidates):
            unit = "reader" if column == "group" else "word"
            raise InputError(
                f"{format_column_option(column, selection)}: the column must be in a table with a "
                f"value for each {unit}."
            )
