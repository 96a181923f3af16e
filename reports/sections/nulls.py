"""The sections on null results and on the planted controls."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.analysis.nulls import list_uninformative_reasons
from harness.reports.document import Block, Heading, TableCell
from harness.reports.formatting import FormattedResults, strip_common_setting
from harness.reports.names import format_setting
from harness.reports.sections.contrast_tables import build_contrast_table
from harness.reports.table_parts import build_table, describe_task_mark

PLANTED_LEGEND = (
    "A planted control replaces the corpus's gaze with label information from the task's training "
    "split. It shows whether the design can detect a gain, and says nothing about gaze."
)


def build_null_results_section(report: FormattedResults) -> Iterator[Block]:
    """Yield what the `undecided` and `equivalent` contrasts of `report` rule out, by method."""
    rows = report.single_contrasts.query("null_result != '' and scope != ''")
    rows = rows[(rows["against"] == BASELINE) | rows["is_control"]]
    if rows.empty or not report.results.is_study:  # the CIs of a table's contrasts say as much
        return
    has_settings = report.single_contrasts["setting"].nunique() > 1
    keys = [
        strip_common_setting(rows),
        rows["method"],
        rows["planted"],
        rows["null_result"].where(rows["is_uninformative"], ""),
    ]
    records: list[dict[str, TableCell | str]] = [
        {
            "Setting": setting if has_settings else "",
            "Method": format_setting(report.metadata, "method", method),
            "Planted control": planted,
            "Uninformative, because": "; ".join(list_uninformative_reasons(reasons)),
            "Null results": f"{len(group):,}",
            "Bound vs. baseline": _format_bound(report, group[group["against"] == BASELINE]),
            "Bound vs. controls": _format_bound(report, group[group["is_control"]]),
        }
        for (setting, method, planted, reasons), group in rows.groupby(keys, sort=False)
    ]
    legend = describe_task_mark(report, rows) if has_settings else []
    if rows["rules_out_above"].notna().any():
        legend.insert(
            0,
            f"Bound: the largest gain in points that their {report.confidence} CIs do not rule "
            "out.",
        )
    yield Heading("Null results")
    caption = "Null results (undecided or equivalent) against the baseline and the controls."
    yield build_table("null results", caption, records, 4, legend)


def _format_bound(report: FormattedResults, rows: pd.DataFrame) -> str:
    bounds = rows["rules_out_above"].dropna()
    return report.format_upper_bound(bounds.max()) if len(bounds) else ""


def build_planted_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the contrasts of `report`'s planted controls, if it has any."""
    rows = report.planted_contrasts.query("seeds > 0")
    if len(rows):
        yield Heading("Planted controls (synthetic, not gaze)")
        table = build_contrast_table(report, "Planted controls", rows)
        yield replace(table, legend=[PLANTED_LEGEND, *table.legend])
