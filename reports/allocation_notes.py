"""The findings and cautions on staged allocation and on a sweep's time budget."""

from collections.abc import Iterator

from harness.analysis.allocation import PENDING, SKIPPED
from harness.analysis.staged_results import CONTROL_SKIPPED
from harness.reports.formatting import FormattedResults, format_count, join_words


def describe_skipped_runs(report: FormattedResults) -> Iterator[str]:
    """Yield how many of `report`'s runs staging skipped, if any."""
    runs = report.results.runs
    if skipped_count := int((runs["status"] == SKIPPED).sum()):
        reasons = report.results.comparisons["stop_reason"]
        unrun_count = int((reasons == CONTROL_SKIPPED).sum())
        stopped_count = int((reasons != "").sum()) - unrun_count
        effects = {
            f"{format_count(stopped_count, 'contrast')} with fewer seeds": stopped_count,
            f"{format_count(unrun_count, 'contrast')} against a control unrun": unrun_count,
        }
        left = join_words(text for text, count in effects.items() if count)
        yield (
            f"Staged allocation skipped {skipped_count:,} of {format_count(len(runs), 'run')} on "
            f"the basis of development scores{f', which leaves {left}' if left else ''}."
        )


def describe_unfinished_allocation(report: FormattedResults) -> Iterator[str]:
    """Yield the budget of `report`'s sweep if runs are missing, and the count of undecided runs."""
    statuses, budget = report.results.runs["status"], report.metadata.budget_hours
    if budget is not None and (statuses == "missing").any():
        yield (
            f"The sweep had a budget of {budget:g} h, spent it on the primary contrasts first, "
            "and ended before its last run. Another sweep of the study continues it."
        )
    if pending_count := int((statuses == PENDING).sum()):
        yield f"Staged allocation has not decided about {format_count(pending_count, 'more run')}."
