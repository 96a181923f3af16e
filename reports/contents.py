"""The numbers, file names and labels of a report's tables and figures."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.hashing import compute_checksum
from harness.reports.document import Block, Figure, Table, refer_to_figure, refer_to_table

MAX_STEM_LENGTH = 70


@dataclass(frozen=True)
class Entry[B]:
    """A numbered table or figure."""

    block: B
    title: str
    """Such as "Table 3"."""
    stem: str
    """Its file name without the extension, which does not depend on its number."""
    label: str
    """Its LaTeX label. It has the study's name, so that a paper can show several studies."""


class Contents:
    """The `blocks` of the study `name`, with an entry for each figure and each named table."""

    def __init__(self, blocks: Sequence[Block], name: str) -> None:
        self.blocks = blocks
        tables = [block for block in blocks if isinstance(block, Table) and block.name]
        figures = [block for block in blocks if isinstance(block, Figure)]
        self.tables = list(_number_blocks(tables, "Table", f"tab:{build_slug(name)}"))
        self.figures = list(_number_blocks(figures, "Figure", f"fig:{build_slug(name)}"))
        self.by_placeholder: dict[str, Entry[Table] | Entry[Figure]] = {
            **{refer_to_table(entry.block.name): entry for entry in reversed(self.tables)},
            **{refer_to_figure(entry.block.name): entry for entry in reversed(self.figures)},
        }


def build_slug(name: str) -> str:
    """Return `name` in lowercase ASCII with hyphens, plus a checksum if that drops letters."""
    slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    if name.isascii() and 0 < len(slug) <= MAX_STEM_LENGTH:
        return slug
    return f"{slug[:MAX_STEM_LENGTH]}-{compute_checksum(name)[:8]}".lstrip("-")


def _number_blocks[B: (Table, Figure)](
    blocks: Sequence[B], noun: str, label_prefix: str
) -> Iterator[Entry[B]]:
    stems: set[str] = set()
    for number, block in enumerate(blocks, start=1):
        stem = build_slug(block.name)
        while stem in stems:  # names may differ only in case or punctuation
            stem = f"{build_slug(block.name)}-{compute_checksum(block.name, stem)[:8]}"
        stems.add(stem)
        yield Entry(block, f"{noun}\N{NO-BREAK SPACE}{number}", stem, f"{label_prefix}:{stem}")
