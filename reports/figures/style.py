"""The Matplotlib style of all figures, with a colorblind-safe palette."""

from contextlib import AbstractContextManager

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

from harness.reports.glyphs import escape_missing_glyphs

STYLE = {
    **sns.axes_style("whitegrid"),
    "font.family": "DejaVu Sans",
    "font.size": 7.5,
    "axes.titlesize": 8,
    "grid.color": "0.9",
    "text.parse_math": False,  # names come from users
    "pdf.fonttype": 42,  # ACL's checker rejects Type 3 fonts
    "svg.hashsalt": "harness",
}
PALETTE = sns.color_palette("colorblind")
VERDICT_COLORS = {
    "helps": PALETTE[0],
    "hurts": PALETTE[3],
    "equivalent": PALETTE[2],
    "undecided": "0.3",
}
PAGE_WIDTH_INCHES = 6.85


def apply_style() -> AbstractContextManager[None]:
    return mpl.rc_context(STYLE)


def create_figure(height: float) -> Figure:
    """Return an empty figure of page width and `height` inches."""
    return Figure(figsize=(PAGE_WIDTH_INCHES, height), layout="constrained")


def format_label(text: object, max_length: int = 52) -> str:
    """Truncate `text` to `max_length` in the middle, since similar names differ at their ends."""
    escaped, half = escape_missing_glyphs(str(text)), max_length // 2
    return escaped if len(escaped) <= max_length else f"{escaped[: half - 1]}…{escaped[-half:]}"
