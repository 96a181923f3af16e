"""Block-wise CSV and TSV parser that keeps only the requested columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from harness.data.tables.header import (
    MAX_HEADER_LINE,
    Cells,
    ColumnSpec,
    Header,
    build_numbered_header,
)
from harness.data.tables.limits import MAX_LINE_LENGTH
from harness.data.tables.text_stream import read_blocks
from harness.errors import InputError

SEPARATORS = "\t;,|"
"""In order of preference, as a column name contains a comma more often than a tab."""
_QUOTED_CELL = re.compile(rf'(?<![^\n{SEPARATORS}])"(?:[^"]|"")*+"(?![^\n{SEPARATORS}])')


class _QuoteMode(Enum):
    """Interpretations of a double quote, as many programs do not escape those in words."""

    SINGLE_LINE = auto()
    LITERAL = auto()
    MULTILINE = auto()
    """Tried after LITERAL, or `"Stop` and `now"` would merge the rows between them."""
    MIXED = auto()


class _ParseError(Exception):
    """The file is invalid in the attempted quote mode."""

    def __init__(self, line: int, cell_count: int | None = None) -> None:
        self.line, self.cell_count = line, cell_count


def read_delimited(
    path: Path,
    column_spec: ColumnSpec,
    encoding: str,
    *,
    literal_quotes: bool,
    implied_header: Sequence[str],
    has_header: bool,
) -> Cells:
    """Return the columns of `path` in `column_spec`. See `read_table` for options and errors."""
    header, separator, quote_modes = Header(0, implied_header), "\t", list(_QuoteMode)
    first_lines = next(read_blocks(path, encoding), [])[:MAX_HEADER_LINE]
    if not has_header:
        separator, column_count = _sniff_separator(first_lines)
        header = column_spec.find_header(path, [build_numbered_header(column_count)])
    elif not implied_header:
        candidates = dict(_sniff_headers(first_lines))
        header = column_spec.find_header(path, candidates)
        separator = candidates.get(header, ",")
        if not literal_quotes and header.names and '"' in first_lines[header.line - 1]:
            quote_modes.remove(_QuoteMode.LITERAL)
        header = _add_unnamed_column(header, first_lines[header.line :], separator)
    first_rows: list[list[str]] = []
    with suppress(csv.Error):
        first_rows = list(csv.reader(first_lines[header.line :], delimiter=separator))
    column_indices = column_spec.find_column_indices(path, header)
    parser = _Parser(path, encoding, header, separator, column_indices)
    errors = []
    for quote_mode in quote_modes[:2] if literal_quotes else quote_modes:
        try:
            return parser.parse_cells(quote_mode)._replace(first_rows=first_rows)
        except _ParseError as error:
            errors.append(error)
    # The quote mode that parsed the most lines is the likeliest.
    last_error = max(errors, key=lambda error: (error.line, error.cell_count is not None))
    cause = "a quote is not closed"
    if last_error.cell_count is not None:
        reference = "the header has" if has_header else "most rows have"
        cause = f"{last_error.cell_count} cells, where {reference} {len(header.names)}"
    raise InputError(
        f"{path}, line {last_error.line}: {cause}. Enclose any cell that contains the separator "
        "in double quotes, and escape a quote inside it by doubling it."
    )


def _sniff_headers(lines: list[str]) -> Iterator[tuple[Header, str]]:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    for line_number, line in enumerate(lines, start=1):
        with suppress(csv.Error):
            separator = sniffer.sniff(line[:10_000], SEPARATORS).delimiter
            names = next(csv.reader([line], delimiter=separator))
            yield Header(line_number, tuple(names)), separator


def _sniff_separator(lines: list[str]) -> tuple[str, int]:
    """Return the preferred separator that gives most of `lines` one cell count, and that count."""
    row_counts = Counter[tuple[str, int]]()
    # A character inside a quoted cell is no separator, whichever separator encloses the cell.
    masked_lines = _QUOTED_CELL.sub('""', "\n".join(lines)).split("\n")
    for separator in SEPARATORS:
        # Tab-separated files often have unescaped quotes.
        sample, quotes = (lines, None) if separator == "\t" else (masked_lines, '"')
        with suppress(csv.Error):
            rows = csv.reader(sample, delimiter=separator, quotechar=quotes)
            row_counts.update((separator, len(row)) for row in rows if len(row) > 1)
    # A few malformed rows must not make the commas of the text win over the true separator.
    min_row_count = 0.9 * max(row_counts.values(), default=0)
    return next((key for key, count in row_counts.items() if count >= min_row_count), ("\t", 1))


def _add_unnamed_column(header: Header, lines: list[str], separator: str) -> Header:
    """Extend `header` for R's unnamed row-number column, or for a trailing separator."""
    with suppress(csv.Error):
        rows = [row for row in csv.reader(lines, delimiter=separator) if row]
        if len(rows) > 1 and all(len(row) == len(header.names) + 1 for row in rows):
            if not any(row[-1].strip() for row in rows):
                return Header(header.line, (*header.names, ""))
            if len({row[0] for row in rows if row[0].isdigit()}) == len(rows):
                return Header(header.line, ("", *header.names))
    return header


