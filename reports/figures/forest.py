"""The forest plot: gains, confidence intervals and per-seed values, in a panel per reference."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.analysis.comparisons import BASELINE
from harness.reports.figures.style import VERDICT_COLORS, create_figure, format_label

PANELS_PER_ROW = 4
TITLE_WIDTH = 18
MARK_DESCRIPTIONS = {
    "helps": "blue is better",
    "hurts": "orange is worse",
    "equivalent": "green is equivalent",
    "undecided": "a hollow point is undecided",
    "uninformative": "a square is an uninformative null result",
}


def describe_forest_marks(rows: pd.DataFrame) -> str:
    """Return a sentence that explains the marks in the forest plot of `rows`."""
    kinds = set(_get_mark_kinds(rows))
    marks = [text for kind, text in MARK_DESCRIPTIONS.items() if kind in kinds]
    return f"Each grey tick is a seed; {'; '.join(marks)}."


def _get_mark_kinds(rows: pd.DataFrame) -> pd.Series:
    return rows["verdict"].mask(rows["is_uninformative"], "uninformative")


def plot_forest(rows: pd.DataFrame, unit: str) -> Figure:
    """Plot the gains of `rows` in `unit`.

    `rows` are formatted contrasts or effects with at least 1 seed. Several values of their column
    `section` become subheadings.
    """
    references = sorted(rows["against"].unique(), key=lambda against: against != BASELINE)
    bands = [
        _assign_positions(rows[rows["against"].isin(references[start : start + PANELS_PER_ROW])])
        for start in range(0, len(references), PANELS_PER_ROW)
    ]
    heights = [0.45 + 0.15 * len(labels) for _, labels in bands]
    figure = create_figure(0.25 + sum(heights))
    grid = figure.add_gridspec(
        len(bands), min(len(references), PANELS_PER_ROW), height_ratios=heights
    )
    for index, against in enumerate(references):
        grid_row, grid_column = divmod(index, PANELS_PER_ROW)
        band, labels = bands[grid_row]
        panel = figure.add_subplot(grid[grid_row, grid_column])
        _plot_panel(panel, band[band["against"] == against])
        panel.set(ylim=(len(labels) - 0.4, -0.6))
        texts = ["" if grid_column else format_label(label) for label in labels]
        panel.set_yticks(range(len(labels)), texts)
        for position in set(range(len(labels))) - set(band["position"]):
            panel.get_yticklabels()[position].set_fontweight("bold")
    figure.supxlabel(f"Gain in {unit}", fontsize="medium")
    return figure


def _assign_positions(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `rows` with their vertical `position`, and the label at each position."""
    rows, labels = rows.assign(position=0), list[str]()
    has_sections = rows["section"].nunique() > 1
    has_one_name = rows["name"].nunique() == 1
    if has_sections and has_one_name:
        labels.append(rows["name"].iloc[0])
    for section, group in rows.groupby("section", sort=False):
        if has_sections and not has_one_name:
            labels.append(str(section))
        offsets, names = pd.factorize(group["name"])
        rows.loc[group.index, "position"] = len(labels) + offsets
        labels += [str(section)] if has_sections and has_one_name else list(names)
    return rows, labels


def _plot_panel(panel: Axes, arms: pd.DataFrame) -> None:
    seeds = arms.explode("gains").astype({"gains": float})
    panel.scatter(seeds["gains"], seeds["position"], 22, "0.6", marker="|", linewidths=0.6)
    panel.axvline(0, color="black", linewidth=0.7)
    for kind, rows in arms.groupby(_get_mark_kinds(arms)):
        color = VERDICT_COLORS.get(str(kind), VERDICT_COLORS["undecided"])
        panel.hlines(rows["position"], rows["low"], rows["high"], [color], linewidth=1.3)
        panel.plot(
            rows["gain"],
            rows["position"],
            "s" if kind == "uninformative" else "o",
            color=color,
            markerfacecolor={"undecided": "white", "uninformative": "0.75"}.get(str(kind), color),
            markersize=4,
            zorder=3,
        )
    title = format_label(arms["reference"].iloc[0], 2 * TITLE_WIDTH)
    panel.set_title(textwrap.fill(f"vs. {title}", TITLE_WIDTH))
    panel.locator_params(axis="x", nbins=4)
    panel.margins(x=0.08)
    if not seeds["gains"].any() and arms["low"].isna().all():
        panel.set_xlim(-1, 1)  # autoscaling would magnify rounding errors
    panel.grid(axis="y", visible=False)
