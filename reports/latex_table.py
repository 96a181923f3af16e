"""LaTeX tables that fit a column or a page of the ACL template. Lengths are in points.

Text is wrapped here by estimated widths, so that row heights are known and a long table can be
split. LaTeX scales down a table that is still too wide.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from harness.reports.contents import Contents, Entry
from harness.reports.document import Table, TableCell, to_table_cell
from harness.reports.latex import escape_text, render_paragraph, replace_unsupported_characters

COLUMN_WIDTH, PAGE_WIDTH = 219, 455
MAX_HEIGHT = 620
"""For a float with its caption. The rest of the page's 703 allows for errors of the estimates."""
COLUMN_GAP, MIN_WRAP_WIDTH = 8, 45
MIN_COMPRESSION = 0.75
"""A table is wrapped into one column if it keeps this fraction of its natural width."""
FONT_SIZE, SECONDARY_FONT_SIZE, CAPTION_FONT_SIZE = 9, 7, 10
LINE_HEIGHT, CAPTION_LINE_HEIGHT = 11, 12
MAX_CELL_LINES, MAX_TITLE_LINES = 18, 4
"""A title is a cell of a header or a band row."""
MAX_CAPTION_WIDTH = 10_000
"""LaTeX first sets a caption on one line, and fails if that is wider than 16,383."""
_WORD = re.compile(r"(?:\[[^\[\]]{1,24}\]|[=<] (?=\d)|[^ ]| (?==))+")
"""Text between line breaks. An interval, or "K = 200", is not broken."""

Row = list[TableCell]


