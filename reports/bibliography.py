"""The entries of `references.bib`, and those that a report cites."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.reports.document import Block, Prose, cite_source, split_placeholders

_SOURCE = Path(__file__).with_name("references.bib").read_text(encoding="utf-8")
ENTRIES = {match[1]: match[0] for match in re.finditer(r"(?ms)^@\w+\{([^,]+),.*?^\}\n", _SOURCE)}
"""The BibTeX of each source, by key."""
CITATIONS = {cite_source(key, form): (form, key) for key in ENTRIES for form in ("citep", "citet")}
"""The natbib command and the key of each citation placeholder."""


def render_bibliography(blocks: Iterable[Block]) -> str:
    """Return the BibTeX of the sources that the prose of `blocks` cites."""
    paragraphs = (text for b in blocks if isinstance(b, Prose) for text in b.paragraphs)
    parts = (part for text in paragraphs for part in split_placeholders(text))
    keys = {CITATIONS[part][1] for part in parts if part in CITATIONS}
    return "\n".join(ENTRIES[key] for key in sorted(keys))
