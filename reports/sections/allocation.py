"""The section on staged allocation: what was stopped, and why."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.allocation import count_first_seeds
from harness.analysis.staged_results import CONTROL_SKIPPED
from harness.reports.document import Block, Heading, build_prose
from harness.reports.formatting import FormattedResults
from harness.reports.table_parts import build_table, describe_task_mark


def build_allocation_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the staging rule, and the counts of `report`'s stopped contrasts by setting."""
    if not report.metadata.is_staged:
        return
    seed_count = len(report.metadata.seeds)
    first_count = count_first_seeds(seed_count)
    yield Heading("Staged allocation")
    yield build_prose(
        f"Primary contrasts and baselines get every seed, and every arm its first "
        f"{first_count} of {seed_count}. An arm is stopped there if more seeds are unlikely to "
        "change its verdict. Its controls are not run if it is unlikely to beat the baseline, and "
        "it then cannot show that gaze helps. The decisions use development scores alone. "
        "The p-values are corrected for the whole design. A pooled effect uses the seeds that all "
        "its settings have, and none is given against a control that only some settings ran.",
    )
    rows = report.results.comparisons
    rows = rows[rows["arms"].map(len) == 1].join(report.baselines["setting"], on="baseline")
    if not (rows["stop_reason"] != "").any():
        return
    is_skipped = rows["stop_reason"] == CONTROL_SKIPPED
    flags = {
        "All seeds": rows["stop_reason"] == "",
        "Stopped": (rows["stop_reason"] != "") & ~is_skipped,
        "Not run": is_skipped,
    }
    references = rows["against"].map(report.format_reference).where(~rows["is_control"], "controls")
    counts = pd.DataFrame(flags).groupby([rows["setting"], references], sort=False).sum()
    records = [
        {"Setting": row["setting"], "Reference": row["against"]}
        | {name: f"{row[name]:,}" for name in flags if counts[name].any()}
        for _, row in counts.reset_index().iterrows()
    ]
    caption = "The contrasts that staged allocation ran with all seeds, stopped, or did not run."
    yield build_table("allocation", caption, records, 2, describe_task_mark(report, rows))