class _Parser:
    def __init__(
        self,
        path: Path,
        encoding: str,
        header: Header,
        separator: str,
        column_indices: dict[str, int],
    ) -> None:
        self._path, self._encoding = path, encoding
        self._header, self._separator = header, separator
        self._keys = {name: str(index) for name, index in column_indices.items()}
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        self._row_pattern = f"^{cell}(?:{re.escape(separator)}{cell})*$".replace("\\\t", "\t")

    def parse_cells(self, quote_mode: _QuoteMode) -> Cells:
        parts, line_numbers = [], []
        for lines, rows in self._read_rows(quote_mode) if self._keys else ():
            parts.append(self._parse_rows(lines, rows, quote_mode))
            line_numbers.append(np.array(lines))
        columns = {
            name: pa.chunked_array([c for part in parts for c in part[key].chunks], pa.string())
            for name, key in self._keys.items()
        }
        frame = pa.table(columns).to_pandas()
        index = np.concatenate(line_numbers) if line_numbers else np.empty(0, int)
        return Cells(self._header, frame.set_axis(index))

    def _read_rows(self, quote_mode: _QuoteMode) -> Iterator[tuple[list[int], list[str]]]:
        """Yield the line numbers and the non-blank rows below the header, in blocks."""
        numbered = self._enumerate_lines()
        if quote_mode is _QuoteMode.MULTILINE:
            numbered = _join_multiline_rows(numbered)
        padding = f" \t{self._separator}"
        for block in numbered:
            line_numbers, rows = [], []
            for line_number, row in block:  # a list of pairs would add garbage collection time
                if line_number > self._header.line and row.strip(padding):
                    line_numbers.append(line_number)
                    rows.append(row)
            if rows:
                yield line_numbers, rows

    def _enumerate_lines(self) -> Iterator[Iterator[tuple[int, str]]]:
        line_count = 0
        for lines in read_blocks(self._path, self._encoding):
            yield enumerate(lines, start=line_count + 1)
            line_count += len(lines)

    def _parse_rows(self, lines: list[int], rows: list[str], quote_mode: _QuoteMode) -> pa.Table:
        body = ("\n".join(rows) + "\n").encode()
        if quote_mode not in (_QuoteMode.LITERAL, _QuoteMode.MIXED) and b'"' in body:
            is_valid = compute.match_substring_regex(pa.array(rows), self._row_pattern)
            if (first := compute.index(is_valid, False).as_py()) >= 0:
                raise _ParseError(lines[first])

        invalid_rows: list[arrow_csv.InvalidRow] = []

        def record_invalid_row(row: arrow_csv.InvalidRow) -> str:
            invalid_rows.append(row)
            return "error"

        names, keys = list(map(str, range(len(self._header.names)))), set(self._keys.values())
        try:
            table = arrow_csv.read_csv(
                io.BytesIO(body),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body)),
                arrow_csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char=False if quote_mode is _QuoteMode.LITERAL else '"',
                    newlines_in_values=True,
                    invalid_row_handler=record_invalid_row,
                ),
                arrow_csv.ConvertOptions(
                    include_columns=list(keys), column_types=dict.fromkeys(keys, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            table = None
        if table is not None and len(table) == len(rows):
            return table
        if invalid_rows and invalid_rows[0].text in rows[index := invalid_rows[0].number - 1]:
            raise _ParseError(lines[index], invalid_rows[0].actual_columns)
        unbalanced = (line for line, row in zip(lines, rows, strict=True) if row.count('"') % 2)
        raise _ParseError(next(unbalanced, lines[0]))


def _join_multiline_rows(
    blocks: Iterator[Iterator[tuple[int, str]]],
) -> Iterator[Iterator[tuple[int, str]]]:
    """Join each line that has an unclosed quote with the following lines."""
    start, row, is_open = 0, "", False
    for block in blocks:
        complete_rows = []
        for line_number, line in block:
            start, row = (start, f"{row}\n{line}") if is_open else (line_number, line)
            is_open ^= line.count('"') % 2 == 1
            if not is_open:
                complete_rows.append((start, row))
            elif len(row) > MAX_LINE_LENGTH // 16:
                raise _ParseError(start)
        yield iter(complete_rows)
    if is_open:
        raise _ParseError(start)
