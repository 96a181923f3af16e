"""Conversion of data frames and Parquet files to the strings that a CSV file would contain."""

import datetime
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from harness.data.tables.header import MAX_HEADER_LINE, Cells, ColumnSpec, Header
from harness.data.tables.limits import check_size
from harness.errors import InputError, format_error_cause


def format_cell(value: Any) -> str:
    """Return `value` as a spreadsheet would export it, such as TRUE, 2 or an ISO date.

    A list or a dictionary is written as JSON.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def convert_frame_to_cells(path: Path, frame: pd.DataFrame, column_spec: ColumnSpec) -> Cells:
    """Return the `column_spec` columns of `frame` as strings. Errors name `path`."""
    header = column_spec.find_header(path, [Header(0, list(map(str, frame.columns)))])
    columns = {}
    for name, index in column_spec.find_column_indices(path, header).items():
        codes, values = pd.factorize(frame.iloc[:, index])
        columns[name] = pd.array([*map(format_cell, values.to_numpy()), ""], "str").take(codes)
    return Cells(
        header, pd.DataFrame(columns, pd.RangeIndex(1, len(frame) + 1)), _format_first_rows(frame)
    )


def _format_first_rows(frame: pd.DataFrame) -> list[list[str]]:
    head = frame.head(MAX_HEADER_LINE).astype(object)
    return [list(map(format_cell, row)) for row in head.where(head.notna(), "").to_numpy()]


def read_parquet(path: Path, column_spec: ColumnSpec) -> Cells:
    """Return the `column_spec` columns of `path` as strings, or raise InputError."""
    try:
        file = parquet.ParquetFile(path)
        check_size(path, file.metadata.num_rows)
        header = column_spec.find_header(path, [Header(0, file.schema_arrow.names)])
        names = {
            header.names[index] for index in column_spec.find_column_indices(path, header).values()
        }
        columns = file.read(list(names))
        for index, field in enumerate(columns.schema):
            if pa.types.is_nested(field.type):
                values = (value for batch in columns[index].chunks for value in batch.to_pylist())
                texts = [None if value is None else format_cell(value) for value in values]
                columns = columns.set_column(index, field.name, pa.array(texts, pa.large_string()))
        frame = columns.to_pandas(ignore_metadata=True)
        cells = convert_frame_to_cells(path, frame, column_spec).frame
        heads = (batch.to_pydict() for batch in file.iter_batches(MAX_HEADER_LINE))
        return Cells(header, cells, _format_first_rows(pd.DataFrame(next(heads, {}))))
    except (pa.ArrowException, OSError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read as a table of plain values "
            f"({format_error_cause(error)}). Save it again."
        ) from None
