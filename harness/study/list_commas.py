"""Detection of list commas that may be decimal marks or thousands separators."""

import re
from collections.abc import Sequence
from itertools import pairwise

from harness.study.axes import get_all_axis_parsers

LARGE_COUNT_AXES = ("k", "dev_size", "min_epoch_steps", "validate_every")
"""Integer axes on which 1,500 is at least as likely as the two values 1 and 500."""


def check_list_commas(axis: str, texts: Sequence[str], has_space: Sequence[bool]) -> None:
    """Reject a list in which two adjacent values may be one number, such as 0,05 or 1,000.

    Args:
        axis: The axis or key that the list belongs to.
        texts: The values, without surrounding whitespace.
        has_space: For each comma between two values, whether whitespace is adjacent to it.

    Raises:
        ValueError: If a comma is ambiguous. The message shows how to write each meaning.
    """
    parser = get_all_axis_parsers().get(axis)
    if parser and parser.kind not in (int, float):
        return
    is_real = parser is not None and parser.kind is float
    for (first, second), is_spaced in zip(pairwise(texts), has_space, strict=True):
        written = f"{first},{second}"
        if is_spaced or not re.fullmatch(r"\d+,\d+([eE][-+]?\d+)?", written):
            continue
        if (
            any(has_space)
            or re.fullmatch(r"0\d+", second)
            or (is_real and _may_have_decimal_commas(texts))
            or (axis in LARGE_COUNT_AXES and re.fullmatch(r"\d,\d{3}", written))
        ):
            single = f"{first}.{second}" if is_real else first + second
            raise ValueError(
                f"'{written}' may be one number or two. For one number write {single} (a decimal "
                "point, no thousands separator). For two, put a space after each comma of the "
                f'list: "{first}, {second.lstrip("0") or 0}".'
            )


def _may_have_decimal_commas(texts: Sequence[str]) -> bool:
    """Return False if a value has a decimal point, or for a sorted list such as 1,3,10."""
    if any("." in text for text in texts):
        return False
    if len(texts) < 3 or "0" in texts[:-1] or not all(text.isdecimal() for text in texts):
        return True
    values = [float(text) for text in texts]
    return sorted(set(values)) not in (values, values[::-1])
