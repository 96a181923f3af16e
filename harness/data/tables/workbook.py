"""Reader of Excel and OpenDocument workbooks."""

import datetime
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from harness.data.tables.header import (
    MAX_HEADER_LINE,
    Cells,
    ColumnSpec,
    Header,
    HeaderNotFoundError,
    build_numbered_header,
)
from harness.data.tables.typed import format_cell
from harness.errors import InputError, format_error_cause

MAX_UNPACKED_BYTES = 4 * 2**30
_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta)


def read_workbook(
    path: Path, column_spec: ColumnSpec, sheet: str | None, has_header: bool
) -> Cells:
    """Return the `column_spec` columns from the one sheet of `path` that has them.

    `sheet` names the sheet of a published workbook. Without `has_header`, the columns are numbered.
    Raises InputError if the workbook is corrupt or too large, or unless one sheet matches.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_UNPACKED_BYTES // 2**30} GB, which is the limit for "
                "a workbook. Save it as CSV."
            )
    sheets: dict[str, Cells] = {}
    header_errors: list[HeaderNotFoundError] = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in [sheet] if sheet and sheet in book.sheet_names else book.sheet_names:
                content = book.get_sheet_by_name(name, load_merged_cells=False)
                try:
                    if content.start is not None:
                        sheets[name] = _read_sheet(
                            path, content.iter_rows(), column_spec, bool(sheet), has_header
                        )
                except HeaderNotFoundError as error:
                    header_errors.append(error)
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{path} cannot be read ({format_error_cause(error)}). Save it again."
        ) from None
    if not sheets:
        raise next(iter(header_errors), HeaderNotFoundError(f"{path} is empty. Copy it again."))
    max_column_count = max(len(cells.frame.columns) for cells in sheets.values())
    best = [name for name, cells in sheets.items() if len(cells.frame.columns) == max_column_count]
    if len(best) > 1:
        raise InputError(
            f"{path}: the sheets '{best[0]}' and '{best[1]}' both have these columns. Save each "
            "sheet to be read as a separate file."
        )
    return sheets[best[0]]


def _read_sheet(
    path: Path,
    rows: Iterator[list[Any]],
    column_spec: ColumnSpec,
    is_published: bool,
    has_header: bool,
) -> Cells:
    first_rows = list(islice(rows, MAX_HEADER_LINE))
    candidates = (
        Header(n, list(map(format_cell, row))) for n, row in enumerate(first_rows, start=1)
    )
    header = column_spec.find_header(
        path, candidates if has_header else [build_numbered_header(len(first_rows[0]))]
    )
    indices = column_spec.find_column_indices(path, header)

    @lru_cache(maxsize=None, typed=True)  # typed, or TRUE would be 1
    def convert_cell(value: Any) -> str:
        if isinstance(value, _TEMPORAL_TYPES) and not is_published:
            raise InputError(
                f"{path}, line {header.line + len(converted_rows) + 1}: the spreadsheet "
                f"converted a cell to the date or time {value}. Format that column as text, and "
                "enter it again."
            )
        return format_cell(value)

    converted_rows: list[list[str]] = []
    for row in chain(first_rows[header.line :], rows) if indices else ():
        converted_rows.append([convert_cell(row[index]) for index in indices.values()])
    lines = pd.RangeIndex(header.line + 1, header.line + 1 + len(converted_rows))
    frame = pd.DataFrame(converted_rows, lines, list(indices), dtype="str")
    return Cells(header, frame, [list(map(format_cell, row)) for row in first_rows[header.line :]])
