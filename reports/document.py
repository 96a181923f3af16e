"""The document model: blocks that are rendered to the PDF, LaTeX tables and figure files."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib import figure as mpl_figure

_REFERENCE_START, _REFERENCE_END = "\ufdd0", "\ufdd1"  # Unicode noncharacters
_REFERENCE_PATTERN = re.compile(f"({_REFERENCE_START}.*?{_REFERENCE_END})", re.DOTALL)

ProseStyle = Literal[
    "plain", "answer", "bullets", "caution", "note", "code", "title", "contents", "bibliography"
]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1


@dataclass(frozen=True)
class Prose:
    paragraphs: Sequence[str]
    style: ProseStyle = "plain"


@dataclass(frozen=True)
class TableCell:
    lines: Sequence[str]
    """The first is the value, and the rest use a smaller font."""
    fill: str = ""
    """A verdict, or `band`."""
    span: int = 1


@dataclass(frozen=True)
class Table:
    name: str
    """The source of its LaTeX file name and label, and its key in `refer_to_table`.

    It is unique in a report, and depends neither on display names nor on the other tables. A table
    with no name has no number and no file.
    """
    caption: str
    """What the table shows, in words that need no surrounding text."""
    header: Sequence[Sequence[TableCell | str]]
    rows: Sequence[Sequence[TableCell | str]]
    text_columns: int = 1
    """The number of leading columns that are left-aligned and fill the remaining width."""
    legend: Sequence[str] = ()
    """A sentence for each mark and abbreviation in the table. They follow the caption."""

    @property
    def column_count(self) -> int:
        return sum(to_table_cell(cell).span for cell in [*self.header, *self.rows][0])

    @property
    def full_caption(self) -> str:
        return " ".join(filter(None, [self.caption, *self.legend]))


@dataclass(frozen=True)
class Figure:
    name: str
    """As `Table.name`, and its key in `refer_to_figure`."""
    caption: str
    svg: str
    pdf: bytes

    @classmethod
    def from_matplotlib(cls, name: str, caption: str, figure: mpl_figure.Figure) -> "Figure":
        """Render `figure` to SVG and PDF, without timestamps so that output is reproducible."""
        svg, pdf = io.StringIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.set_layout_engine("none")  # reuse the layout, which dominates the rendering time
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return cls(name, caption, svg.getvalue(), pdf.getvalue())


Block = Heading | Prose | Table | Figure


def refer_to_table(name: str) -> str:
    """Return a placeholder that is rendered as "Table N", for the table `name` of this report."""
    return f"{_REFERENCE_START}table:{name}{_REFERENCE_END}"


def refer_to_figure(name: str) -> str:
    """Return a placeholder that is rendered as "Figure N", for the figure `name` of this report."""
    return f"{_REFERENCE_START}figure:{name}{_REFERENCE_END}"


def cite_source(key: str, form: Literal["citep", "citet"] = "citep") -> str:
    """Return a placeholder for the bibliography entry `key`: "(A, 2020)", or "A (2020)"."""
    return f"{_REFERENCE_START}{form}:{key}{_REFERENCE_END}"


def split_placeholders(text: str) -> list[str]:
    """Split `text` into its placeholders and the text around them."""
    return _REFERENCE_PATTERN.split(text)


def to_table_cell(cell: TableCell | str) -> TableCell:
    return TableCell([cell]) if isinstance(cell, str) else cell


def build_prose(*paragraphs: str) -> Prose:
    return Prose(paragraphs)