def render_latex_table(entry: Entry[Table], contents: Contents) -> str:
    """Return the table of `entry` as floats: one, or several if it is taller than a page."""
    table = entry.block
    header = [[replace(cell, fill="header") for cell in _normalize_row(r)] for r in table.header]
    rows = [_normalize_row(row) for row in table.rows]
    widths = _fit_columns(table, [*header, *rows])
    caption_text = _limit_caption(table.full_caption)
    caption_width = _estimate_caption_width(f"{entry.title}: {caption_text}")
    is_wide = _sum_widths(widths) > COLUMN_WIDTH or caption_width > MAX_CAPTION_WIDTH / 3
    caption_lines = 1 + caption_width / (0.9 * (PAGE_WIDTH if is_wide else COLUMN_WIDTH))
    line_limit = int(MAX_HEIGHT - CAPTION_LINE_HEIGHT * caption_lines) // LINE_HEIGHT
    line_limit -= sum(_count_lines(row, widths) for row in header)
    alignments = "l" * table.text_columns + "r" * (table.column_count - table.text_columns)
    environment = "table*" if is_wide else "table"
    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for index, part in enumerate(_split_rows(rows, widths, line_limit)):
        caption = rf"Continuation of Table~\ref{{{entry.label}}}."
        lines += [
            rf"\begin{{{environment}}}[tp]",
            rf"\centering\small\setlength{{\tabcolsep}}{{{COLUMN_GAP // 2}pt}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
            r"\toprule",
            *(_render_row(row, widths, alignments, "b") for row in header),
            r"\midrule",
            *(_render_row(row, widths, alignments, "t") for row in part),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{caption if index else render_paragraph(caption_text, contents)}}}",
            *([] if index else [rf"\label{{{entry.label}}}"]),
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _limit_caption(text: str) -> str:
    while _estimate_caption_width(text) > MAX_CAPTION_WIDTH:
        text = text[: len(text) * 9 // 10] + "…"
    return text


def _estimate_caption_width(text: str) -> float:
    return CAPTION_FONT_SIZE * _estimate_width(replace_unsupported_characters(text))


def _normalize_row(row: Sequence[TableCell | str]) -> Row:
    return [
        replace(cell, lines=tuple(map(replace_unsupported_characters, cell.lines)))
        for cell in map(to_table_cell, row)
    ]


def _fit_columns(table: Table, rows: list[Row]) -> list[float]:
    """Return column widths: the natural ones, with the widest text wrapped until the table fits."""
    natural, minimum = [0.0] * table.column_count, [0.0] * table.column_count
    for row in rows:
        for column, cell in _enumerate_cells(row):
            for line, size in _list_sized_lines(cell) if cell.span == 1 else ():
                width = size * _estimate_width(line)
                word_width = size * max(map(_estimate_width, _WORD.findall(line)), default=0)
                has_words = column < table.text_columns or re.search("[a-z]{3}", line)
                wrapped_width = min(width, max(MIN_WRAP_WIDTH, min(word_width, 2 * MIN_WRAP_WIDTH)))
                if cell.fill == "header":  # wrapped to the width of its column's values
                    width = wrapped_width
                natural[column] = max(natural[column], width)
                minimum[column] = max(minimum[column], wrapped_width if has_words else width)
    widths, limit = natural, max(natural)
    is_narrow = _sum_widths(minimum) <= COLUMN_WIDTH >= _sum_widths(natural) * MIN_COMPRESSION
    while _sum_widths(widths) > (COLUMN_WIDTH if is_narrow else PAGE_WIDTH) and limit > 0:
        limit -= 1
        widths = [max(low, min(high, limit)) for low, high in zip(minimum, natural, strict=True)]
    return widths


def _sum_widths(widths: Sequence[float]) -> float:
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def _estimate_width(text: str) -> float:
    """Return the approximate width of `text` in Times, as a multiple of the font size."""
    total = 0.0
    for char in text:
        if char in " .,:;'()[]-/!fijlrtI":
            total += 0.3
        elif char in "mwMW%@+=<>≈\N{MINUS SIGN}":
            total += 0.8
        else:
            total += 0.7 if char.isupper() else 0.5
    return total


def _enumerate_cells(row: Row) -> Iterator[tuple[int, TableCell]]:
    """Yield each cell of `row` with the index of its first column."""
    column = 0
    for cell in row:
        yield column, cell
        column += cell.span


def _list_sized_lines(cell: TableCell) -> list[tuple[str, int]]:
    return [(line, SECONDARY_FONT_SIZE if i else FONT_SIZE) for i, line in enumerate(cell.lines)]


@lru_cache(maxsize=4096)
def _wrap_text(text: str, width: float) -> Sequence[str]:
    """Return `text` as lines of at most `width` font sizes. A longer word is split."""
    width += 1e-6  # rounding must not wrap the text that determined the width
    lines = [""]
    for word in _WORD.findall(text):
        if _estimate_width(joined := f"{lines[-1]} {word}".lstrip()) <= width:
            lines[-1] = joined
            continue
        lines.append("")
        for char in word:
            if _estimate_width(lines[-1] + char) > width:
                lines.append("")
            lines[-1] += char
    return [line for line in lines if line]


def _wrap_cell(cell: TableCell, column: int, widths: Sequence[float]) -> list[tuple[str, int]]:
    """Return the lines of `cell` with their font sizes.

    Text that would have too many lines is set wider than its columns, and as a last resort cut.
    """
    max_lines = MAX_TITLE_LINES if cell.fill in ("band", "header") else MAX_CELL_LINES
    text_width = FONT_SIZE * sum(map(_estimate_width, cell.lines))
    required_width = min(PAGE_WIDTH, 1.5 * text_width / max_lines)
    width = max(required_width, _sum_widths(widths[column : column + cell.span]))
    lines = [
        (part, size)
        for line, size in _list_sized_lines(cell)
        for part in _wrap_text(line, width / size)
    ]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [("…", FONT_SIZE)]
    return lines


def _count_lines(row: Row, widths: Sequence[float]) -> int:
    return max(1, *(len(_wrap_cell(cell, i, widths)) for i, cell in _enumerate_cells(row)))


def _split_rows(rows: list[Row], widths: Sequence[float], line_limit: int) -> list[list[Row]]:
    """Split `rows` into parts of up to `line_limit` lines, each starting with its band row."""
    parts: list[list[Row]] = [[]]
    band: list[Row] = []
    pending: list[Row] = []  # band rows, which stay with the row that follows them
    line_count = 0
    for row in rows:
        if row[0].fill == "band":
            band = [row]
            pending.append(row)
            continue
        added_count = sum(_count_lines(added, widths) for added in [*pending, row])
        if parts[-1] and line_count + added_count > line_limit:
            parts.append([] if pending else band.copy())
            line_count = sum(_count_lines(repeated, widths) for repeated in parts[-1])
        parts[-1] += [*pending, row]
        line_count, pending = line_count + added_count, []
    parts[-1] += pending
    return parts


def _render_row(row: Row, widths: Sequence[float], alignments: str, position: str) -> str:
    """`position` is `t` or `b`: the line by which cells with several lines are aligned."""
    rendered = []
    for column, cell in _enumerate_cells(row):
        is_band = cell.fill == "band"
        alignment = alignments[column] if cell.span == 1 else "l" if is_band else "c"
        lines = []
        for line, size in _wrap_cell(cell, column, widths):
            font = r"\itshape " if is_band else "" if size == FONT_SIZE else r"\scriptsize "
            lines.append(font + escape_text(line))
        text = r" \\ ".join(lines)
        if len(lines) > 1:
            text = rf"\begin{{tabular}}[{position}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"
        if cell.span > 1:
            text = rf"\multicolumn{{{cell.span}}}{{{'@{}l@{}' if is_band else 'c'}}}{{{text}}}"
        rendered.append(text)
    return " & ".join(rendered) + r" \\"
