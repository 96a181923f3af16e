"""The section on failed, missing and degenerate runs."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.reports.document import Block, Heading, Table
from harness.reports.formatting import FormattedResults, join_words
from harness.reports.table_parts import build_table, describe_task_mark


def build_collapse_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the counts of `report`'s failed, missing and degenerate runs, and the last's rates."""
    runs = report.results.runs
    flags = {
        "Failed": runs["status"] == "failed",
        "Missing": runs["status"] == "missing",
        "Degenerate": runs["degenerate"].fillna(False).astype(bool),
    }
    flags = {name: is_flagged for name, is_flagged in flags.items() if is_flagged.any()}
    if not flags:
        return
    title = f"{join_words(flags).capitalize()} runs"
    yield Heading(title)
    axis = "method" if report.results.is_study else "system"
    keys = [runs["task"], runs[axis]]
    counts = pd.DataFrame({"Planned": True, **flags}).groupby(keys, sort=False).sum().reset_index()
    get_name, tasks = report.metadata.get_display_name, report.metadata.tasks
    records = [
        {
            "Task": get_name("task", row["task"], tasks[row["task"]].title if tasks else None),
            axis.capitalize(): BASELINE if row[axis] == "none" else get_name(axis, row[axis]),
            **{name: f"{row[name]:,}" for name in ("Planned", *flags)},
        }
        for _, row in counts[counts[list(flags)].any(axis=1)].iterrows()
    ]
    yield build_table("runs", f"{title}, of those planned.", records, 2, file_name="runs.csv")
    yield from _build_rate_table(report)


def _build_rate_table(report: FormattedResults) -> Iterator[Table]:
    rows = report.single_contrasts.query("degenerate > 0")
    rows = rows[(rows["against"] == BASELINE) | (rows["reference_collapse_rate"] > 0)]
    if rows.empty:
        return
    has_settings = report.single_contrasts["setting"].nunique() > 1
    records = [
        {
            "Setting": row["setting"] if has_settings else "",
            report.arm_title: row["name"],
            "Reference": row["reference"],
            f"{report.arm_title}'s rate": _format_rate(row, "collapse"),
            "Reference's rate": _format_rate(row, "reference_collapse"),
            "Gain": row["gain_text"],
            "Converged gain": report.format_signed(row["converged_gain"]),
        }
        for _, row in rows.iterrows()
    ]
    caption = (
        f"The percentage of seeds whose run is degenerate, with its exact {report.confidence} CI. "
        "The gain counts every seed."
    )
    legend = describe_task_mark(report, rows) if has_settings else []
    if rows["converged_gain"].notna().any():
        legend.append("Converged gain: over the seeds with no degenerate run. It is not tested.")
    yield build_table("degenerate rates", caption, records, 3, legend)


def _format_rate(row: pd.Series, prefix: str) -> str:
    rate, low, high = (100 * row[f"{prefix}_{name}"] for name in ("rate", "low", "high"))
    return f"{rate:.0f}% [{low:.0f}, {high:.0f}]"
