"""The robustness heat map, with a column per view and a row per setting."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from harness.reports.figures.style import create_figure, format_label


def plot_heat_map(gains: pd.DataFrame, annotations: pd.DataFrame, unit: str) -> Figure:
    """Plot `gains` in `unit`, with the same-shaped `annotations` as cell text."""
    figure = create_figure(1.0 + 0.21 * len(gains))
    panel, color_limit = figure.subplots(), float(gains.abs().max().max()) or 1
    sns.heatmap(
        gains.astype(float),
        annot=annotations,
        fmt="",
        annot_kws={"fontsize": 6.5},
        cmap="RdBu",
        vmin=-color_limit,
        vmax=color_limit,
        linewidths=0.5,
        xticklabels=[format_label(name, 24).replace(", ", "\n") for name in gains.columns],
        yticklabels=[format_label(name, 46) for name in gains.index],
        cbar_kws={"label": f"Gain in {unit}", "aspect": 8 + len(gains)},
        ax=panel,
    )
    color_bar = panel.collections[0].colorbar
    assert color_bar is not None and color_bar.solids is not None
    color_bar.solids.set_rasterized(False)  # keep the whole figure as vector graphics
    panel.xaxis.tick_top()
    panel.tick_params(length=0, labelrotation=0)
    panel.set(xlabel="", ylabel="")
    panel.grid(visible=False)
    return figure
