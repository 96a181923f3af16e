"""Table reader and typed column parsers. Cells stay strings until their column is parsed."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.tables.delimited import read_delimited
from harness.data.tables.header import Cells, ColumnSpec, HeaderNotFoundError
from harness.data.tables.json_lines import is_json, read_json_table
from harness.data.tables.limits import build_size_error, check_size
from harness.data.tables.r_data import is_r_data, read_r_table
from harness.data.tables.typed import read_parquet
from harness.data.tables.workbook import read_workbook
from harness.errors import InputError, format_error_cause


def merge_notes(notes: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """Sum the counts in `notes` by key, omitting zeros."""
    return dict(sum(map(Counter, notes), Counter[str]()))


MISSING_VALUE_MARKERS = ["", ".", "na", "n/a", "#n/a", "nan", "null", "none"]
THOUSANDS_SEPARATORS = {
    r"[-+]?\d{1,3}(,\d{3})+\.\d+": ",",
    r"[-+]?\d{1,3}(\.\d{3})+,\d+": r"\.",
    "[-+]?\\d{1,3}([ \xa0\u202f]\\d{3})+([.,]\\d+)?": "[ \xa0\u202f]",
}
"""Numbers whose thousands separator cannot be a decimal mark, with that separator."""
LINES_PER_FILE = 2**32
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Table:
    """The requested columns of a file. `parse_*` raise InputError at the first invalid row."""

    path: Path
    cells: pd.DataFrame
    """Stripped text, indexed by line number."""
    notes: Mapping[str, int] = field(default_factory=dict)
    """Counts of dropped or modified rows, by reason."""
    header: Sequence[str] = ()
    """All the file's columns, read or not."""
    later_paths: Sequence[Path] = ()
    """Further concatenated files. Each offsets its line numbers by another `LINES_PER_FILE`."""
    numeric_columns: Sequence[str] = ()
    """The columns of `header` whose first rows hold only numbers and missing values."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The source name of each canonical column, if a `Selection` has mapped them."""

    @classmethod
    def concatenate(cls, tables: Sequence["Table"]) -> "Table":
        """Concatenate `tables`, which each come from one file and have the same columns."""
        cells = [
            table.cells.set_axis(table.cells.index + n * LINES_PER_FILE)
            for n, table in enumerate(tables)
        ]
        first, *others = tables
        check_size(first.path, sum(map(len, cells)))
        notes = merge_notes([table.notes for table in tables])
        later_paths = [table.path for table in others]
        return replace(first, cells=pd.concat(cells), notes=notes, later_paths=later_paths)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def filter_rows(self, keep: np.ndarray | pd.Series, note: str = "") -> "Table":
        """Return the rows where `keep` is True, counting the dropped rows under `note`."""
        kept = replace(self, cells=self.cells[np.asarray(keep)])
        return kept.add_note(note, len(self.cells) - len(kept.cells)) if note else kept

    def add_note(self, note: str, count: int | np.integer) -> "Table":
        return replace(self, notes=merge_notes([self.notes, {note: int(count)}]))

    def assign(self, **columns: object) -> "Table":
        return replace(self, cells=self.cells.assign(**columns))

    def drop_columns(self, *columns: str) -> "Table":
        """Return the table without those of `columns` that it has."""
        return replace(self, cells=self.cells.drop(columns=list(columns), errors="ignore"))

    def format_location(self, line: int) -> str:
        """Return "PATH, line N" for the row with index `line`."""
        file, line = divmod(line, LINES_PER_FILE)
        return f"{[self.path, *self.later_paths][file]}, line {line}"

    def raise_on_invalid_rows(
        self, is_invalid: np.ndarray | pd.Series, format_cause: Callable[[pd.Series], str]
    ) -> None:
        """Raise InputError with `format_cause(row)` for the first row where `is_invalid`."""
        rows = np.flatnonzero(is_invalid)
        if len(rows):
            row = self.cells.iloc[rows[0]]
            others = f" ({len(rows):,} rows are like this.)" if len(rows) > 1 else ""
            raise InputError(f"{self.format_location(row.name)}: {format_cause(row)}{others}")

    def parse_names(self, column: str) -> pd.Series:
        """Return `column`, which must have no empty cell."""
        self.raise_on_invalid_rows(
            self.cells[column] == "", lambda row: f"'{column}' is empty. Fill it in."
        )
        return self.cells[column]

    def parse_numbers(self, column: str, *, may_be_thousands: bool = True) -> np.ndarray:
        """Return `column` as floats, NaN where missing. The decimal mark is a point or a comma.

        With `may_be_thousands`, an ambiguous value such as 1,234 among integers is an error.
        """
        codes, texts = pd.factorize(self.cells[column])
        has_groups = texts.str.contains(r"\d\D\d{3}").any()
        for pattern, separator in THOUSANDS_SEPARATORS.items() if has_groups else ():
            is_grouped = texts.str.fullmatch(pattern)
            texts = texts.where(~is_grouped, texts.str.replace(separator, "", regex=True))
        missing = texts.str.lower().isin(MISSING_VALUE_MARKERS)
        values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
        self.raise_on_invalid_rows(
            (~np.isfinite(values) & ~missing)[codes],
            lambda row: f"'{row[column]}' in '{column}' is not a number. Write a plain number.",
        )
        # Among integers, 1,234 and 1.234 may be thousands, unless another cell disambiguates.
        for mark in ",." if may_be_thousands and has_groups else "":
            marked = texts.str.contains(mark, regex=False) & ~missing
            grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
            if (marked == grouped).all() and (np.abs(values[~marked]) > 0).any():
                self.raise_on_invalid_rows(
                    grouped[codes],
                    lambda row: (
                        f"'{row[column]}' in '{column}' may be a decimal or a number over a "
                        "thousand. Save the column without thousands separators."
                    ),
                )
        return values[codes]

    def parse_flags(self, column: str) -> np.ndarray:
        """Return `column` as booleans, from 1 and 0 or true and false. Missing is False."""
        texts = self.cells[column].str.lower().replace({"true": "1", "false": "0"})
        return np.nan_to_num(self.assign(**{column: texts}).parse_numbers(column)) != 0

    def parse_positions(self, column: str, *, optional: bool = False) -> np.ndarray:
        """Return `column` as 1-based integers. With `optional`, a missing value is 0."""
        values = self.parse_numbers(column)
        valid = (values >= 1) & (values < 2**31) & (values == np.floor(values))
        self.raise_on_invalid_rows(
            ~(valid | (optional & np.isnan(values))),
            lambda row: f"'{column}' is '{row[column]}'. Use whole numbers that start at 1.",
        )
        return np.nan_to_num(values).astype(np.int64)

    def parse_durations(self, column: str) -> np.ndarray:
        """Return `column` in milliseconds, with 0 for a word that was not fixated."""
        values = np.nan_to_num(self.parse_numbers(column))
        self.raise_on_invalid_rows(
            values < 0,
            lambda row: f"'{column}' is {row[column]}. Use 0 or nothing for a word not fixated.",
        )
        # Per reader, as one reader's file may use another unit.
        readers = pd.factorize(self.cells["reader"])[0]
        medians = pd.Series(np.where(values > 0, values, np.nan)).groupby(readers).median()
        self.raise_on_invalid_rows(
            (medians < 10).to_numpy()[readers] & (values > 0),
            lambda row: (
                f"'{column}' is {row[column]}, and this reader's median looks like seconds. Give "
                "durations in milliseconds."
            ),
        )
        return values


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    encoding: str = "utf-8",
    *,
    literal_quotes: bool = False,
    implied_header: Sequence[str] = (),
    data_frame: str | None = None,
    sheet: str | None = None,
    has_header: bool = True,
) -> Table:
    """Return the `required` and `optional` columns of a CSV, TSV, Excel, Parquet or R file.

    `encoding` applies to text that is not Unicode. `literal_quotes` is for formats that do
    not quote cells. `implied_header` names the columns of a tab-separated format without a header.
    `sheet` names the sheet of a published workbook. Without `has_header`, columns are numbered.
    `data_frame` names the data frame of an R file that has several.

    Raises InputError if `path` is unreadable, malformed or too large, and its subclass
    HeaderNotFoundError if a required column is missing.
    """
    column_spec = ColumnSpec(required, optional)
    try:
        with path.open("rb") as file:
            signature = file.read(4)
        if is_r_data(path):
            return build_table(path, read_r_table(path, column_spec, encoding, data_frame))
        # Detect the format by content, as Data Viewer gives text files the extension .xls.
        if signature == b"PAR1":
            return build_table(path, read_parquet(path, column_spec))
        if signature in WORKBOOK_SIGNATURES and path.suffix.lower() != ".zip":
            return build_table(path, read_workbook(path, column_spec, sheet, has_header))
        if is_json(path):
            return build_table(path, read_json_table(path, column_spec, encoding))
        cells = read_delimited(
            path,
            column_spec,
            encoding,
            literal_quotes=literal_quotes,
            implied_header=implied_header,
            has_header=has_header,
        )
        return build_table(path, cells)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({format_error_cause(error)}). Check its name."
        ) from None
    except MemoryError:
        raise build_size_error(path) from None


def build_table(path: Path, cells: Cells) -> Table:
    """Strip `cells` and drop blank rows. Raise InputError if no row of `path` remains."""
    frame = pd.DataFrame({name: column.str.strip() for name, column in cells.frame.items()})
    frame = frame[(frame != "").any(axis=1)]
    if len(frame.columns) and frame.empty:
        raise InputError(f"{path} has a header and no rows. Provide the complete file.")
    header = [name.strip() for name in cells.header.names]
    rows = [row for row in cells.first_rows if len(row) == len(header)]
    numeric_columns = [
        name
        for name, *values in zip(header, *rows, strict=True)
        if name and values and all(map(_is_number_or_missing, values))
    ]
    return Table(path, frame, header=header, numeric_columns=numeric_columns)


def _is_number_or_missing(cell: str) -> bool:
    text = cell.strip().lower()
    return text in MISSING_VALUE_MARKERS or bool(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", text))


def has_columns(path: Path, names: Sequence[str], encoding: str = "utf-8") -> bool:
    """Return whether the table at `path` has all the columns `names`."""
    try:
        read_table(path, names, encoding=encoding)
    except HeaderNotFoundError:
        return False
    return True
