"""One sentence's binned gaze, drawn as in Klerke & Plank's Figure 2."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from harness.reports.figures.style import PALETTE, create_figure, format_label

BIN_NAMES = ("none", "very short", "short", "typical", "long", "very long")


def plot_sentence(example: dict[str, Any]) -> Figure:
    """Plot `example`'s reader counts [words, bins] and mean bins [words], a panel per measure."""
    words, measures = example["words"], example["measures"]
    figure = create_figure(0.7 + 1.25 * len(measures))
    panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for panel, (measure, bins) in zip(panels, measures.items(), strict=True):
        readers = np.array(bins["readers"])
        word_indices, bin_indices = readers.nonzero()
        fractions = readers[word_indices, bin_indices] / readers.sum(axis=1)[word_indices]
        colors = [PALETTE[4] if bin_index == 0 else (0.4, 0.4, 0.4) for bin_index in bin_indices]
        panel.scatter(word_indices, bin_indices, 170 * fractions, colors, linewidths=0)
        means = np.where(bins["mean"], bins["mean"], np.nan)
        panel.plot(means, "o-", color=PALETTE[1], markersize=3, linewidth=1)
        panel.set_yticks(range(len(BIN_NAMES)), BIN_NAMES)
        panel.set(ylim=(-0.7, 5.7), ylabel=format_label(measure, 20))
    panels[-1].set_xticks(
        range(len(words)), [format_label(word, 16) for word in words], rotation=35, ha="right"
    )
    return figure
