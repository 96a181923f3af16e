"""Parsing of span tags (IOB1, IOB2, IOBES, BILOU, BMES), and conversion to IOB2."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache

OUTSIDE = "O"
MACRO_F1_ERROR = (
    "the labels are span tags, and macro_f1 would score each word's tag, not the spans. Pass "
    "--metric typed_span_f1."
)
# BILOU's L and U, and BMES's M, are IOBES's E, S and I.
_ROLES = dict(zip("BIESLUM", "BIESESI", strict=True))
_PREFIXED = re.compile(r"(?P<role>[BIESLUM])(?:[-_](?P<type>.+))?")
_SUFFIXED = re.compile(r"(?P<type>.+)-(?P<role>[BIESLUM])")


@cache
def parse_tag(tag: str) -> tuple[str, str] | None:
    """Return the role (B, I, E, S or O) and span type of `tag`, or None if it is not a span tag."""
    if tag == OUTSIDE:
        return OUTSIDE, ""
    match = _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)
    return (_ROLES[match["role"]], match["type"] or "") if match else None


def is_span_tag_set(tags: Collection[str]) -> bool:
    """Return whether `tags` encode spans. A few typos are tolerated here and rejected later."""
    parsed = [parts for tag in tags if (parts := parse_tag(tag.upper()))]
    is_typed = any(span_type for _, span_type in parsed)
    min_count = len(tags) / 2 if is_typed else len(tags) - 1
    return len(parsed) >= min_count and any(role in "BI" for role, _ in parsed)


def convert_to_iob2(tags: Sequence[str]) -> list[str]:
    """Return one sentence's `tags` in IOB2, with spans decoded as by conlleval and seqeval."""
    converted, open_type = [], None
    for tag in tags:
        role, span_type = parse_tag(tag) or (OUTSIDE, "")
        continues = role in "IE" and span_type == open_type
        prefix = "I" if continues else "B"
        converted.append(OUTSIDE if role == OUTSIDE else _format_tag(prefix, span_type))
        open_type = span_type if role in "BI" else None
    return converted


def get_span_type(tag: str) -> str:
    """Return the span type of `tag`, or an empty string if it has none."""
    return (parse_tag(tag) or (OUTSIDE, ""))[1]


def replace_span_type(tag: str, span_type: str) -> str:
    """Return the span tag `tag` with its role and the type `span_type`."""
    return _format_tag((parse_tag(tag) or (OUTSIDE, ""))[0], span_type)


def build_label_names(tags: Iterable[str]) -> list[str]:
    """Return the labels for `tags` in typed span F1's order: O, then B and I of each type."""
    span_types = sorted({get_span_type(tag) for tag in set(tags) - {OUTSIDE}})
    return [OUTSIDE, *(_format_tag(role, span_type) for span_type in span_types for role in "BI")]


def _format_tag(role: str, span_type: str) -> str:
    return f"{role}-{span_type}" if span_type else role
