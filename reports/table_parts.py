"""The cells, columns and legends that the report's tables share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from harness.analysis.collapse import TYPICAL_RUNS
from harness.analysis.comparisons import BASELINE
from harness.analysis.results import NOT_TESTED
from harness.reports.document import Table, TableCell, to_table_cell
from harness.reports.formatting import (
    VERDICT_LABELS,
    FormattedResults,
    format_number,
    format_p_value,
    format_truncation_note,
    format_verdict,
    join_words,
)
from harness.reports.names import find_shared_gaze_axes, format_setting
from harness.reports.published import TASKS

Row = list[TableCell | str]
MAX_ROWS = 40
MDE_LEGEND = "MDE: the minimum detectable effect, at 80% power after Holm's correction."


def build_table(
    name: str,
    caption: str,
    records: Sequence[Mapping[str, TableCell | str]],
    text_columns: int = 1,
    legend: Sequence[str] = (),
    *,
    file_name: str = "comparisons.csv",
    max_rows: int = MAX_ROWS,
) -> Table:
    """Return a table with a row for each of `records`, without the columns that are empty.

    Args:
        name: As in `Table`.
        caption: As in `Table`.
        records: Each row's cells by header. All have the same keys.
        text_columns: The number of leading keys whose columns are left-aligned.
        legend: As in `Table`. Empty strings are left out.
        file_name: The CSV file to which a truncated table refers.
        max_rows: The number of rows after which the table is truncated.
    """
    shown, keys = records[:max_rows], list(records[0])
    header = [key for key in keys if any(any(to_table_cell(row[key]).lines) for row in shown)]
    note = format_truncation_note(len(records), max_rows, file_name)
    return Table(
        name,
        f"{caption} {note}".strip(),
        [header],
        [[row[key] for key in header] for row in shown],
        sum(key in header for key in keys[:text_columns]),
        [sentence for sentence in legend if sentence],
    )


def build_band_row(title: str, column_count: int) -> Row:
    """Return a row that titles the rows after it, across `column_count` columns."""
    return [TableCell([title], fill="band", span=column_count)]


def build_test_cells(
    report: FormattedResults, row: pd.Series, labels: Mapping[str, str] = VERDICT_LABELS
) -> dict[str, TableCell | str]:
    """Return the CI, p-values and verdict (from `labels`) of `row`, by header."""
    is_tested = row["scope"] != "" and not row["note"].startswith(NOT_TESTED)
    return {
        f"{report.confidence} CI": row["interval"],
        "p": format_p_value(row["p_adjusted"]),
        "TOST p": format_p_value(row["p_equivalent_adjusted"]) if row["is_small"] else "",
        "Verdict": format_verdict(row, labels) if is_tested else NOT_TESTED,
    }


def build_marked_cell(row: pd.Series) -> TableCell:
    """Return a cell with the gain of `row` and its marks."""
    return TableCell([row["marked_gain"]], fill=row["verdict"])


def build_gain_cell(row: pd.Series) -> TableCell:
    """Return a cell with the marked gain of `row`, its CI, and any significant TOST p."""
    if row["seeds"] == 0:
        return TableCell(["not run"])
    is_winner = row.get("beats_baseline_and_controls") and row["against"] == BASELINE
    lines = [
        row["marked_gain"] + ("†" if is_winner else ""),
        f"{row['interval']} n={row['seeds']}" if row["is_short"] else row["interval"],
        format_p_value(row["p_equivalent_adjusted"], "TOST p") if row["is_small"] else "",
    ]
    return TableCell([line for line in lines if line], fill=row["verdict"])


def build_score_cell(row: pd.Series, *, stacked: bool) -> TableCell:
    """Return `build_gain_cell(row)` after the arm's score, on a line of its own if `stacked`."""
    cell, score = build_gain_cell(row), format_number(row["score"], ".2f")
    if row["seeds"] == 0:
        return cell
    gain, *details = cell.lines
    return replace(
        cell, lines=[score, gain, *details] if stacked else [f"{score}  {gain}", *details]
    )


def build_test_legend(report: FormattedResults, rows: pd.DataFrame) -> list[str]:
    """Return the legend of a table of `rows` with `build_marked_cell` and `build_test_cells`."""
    is_typical = (rows["scope"] == TYPICAL_RUNS) & (rows["verdict"] != "undecided")
    sentences = {
        "The p-values are Holm-adjusted, and the CIs are not.": rows["p_adjusted"].notna().any(),
        f"≈: equivalent within {report.margins}, by TOST.": rows["is_small"].any(),
        "Typically: apart from degenerate runs too rare for these seeds to show.": is_typical.any(),
    }
    return [*_select_sentences(sentences), *_describe_marks(report, rows)]


def build_gain_legend(report: FormattedResults, rows: pd.DataFrame) -> list[str]:
    """Return the legend of a table of `rows` with `build_gain_cell` or `build_score_cell`."""
    rows = rows[rows["seeds"] > 0]
    is_winner = rows.get("beats_baseline_and_controls", False) & (rows["against"] == BASELINE)
    equivalence = f"≈: equivalent within {report.margins}, with the Holm-adjusted TOST p."
    sentences = {
        f"In brackets: the {report.confidence} CI, not adjusted.": (rows["interval"] != "").any(),
        "†: beats the baseline and all its controls.": is_winner.any(),
        equivalence: rows["is_small"].any(),
        "n: the number of seeds, where some are lacking.": rows["is_short"].any(),
    }
    return [*_select_sentences(sentences), *_describe_marks(report, rows)]


def _describe_marks(report: FormattedResults, rows: pd.DataFrame) -> list[str]:
    levels = {"*" * count: level for count, level in enumerate(report.star_levels, start=1)}
    stars = [
        f"{mark} p < {level:g}" for mark, level in levels.items() if mark in set(rows["stars"])
    ]
    sentences = {
        f"{', '.join(stars)} (Holm-adjusted).": stars,
        "§: an uninformative null result.": rows["is_uninformative"].any(),
        "!: a run on either side is degenerate.": "degenerate" in rows and rows["degenerate"].any(),
    }
    return [*_select_sentences(sentences), *describe_task_mark(report, rows)]


def describe_task_mark(report: FormattedResults, rows: pd.DataFrame) -> list[str]:
    """Return the meaning of ‡, if the title of a `task` of `rows` has that mark."""
    tasks = set(rows["task"]) if "task" in rows else set()
    marked = {name for name, task in report.metadata.tasks.items() if task.caveat} & tasks
    sentences = {
        "‡: not the official split.": marked & set(TASKS),
        "‡: some examples were dropped, changed or repeated.": marked - set(TASKS),
    }
    return _select_sentences(sentences)


def describe_shared_gaze(report: FormattedResults, rows: pd.DataFrame) -> str:
    """Return a sentence with the gaze data that the names of `rows` leave out, or ""."""
    if not report.results.is_study:
        return ""
    shared = find_shared_gaze_axes(report.contrasts)
    used = {axis: value for axis, value in shared.items() if rows[axis].notna().any()}
    return f"For gaze, {format_axis_values(report, used)}." if used else ""


def format_axis_values(report: FormattedResults, values: Mapping[str, Any]) -> str:
    """Return `values`, by axis, as in "the corpus is provo and the view is mean"."""
    return join_words(
        f"the {axis} is {format_setting(report.metadata, axis, value)}"
        for axis, value in values.items()
    )


def _select_sentences(conditions: Mapping[str, object]) -> list[str]:
    return [sentence for sentence, applies in conditions.items() if applies]
