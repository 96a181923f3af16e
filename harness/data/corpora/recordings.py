"""A corpus's unvalidated tables, with canonical column names."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from harness.data.corpora.corpus import TIME_COLUMNS
from harness.data.corpora.extra_measures import (
    FIRST_PASS_MEASURES,
    MEASURE_PREFIX,
    list_measure_columns,
)
from harness.data.tables.selection import build_composite_key
from harness.data.tables.table import MISSING_VALUE_MARKERS, Table, read_table
from harness.errors import InputError

MISSING_KEYS = (".", "UNDEFINED", "UNDEFINEDnull")
"""What Data Viewer writes for a trial variable that has no value."""


class Recordings(NamedTuple):
    texts: Table | None
    """`text`, `position`, `word` and maybe `sentence`. Without it, the measures give the words."""
    measures: Table | None
    """The columns of `texts`, with `reader`, and `first_pass`, `total` or prefixed measures."""
    fixations: Table | None = None
    """`reader`, `text`, `position` and `duration`. It may have the `word`, the `trial`, and a
    `fixation` number that gives the time order, and the `screen`.
    """


def read_renamed_columns(
    path: Path, columns: dict[str, str], optional: Collection[str] = (), **options: Any
) -> Table:
    """Read the table at `path`, passing `options` to `read_table`.

    `columns` maps canonical to source names, where `A+B` is a composite key. The canonical columns
    in `optional` and prefixed measures may be absent; any other missing column raises `InputError`.
    """
    optional = [*optional, *list_measure_columns(columns)]
    sources = {name: source.split("+") for name, source in columns.items()}
    required = dict.fromkeys(
        column for name in sources if name not in optional for column in sources[name]
    )
    table = read_table(path, list(required), [columns[name] for name in optional], **options)
    cells = {
        name: build_composite_key(table, names)
        for name, names in sources.items()
        if names[0] in table
    }
    return normalize_keys(replace(table, cells=pd.DataFrame(cells)))


def normalize_keys(table: Table) -> Table:
    """Return `table` with keys and words in Unicode NFC, and keys such as 3.0 rewritten as 3."""
    keys = ("reader", "group", "text", "trial", "sentence", "word")
    for column in filter(table.__contains__, keys):
        codes, raw = pd.factorize(table.cells[column])
        normalized = raw.str.normalize("NFC")
        if column != "word":
            normalized = normalized.str.replace(r"(^|\|)(\d+)[.,]0+(?=$|\|)", r"\1\2", regex=True)
            normalized = normalized.where(~normalized.isin(MISSING_KEYS), "")
        if not normalized.equals(raw):
            table = table.assign(**{column: normalized.take(codes)})
    return table


def mask_skipped_first_pass(table: Table) -> Table:
    """Return `table` with `first_pass` and the measures that need one blank where `skip` is set.

    Most programs report the first visit even after a skip, when it is not a first pass. Raises
    `InputError` if `skip` has no values.
    """
    is_missing = table.cells["skip"].str.lower().isin(MISSING_VALUE_MARKERS)
    if is_missing.any() and is_missing.all():
        raise InputError(f"{table.path}: the column of skips is empty. Export it, or remove it.")
    is_skipped = table.parse_flags("skip")
    columns = ["first_pass", *(MEASURE_PREFIX + name for name in FIRST_PASS_MEASURES)]
    masked = table.assign(
        **{name: table.cells[name].mask(is_skipped, "") for name in columns if name in table}
    )
    count = (is_skipped & (table.parse_numbers("first_pass") > 0)).sum()
    return masked.add_note("first-run times that the skip flag marks, zeroed in first pass", count)


def drop_empty_areas(table: Table) -> Table:
    """Return the word table `table` without the rows that have neither a word nor a time."""
    is_empty = (table.cells["word"] == "").to_numpy(copy=True)
    if not is_empty.any():
        return table
    for column in filter(table.__contains__, TIME_COLUMNS):
        is_empty &= ~(table.parse_numbers(column) > 0)
    if is_empty.all():
        return table
    return table.filter_rows(~is_empty, "rows with no word and no time, dropped")


def index_trials(table: Table, column: str = "text") -> pd.MultiIndex:
    """Return the (reader, `column`) key of each row of `table`."""
    return pd.MultiIndex.from_frame(table.cells[["reader", column]])


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Return the unique `names` in natural sort order: t2 precedes t10."""

    def build_sort_key(name: str) -> tuple[list[int | str], str]:
        chunks = re.split(r"(\d+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(chunks)], name

    return sorted(set(names), key=build_sort_key)
