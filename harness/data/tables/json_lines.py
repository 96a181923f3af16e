"""Reader of JSON Lines files, and of JSON arrays of objects, as tables."""

import codecs
import json
import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from harness.data.tables.header import Cells, ColumnSpec, Header, normalize_column_name
from harness.data.tables.text_stream import get_format_suffix, open_streams, read_blocks
from harness.data.tables.typed import format_cell
from harness.errors import InputError


def is_json(path: Path) -> bool:
    """Return whether `path` has a suffix of JSON or JSON Lines, or starts like JSON Lines."""
    if get_format_suffix(path) in (".jsonl", ".ndjson", ".jsonlines", ".json"):
        return True
    with open_streams(path) as (_, data):
        return data.read(5).removeprefix(codecs.BOM_UTF8).startswith(b'{"')


def read_records(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object of `path` with its line number, or in an array, its 1-based index.

    Raises InputError if the file is not JSON, or a record is not an object.
    """
    numbered = enumerate(chain.from_iterable(read_blocks(path, encoding)), start=1)
    for line_number, line in numbered:
        if not line.strip():
            continue
        is_array = line.lstrip().startswith("[")
        try:
            # A file that was concatenated from others may have a byte-order mark on any line.
            text = "\n".join([line, *(rest for _, rest in numbered)]) if is_array else line
            value = json.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line_number + getattr(error, 'lineno', 1) - 1}: invalid JSON "
                f"({getattr(error, 'msg', error)}). Write one object on each line, or one array "
                "of objects."
            ) from None
        for number, record in enumerate(value if is_array else [value], start=line_number):
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {number}: expected a JSON object with named keys.")
            yield number, record


def read_json_table(path: Path, column_spec: ColumnSpec, encoding: str) -> Cells:
    """Return the `column_spec` keys of the objects in `path`, or raise InputError.

    A nested key is named `outer.inner`. A missing key or a null is an empty cell.
    """
    requested = set(map(normalize_column_name, [*column_spec.required, *column_spec.optional]))
    keys: dict[str, None] = {}
    columns: dict[str, list[str]] = {}
    line_numbers: list[int] = []
    for line_number, record in read_records(path, encoding):
        values = dict(_flatten_record(record))
        for key in values:
            if key not in keys:
                keys[key] = None
                if normalize_column_name(key) in requested:
                    columns[key] = [""] * len(line_numbers)
        for key, cells in columns.items():
            cells.append(_format_value(path, line_number, values.get(key)))
        line_numbers.append(line_number)
    header = column_spec.find_header(path, [Header(1, list(keys))])
    indices = column_spec.find_column_indices(path, header)
    cells_by_name = {name: columns[header.names[index]] for name, index in indices.items()}
    return Cells(header, pd.DataFrame(cells_by_name, line_numbers, dtype="str"))


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _format_value(path: Path, line_number: int, value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = format_cell(value)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path}, line {line_number}: {text[error.start]!a} is half of a surrogate pair, not "
            "a character. Remove it."
        ) from None
    return text
