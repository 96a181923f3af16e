"""Selection of the columns and rows of a results file or frame, such as a tracker's export."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from harness.data.scores.options import COLUMNS, InputOptions
from harness.data.tables.header import ColumnSpec, Header, normalize_column_name
from harness.data.tables.selection import Selection, build_missing_column_error
from harness.data.tables.table import Table, read_table
from harness.data.tables.text_stream import suggest_encoding_option
from harness.errors import InputError

TRACKER_ALIASES = {
    **{
        name: (name, f"params.{name}", f"metrics.{name}", f"config.{name}")
        for name in ("system", "seed", "task", "draw")
    },
    "score": ("score", "metrics.score"),
}
"""`mlflow.search_runs` and flattened W&B runs put a prefix before each name.

A tracker's row is a run, so a parameter such as `position` or `label` describes no example.
"""
STATUS_COLUMNS = ("status", "state")
UNFINISHED = ("failed", "killed", "crashed", "running", "scheduled", "pending", "preempted")


@dataclass(frozen=True)
class SourceTable:
    table: Table
    """The selected rows, under canonical column names."""
    selection: Selection
    read_other_columns: Callable[[Sequence[str]], Mapping[str, pd.Series]]
    """Returns those of the given source columns that can be checked, aligned with `table`."""


def read_source_table(source: Path | pd.DataFrame, options: InputOptions) -> SourceTable:
    """Read the columns and rows of `source` that `options` select, without unfinished runs.

    Raises InputError if the file is unreadable, or an option matches nothing.
    """
    selection = options.selection
    read: Callable[..., Table] = read_table
    path = source if isinstance(source, Path) else Path("the frame")
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The frame needs rows, and the columns 'system' and 'seed'.")
        read = partial(convert_frame, source.set_axis(range(1, len(source) + 1)))
    known = {
        name: [alias for alias in TRACKER_ALIASES.get(name, ()) if not options.is_unchecked(alias)]
        for name in (*COLUMNS, *STATUS_COLUMNS)
    }
    with suggest_encoding_option():
        table = select_rows(selection.read_columns(path, known, read=read), selection)
    for name in selection.columns:
        selection.require_columns(table, [name])
    selection.check_options_matched()
    if "example" not in table and options.is_unchecked("position"):
        table = table.drop_columns("position")  # W&B's export has parameters with no prefix
    table = _drop_unfinished_runs(table, options)
    if len(table.cells.columns) and table.cells.empty:
        raise InputError(f"{path}: no finished run matches --where. Relax its conditions.")
    table = replace(table, cells=table.cells[[name for name in COLUMNS if name in table]])
    if len(table.cells.columns):
        table = table.filter_rows((table.cells != "").any(axis=1))

    def read_other_columns(names: Sequence[str]) -> dict[str, pd.Series]:
        counts, nested = Counter(map(normalize_column_name, table.header)), _list_nested(path)
        names = [n for n in names if counts[normalize_column_name(n)] == 1 and n not in nested]
        if not names:
            return {}
        # The required columns make the reader choose the same header line again.
        required = selection.list_source_columns(["system"], table.header)
        cells = read(path, required, names, encoding=selection.encoding).cells
        return {name: cells[name].reindex(table.cells.index, fill_value="") for name in names}

    return SourceTable(table, selection, read_other_columns)


def convert_frame(
    frame: pd.DataFrame, path: Path, required: Sequence[str], optional: Sequence[str], **_: Any
) -> Table:
    """Return the `required` and `optional` columns of `frame`, as `read_table` does of a file."""
    header = Header(1, [str(name).strip() for name in frame.columns])
    cells = {
        name: frame.iloc[:, index].astype("str").fillna("").str.strip()
        for name, index in ColumnSpec(required, optional).find_column_indices(path, header).items()
    }
    return Table(path, pd.DataFrame(cells, frame.index), header=header.names)


def select_rows(table: Table, selection: Selection) -> Table:
    """Return the rows of `table` that match `--where`. Raise InputError if a column is missing."""
    table, unapplied = selection.filter_rows(table)
    if unapplied:
        raise build_missing_column_error(unapplied[0], table)
    return table


def _drop_unfinished_runs(table: Table, options: InputOptions) -> Table:
    """A tracker exports the last value that an unfinished run logged, which is not its result."""
    filtered = [normalize_column_name(c.column) for c in options.selection.conditions]
    for name in STATUS_COLUMNS if "example" not in table else ():
        if name in table and name not in filtered and not options.is_unchecked(name):
            statuses = table.cells[name].str.lower()
            if (statuses == "finished").any() or statuses.isin(UNFINISHED).all():
                for status in UNFINISHED:
                    is_kept = statuses[table.cells.index] != status
                    table = table.filter_rows(is_kept, f"rows dropped because {name} is {status}")
    return table


def _list_nested(path: Path) -> list[str]:
    """Return the columns of lists, such as logits, if `path` is a Parquet file."""
    with suppress(pa.ArrowException, OSError):
        return [field.name for field in parquet.read_schema(path) if pa.types.is_nested(field.type)]
    return []
