"""The baselines section: baseline scores, and the cells that could not be run."""

from collections.abc import Iterator

from harness.analysis.metrics import METRICS
from harness.reports.document import Block, Heading, Prose
from harness.reports.formatting import FormattedResults, format_count, format_number
from harness.reports.table_parts import build_table, describe_task_mark


def build_baselines_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the table of `report`'s baseline scores, and its skipped cells and gaze data."""
    yield Heading("Baselines")
    records = []
    for _, row in report.baselines.iterrows():
        task = report.metadata.tasks[row["task"]]
        scores = {"Mean": row["score"], "SD": row["sd"], "Majority class": task.majority_score}
        records.append(
            {"Setting": row["setting"], "Metric": METRICS[task.metric].title}
            | {"Seeds": str(row["seeds"])}
            | {name: format_number(score, ".2f") for name, score in scores.items()}
        )
    caption = (
        "Test scores of the baselines, which use no gaze, and of predicting the majority class."
    )
    legend = describe_task_mark(report, report.baselines)
    yield build_table("baselines", caption, records, 2, legend, file_name="baselines.csv")
    if left_out := report.metadata.left_out:
        yield Heading("Cells left out", 2)
        items = [f"{format_count(count, 'cell')}: {reason}." for reason, count in left_out.items()]
        yield Prose(items, "bullets")
    if data_notes := report.metadata.data_notes:
        yield Heading("Notes on the data", 2)
        yield Prose(data_notes, "bullets")
