"""Charts: gain curves over K and lambda, variance bars, and the error breakdown."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from harness.reports.figures.style import PALETTE, create_figure, format_label
from harness.reports.glyphs import escape_missing_glyphs

MARKERS = "osD^vP"


def plot_curves(points: pd.DataFrame) -> Figure:
    """Plot `points` with a panel for each `kind` and a line for each `name` over `level`."""
    figure, kinds = create_figure(2.4), points.groupby("kind", sort=False)
    names = list(points["name"].unique())
    panels = figure.subplots(1, len(kinds), squeeze=False)[0]
    for panel, (axis, rows) in zip(panels, kinds, strict=True):
        levels = sorted(rows["level"].unique(), key=lambda level: (level == "full", level))
        for name, line in rows.groupby("name", sort=False):
            index = names.index(name)
            offset = 0.06 * (index - (len(names) - 1) / 2)
            positions = [levels.index(level) + offset for level in line["level"]]
            color, marker = PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)]
            style = {"color": color, "marker": marker, "markersize": 4, "linewidth": 1}
            half_widths = (line["high"] - line["gain"]).fillna(0)
            panel.errorbar(positions, line["gain"], half_widths, label=format_label(name), **style)
        panel.axhline(0, color="black", linewidth=0.7)
        panel.set_xticks(
            range(len(levels)), [level if level == "full" else f"{level:g}" for level in levels]
        )
        panel.set(xlabel="K" if axis == "k" else "Lambda", ylabel="Gain over the baseline (points)")
        panel.legend(
            frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1
        )
    return figure


def plot_variance_bars(variance: pd.DataFrame) -> Figure:
    """Plot a bar for each `source` of `variance`, with its fraction of the total."""
    figure = create_figure(0.6 + 0.2 * len(variance))
    panel = figure.subplots()
    sns.barplot(variance, x="share", y="source", color=PALETTE[0], ax=panel)
    for index, fraction in enumerate(variance["share"]):
        panel.text(fraction, index, f" {fraction:.0%}", va="center")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.set(xlim=(0, 1.08), xlabel="Share of the variance of one run's gain", ylabel="")
    return figure


def _format_tick(group: str) -> str:
    """Put each escaped code point on a separate line, since truncation could make names collide."""
    if escape_missing_glyphs(group) == group:
        return format_label(group, 8)
    return escape_missing_glyphs(group[:8]).replace("][", "]\n[")


def plot_breakdown(errors: pd.DataFrame) -> Figure:
    """Plot `errors` with a panel for each `by` and a color for each arm's `name`."""
    kinds, names = errors.groupby("by", sort=False), list(errors["name"].unique())
    figure = create_figure(0.4 + 1.7 * len(kinds))
    panels = figure.subplots(len(kinds), squeeze=False)[:, 0]
    for panel, (by, rows) in zip(panels, kinds, strict=True):
        groups = rows.drop_duplicates("group")
        for name, arm in rows.groupby("name", sort=False):
            index = names.index(name)
            offset = 0.2 * (index - (len(names) - 1) / 2)
            positions = pd.Index(groups["group"]).get_indexer(arm["group"]) + offset
            color, marker = PALETTE[index], MARKERS[index]
            style = {"color": color, "fmt": marker, "markersize": 3.5, "linewidth": 1}
            half_widths, label = arm["high"] - arm["gain"], format_label(name, 56)
            panel.errorbar(positions, arm["gain"], half_widths, label=label, **style)
        panel.axhline(0, color="black", linewidth=0.7)
        ticks = [
            f"{_format_tick(group)}\n{'<' if fraction < 0.005 else ''}{max(fraction, 0.01):.0%}"
            for group, fraction in zip(groups["group"], groups["share"], strict=True)
        ]
        panel.set_xticks(range(len(groups)), ticks, fontsize=5.8)
        panel.set(ylabel=f"Gain in {'F1' if by == 'chunk length' else 'recall'}\nby {by}")
        panel.grid(axis="x", visible=False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False)
    return figure
