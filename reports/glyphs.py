"""Escaping of missing glyphs, which Typst and Matplotlib drop, making distinct names identical."""

from functools import cache
from pathlib import Path

import matplotlib as mpl
from matplotlib.font_manager import get_font

FONT_DIRECTORY = Path(mpl.get_data_path(), "fonts", "ttf")


def escape_missing_glyphs(text: str) -> str:
    """Return `text` with control characters and glyphs that the font lacks as `[U+XXXX]`."""
    if text.isascii() and text.isprintable():
        return text
    supported = _load_code_points()
    return "".join(
        char if char in "\n\t" or ord(char) in supported else f"[U+{ord(char):04X}]"
        for char in text
    )


@cache
def _load_code_points() -> set[int]:
    return set(get_font(FONT_DIRECTORY / "DejaVuSans.ttf").get_charmap())
