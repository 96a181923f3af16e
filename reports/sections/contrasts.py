"""The forest plot and error analysis sections."""

import math
from collections.abc import Iterator

import pandas as pd

from harness.reports.document import Block, Figure, Heading, build_prose, refer_to_figure
from harness.reports.figures.charts import plot_breakdown
from harness.reports.figures.forest import PANELS_PER_ROW, describe_forest_marks, plot_forest
from harness.reports.formatting import FormattedResults, format_truncation_note, join_words
from harness.reports.sections.front import select_front_contrasts

MAX_PLOTS, ROWS_PER_PLOT, MAX_TASKS = 16, 27, 4


def build_forest_plots_section(report: FormattedResults) -> Iterator[Block]:
    """Yield forest plots for the settings of `report` that the front page does not show in full."""
    completed = report.contrasts[report.contrasts["seeds"] > 0]
    remaining = completed.drop(select_front_contrasts(report).index)
    completed = completed[completed["key"].isin(remaining["key"])]
    if completed.empty:
        return
    plots = []
    for key, rows in completed.groupby("key", sort=False):
        rows = rows.sort_values("name", kind="stable").assign(section="")
        arms = pd.factorize(rows["arms"])[0]
        bands = math.ceil(rows["against"].nunique() / PANELS_PER_ROW)
        page_count = math.ceil((arms.max() + 1) / max(1, ROWS_PER_PLOT // bands - 3))
        plots += [
            (f"forest {key} part {index + 1}" if index else f"forest {key}", page)
            for index, (_, page) in enumerate(rows.groupby(arms * page_count // (arms.max() + 1)))
        ]
    yield Heading("Gains by seed")
    figures = join_words(refer_to_figure(name) for name, _ in plots[:MAX_PLOTS])
    note = format_truncation_note(len(plots), MAX_PLOTS, "comparisons.csv")
    yield build_prose(f"Each setting's gains in every seed are in {figures}. {note}".strip())
    for name, rows in plots[:MAX_PLOTS]:
        caption = (
            f"Mean gain of each {report.arm_title.lower()} ({rows['setting'].iloc[0]}), with its "
            f"{report.confidence} CI. {describe_forest_marks(rows)}"
        )
        yield Figure.from_matplotlib(name, caption, plot_forest(rows, report.unit))


def build_error_analysis_section(report: FormattedResults) -> Iterator[Block]:
    """Yield a plot of the gain by tag or chunk for each tagging task of `report`."""
    errors = report.results.errors.join(
        report.contrasts[["name", "setting", "task"]], on="contrast"
    )
    if errors.empty:
        return
    yield Heading("Error analysis")
    tasks = list(errors.groupby("task", sort=False))
    figures = join_words(refer_to_figure(f"errors {task}") for task, _ in tasks[:MAX_TASKS])
    yield build_prose(
        f"For each tagging task at its largest K, the arms that gained most on development data "
        f"are broken down in {figures}. Groups of under 20 test items are left out. The CIs are "
        "not adjusted, so this analysis is exploratory. "
        + format_truncation_note(len(tasks), MAX_TASKS, "errors.csv")
    )
    for task, rows in tasks[:MAX_TASKS]:
        settings = rows["setting"].unique()
        labeled = (
            rows if len(settings) == 1 else rows.assign(name=rows["name"] + "; " + rows["setting"])
        )
        caption = (
            f"Gain over the baseline by group of test items ({'; '.join(settings)}), with "
            f"{report.confidence} CIs. Each percentage is the group's share of the test set."
        )
        yield Figure.from_matplotlib(f"errors {task}", caption, plot_breakdown(labeled))
