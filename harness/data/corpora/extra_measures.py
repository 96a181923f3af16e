"""A word table's measures other than its times: standard ones by name, and custom ones."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from harness.data.tables.table import Table
from harness.errors import InputError
from harness.registries.measures import MEASURES, SOURCE_COLUMNS, get_measure, parse_measure

MEASURE_PREFIX = "measure:"
"""Starts the name of each such column, in a `Table` and in a custom corpus's measures.csv."""
FIRST_PASS_MEASURES = ("first_fixation", "go_past", "selective_go_past")
"""The measures that are null for a word with no first pass."""
PLAIN_COLUMNS = ("first_fixation", "go_past", "fixation_count", "regression_in")
"""The measures that a column of the same name gives. `skip` and `selective_go_past` do not."""
MAX_STRAY_FRACTION = 0.001
"""Of fixated words. In real reading, a tenth or more have no first pass."""


def add_measure_prefix[T](by_measure: dict[str, T]) -> dict[str, T]:
    """Return `by_measure` keyed by column name."""
    return {MEASURE_PREFIX + name: value for name, value in by_measure.items()}


def parse_column_measure(text: str) -> str:
    """Return the measure `text`, or raise ValueError if a prefixed column cannot give it."""
    name = parse_measure(text)
    if name in ("early", "total") or (name in MEASURES and name not in SOURCE_COLUMNS):
        raise ValueError("It is computed from other columns. Use another name.")
    return name


def list_measure_columns(columns: Iterable[str]) -> list[str]:
    """Return those of `columns` that have `MEASURE_PREFIX`."""
    return [column for column in columns if column.startswith(MEASURE_PREFIX)]


def list_optional_columns(table: Table) -> list[str]:
    """Return the measure columns of `table`, and `surprisal` if it has that."""
    return [*list_measure_columns(table.cells), *filter(table.__contains__, ["surprisal"])]


def is_strict_first_pass(times: pd.DataFrame) -> bool:
    """Return whether some fixated words have no `first_pass`, which rules out the first run."""
    fixated = times[times["total"] > 0] if "total" in times else times
    return bool((fixated["first_pass"] == 0).mean() > MAX_STRAY_FRACTION)


def parse_measure_column(table: Table, column: str) -> np.ndarray:
    """Return the measure in `column` of `table`, NaN where missing.

    Raises:
        InputError: A value is not a number, or is outside the measure's range.
    """
    name = column.removeprefix(MEASURE_PREFIX)
    kind = get_measure(name).kind
    if kind == "duration":
        return table.parse_durations(column)
    codes, texts = pd.factorize(table.cells[column])
    numeric = texts.str.replace("(?i)^true$", "1", regex=True)
    numeric = numeric.str.replace("(?i)^false$", "0", regex=True)
    values = table.assign(**{column: numeric.take(codes)}).parse_numbers(column) + 0.0  # no -0.0
    if kind == "custom":
        return values
    # A reader's count of regressions implies the flag. One reader's values may be mean counts.
    if name == "regression_in" and table.cells["reader"].nunique() > 1:
        values = np.minimum(values, 1)
    limit, expected = (1, "from 0 to 1") if kind == "binary" else (np.inf, "of at least 0")
    table.raise_on_invalid_rows(
        (values < 0) | (values > limit),
        lambda row: f"'{name}' is {row[column]}. Use a number {expected}.",
    )
    return values


def drop_unusable_measures(table: Table, required: Collection[str] = ()) -> Table:
    """Return `table` without any empty or invalid measure or `surprisal`, and count the invalid.

    Raises:
        InputError: Such a column is in `required`.
    """
    for column in list_optional_columns(table):
        name = column.removeprefix(MEASURE_PREFIX)
        try:
            values = parse_measure_column(table, column)
        except InputError:
            if column in required:
                raise
            note = f"columns of {name} with invalid values, left out"
            table = table.drop_columns(column).add_note(note, 1)
            continue
        if not (values > 0 if get_measure(name).kind == "duration" else ~np.isnan(values)).any():
            if column in required:
                raise InputError(f"{table.path}: the column of '{name}' has no values.")
            table = table.drop_columns(column)
    return table


def build_extra_measures(table: Table, keys: pd.DataFrame) -> pd.DataFrame | None:
    """Return `Corpus.extra_measures` from `table`. `keys` has each row's `reader` and `word`."""
    values = {
        column.removeprefix(MEASURE_PREFIX): parse_measure_column(table, column)
        for column in sorted(list_measure_columns(table.cells))
    }
    if not values:
        return None
    rows = keys[["reader", "word"]].assign(**values)
    return rows.sort_values(["reader", "word"], ignore_index=True)
