"""PDF rendering with Typst. Text is passed as JSON, so it is never parsed as markup."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typst

from harness.reports.bibliography import CITATIONS, render_bibliography
from harness.reports.contents import Contents
from harness.reports.document import (
    Block,
    Figure,
    Heading,
    Table,
    TableCell,
    split_placeholders,
    to_table_cell,
)
from harness.reports.glyphs import FONT_DIRECTORY, escape_missing_glyphs

TEMPLATE = Path(__file__).with_name("report.typ")


def render_pdf(contents: Contents, footer: str) -> bytes:
    """Return the PDF of `contents`, with `footer` on each page."""
    titles = {id(entry.block): entry.title for entry in contents.tables}
    titles |= {id(entry.block): entry.title for entry in contents.figures}
    content = {
        "footer": escape_missing_glyphs(footer),
        "blocks": [
            _serialize_block(block, contents) | {"title": titles.get(id(block), "")}
            for block in contents.blocks
        ],
        "bibliography": render_bibliography(contents.blocks),
    }
    template: Any = TEMPLATE.read_bytes()
    return typst.compile(
        template,
        sys_inputs={"content": json.dumps(content)},
        font_paths=[str(FONT_DIRECTORY)],
        ignore_system_fonts=True,
    )


def _serialize_block(block: Block, contents: Contents) -> dict[str, Any]:
    if isinstance(block, Heading):
        return {"kind": "heading", "text": escape_missing_glyphs(block.text), "level": block.level}
    if isinstance(block, Figure):
        caption = _serialize_text(block.caption, contents)
        return {"kind": "figure", "caption": caption, "svg": block.svg}
    if isinstance(block, Table):
        return {
            "kind": "table",
            "caption": _serialize_text(block.full_caption, contents),
            "columns": block.column_count,
            "text-columns": block.text_columns,
            "header": [_serialize_row(row) for row in block.header],
            "rows": [_serialize_row(row) for row in block.rows],
        }
    if block.style == "code":
        return {"kind": "code", "lines": list(map(escape_missing_glyphs, block.paragraphs))}
    paragraphs = [_serialize_text(text, contents, has_citations=True) for text in block.paragraphs]
    return {"kind": block.style, "paragraphs": paragraphs}


def _serialize_text(text: str, contents: Contents, *, has_citations: bool = False) -> list[Any]:
    """Return the parts of `text`: strings, and a pair of a form and a key for each citation."""
    parts: list[Any] = []
    for part in split_placeholders(text):
        if entry := contents.by_placeholder.get(part):
            parts.append(entry.title)
        elif has_citations and part in CITATIONS:
            parts.append(CITATIONS[part])
        else:
            parts.append(escape_missing_glyphs(part))
    return parts


def _serialize_row(row: Sequence[TableCell | str]) -> list[dict[str, Any]]:
    return [
        vars(cell) | {"lines": [escape_missing_glyphs(line) for line in cell.lines]}
        for cell in map(to_table_cell, row)
    ]
