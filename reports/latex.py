"""LaTeX for text: escaping for pdfLaTeX, cross-references, citations and sections."""

import re
import unicodedata
from collections.abc import Iterable

from harness.reports.bibliography import CITATIONS
from harness.reports.contents import Contents
from harness.reports.document import Block, Heading, Prose, split_placeholders

MAX_WORD_LENGTH = 20
"""A longer word may be broken across lines."""
_WORD_PART = re.compile(rf"[^/+]{{1,{MAX_WORD_LENGTH}}}[/+]|.{{1,{MAX_WORD_LENGTH}}}$|.{{1,10}}")
_MATH_SYMBOLS = {
    "\N{MINUS SIGN}": "-",
    "≈": r"\approx",
    "≥": r"\geq",
    "≤": r"\leq",
    "≠": r"\neq",
    "→": r"\rightarrow",
    "∞": r"\infty",
    **{
        char: "\\" + unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        char: "\\" + unicodedata.name(char).split()[-1].title().replace("Lamda", "Lambda")
        for char in "ΓΔΘΛΞΠΣΦΨΩ"
    },
}
ESCAPES = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    # Without braces, these are parsed as options of the preceding line break.
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "\N{NO-BREAK SPACE}": "~",
    "\N{ZERO WIDTH SPACE}": r"\allowbreak{}",
    **{char: f"${command}$" for char, command in _MATH_SYMBOLS.items()},
}
SUPPORTED_CHARACTERS = frozenset(
    {
        *map(chr, [*range(0x20, 0x7F), *range(0xA1, 0x180), 0x2013, 0x2014, 0x2018, 0x2019]),
        *"“”„…•€",
        *ESCAPES,
    }
    - set("ĦħĸĿŀŉŦŧſ")
)
"""What pdfLaTeX can typeset in the T1 encoding, which the ACL template selects."""


def replace_unsupported_characters(text: str) -> str:
    """Return `text` on one line, with each character that pdfLaTeX rejects as `[U+XXXX]`."""
    text = re.sub(r"[\t\n]", " ", unicodedata.normalize("NFC", text))
    return "".join(c if c in SUPPORTED_CHARACTERS else f"[U+{ord(c):04X}]" for c in text)


def escape_text(text: str) -> str:
    """Return LaTeX that prints `text` literally."""
    escaped = "".join(ESCAPES.get(char, char) for char in replace_unsupported_characters(text))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # a pair would form a ligature


def render_paragraph(text: str, contents: Contents) -> str:
    """Return `text` as LaTeX, with its citations and its references to `contents`."""
    parts = []
    for part in split_placeholders(text):
        if entry := contents.by_placeholder.get(part):
            parts.append(rf"{entry.title.split()[0]}~\ref{{{entry.label}}}")
        elif part in CITATIONS:
            parts.append(r"\{}{{{}}}".format(*CITATIONS[part]))
        else:
            parts.append(escape_text(_add_break_points(replace_unsupported_characters(part))))
    return "".join(parts)


def render_latex_section(blocks: Iterable[Block], contents: Contents) -> str:
    """Return the headings and plain prose of `blocks`. Their tables have files of their own."""
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            command = "section" if block.level == 1 else "subsection"
            parts.append(rf"\{command}{{{escape_text(block.text)}}}")
        elif isinstance(block, Prose) and block.style == "plain":
            parts += [render_paragraph(text, contents) for text in block.paragraphs]
    return "\n\n".join(parts) + "\n"


def _add_break_points(text: str) -> str:
    def split_word(word: re.Match[str]) -> str:
        return "\N{ZERO WIDTH SPACE}".join(_WORD_PART.findall(word[0]))

    return re.sub(rf"[^ ]{{{MAX_WORD_LENGTH + 1},}}", split_word, text)
