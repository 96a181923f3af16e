"""The lines of `harness plan` on run counts and costs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.sweep.plan_costs import Cost
    from harness.sweep.plan_summary import PlanSummary

SIGNIFICANT_DIGITS, MIN_HOURS = 2, 0.01


def format_run_counts(summary: PlanSummary) -> str:
    """Return the line with the planned, done, skipped and remaining runs of `summary`."""
    skipped = f", {summary.skipped:,} skipped" if summary.skipped else ""
    remaining = _format_range(f"{summary.least.total.runs:,}", f"{summary.most.total.runs:,}")
    return f"{summary.runs:,} distinct runs: {summary.done:,} done{skipped}, {remaining} to train."


def format_costs(summary: PlanSummary, location: str) -> list[str]:
    """Return the lines on the remaining cost of `summary`, whose sweep would run at `location`."""
    from harness.sweep.plan_costs import Cost

    least, most = summary.least, summary.most
    if not most.total.runs:
        return []
    _, cpu_hours, gpu_hours, beside_gpu = _format_cost(least.total, most.total)
    duration = _format_range(*(_format_time(costs.hours_here) for costs in (least, most)))
    lines = [
        f"About {duration} {location}. On CPUs alone: {cpu_hours} core hours, of which finished "
        f"runs calibrate {summary.calibrated_share:.0%}."
    ]
    if most.total.gpu_hours:
        lines.append(
            f"With fine-tuning on a GPU: roughly {gpu_hours} GPU hours, "
            f"and {beside_gpu} core hours."
        )
    if least.total.runs < most.total.runs:
        lines.append("Each range is the least and the most that staged allocation may take.")
    rows = [["", "Runs", "Core hours", "or GPU hours", "and core hours"]]
    for axis, costs in most.breakdown.items():
        for value, cost in costs.items():
            least_cost = least.breakdown.get(axis, {}).get(value, Cost())
            rows.append([f"{axis} {value}", *_format_cost(least_cost, cost)])
    return lines + _format_table([row if most.total.gpu_hours else row[:3] for row in rows])


def format_estimate(value: float) -> str:
    """Format `value`, which is not negative, with `SIGNIFICANT_DIGITS` digits."""
    if value < MIN_HOURS:
        return f"<{MIN_HOURS}" if value else "0"
    rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    decimals = max(0, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(rounded)))
    return f"{rounded:,.{decimals}f}"


def _format_time(hours: float) -> str:
    from harness.sweep.progress import format_duration

    return f"{format_estimate(hours)} h" if hours >= 1.5 else format_duration(3600 * hours)


def _format_range(least: str, most: str) -> str:
    return most if least == most else f"{least} to {most}"


def _format_cost(least: Cost, most: Cost) -> list[str]:
    hours = [
        _format_range(*(format_estimate(getattr(cost, name)) for cost in (least, most)))
        for name in ("cpu_hours", "gpu_hours", "cpu_hours_beside_gpu")
    ]
    return [_format_range(f"{least.runs:,}", f"{most.runs:,}"), *hours]


def _format_table(rows: list[list[str]]) -> list[str]:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(name_width), *map(str.rjust, values, widths)])
        for name, *values in rows
    ]
