"""The scanpath plot: word position on the x-axis and fixation index on the y-axis."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from harness.reports.figures.style import PALETTE, apply_style, format_label

FORMATS = (".png", ".pdf", ".svg")
MAX_WORDS = 300
MAX_LABEL_LENGTH = 24


def draw_scanpaths(words: Sequence[str], paths: Sequence[Sequence[int]], suffix: str) -> bytes:
    """Return an image of `paths` over `words` in the format `suffix`, one of `FORMATS`."""
    buffer = io.BytesIO()
    max_fixations = max(map(len, paths))
    with apply_style():
        figure = Figure(
            figsize=(2 + 0.25 * len(words), 2 + min(0.12 * max_fixations, 12)), layout="constrained"
        )
        panel = figure.subplots()
        for index, path in enumerate(paths):
            # Offset each path so that overlapping segments stay visible.
            shifted = [position + 0.4 * ((index + 0.5) / len(paths) - 0.5) for position in path]
            color = PALETTE[index % len(PALETTE)]
            panel.plot(
                shifted, range(1, len(path) + 1), "o-", color=color, markersize=3, linewidth=1
            )
        labels = [format_label(word, MAX_LABEL_LENGTH) for word in words]
        panel.set_xticks(range(1, len(words) + 1), labels, rotation=55, ha="left")
        panel.xaxis.tick_top()
        panel.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        panel.set(xlim=(0.5, len(words) + 0.5), ylim=(max_fixations + 1, 0), ylabel="Fixation")
        panel.set_xlabel("Simulated scanpaths")
        figure.savefig(buffer, format=suffix.removeprefix("."), dpi=150)
    return buffer.getvalue()
