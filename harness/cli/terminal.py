"""Terminal output and prompts that several commands share."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from harness.api import Report
    from harness.sweep.plan_summary import PlanSummary


def print_report(report: Report) -> None:
    """Print the findings of `report` and the path of its PDF."""
    typer.echo("\n".join(report.findings))
    if report.out:
        typer.echo(f"Report: {report.out}/report.pdf")


def format_power(summary: PlanSummary) -> list[str]:
    """Return the lines of `harness plan` on the power of `summary`, or on how to estimate it."""
    from harness.analysis.power import MAX_SEEDS, MORE_SEEDS

    if not summary.smallest_gains:
        hint = (
            "Power needs 5 planned seeds and 2 finished ones. For a pilot, whose runs are kept, "
            "sweep with --budget 0.25 and plan again."
        )
        return [hint] if summary.contrasts else []
    lines = ["The smallest gain detectable with 80% power, in points:"]
    for family, gain in summary.smallest_gains.items():
        seeds, remedy = summary.seeds_needed[family], summary.would_help[family]
        advice = f". A gain of the margin needs {seeds} seeds" if seeds else ""
        if remedy and not seeds:
            need = f"over {MAX_SEEDS} seeds" if remedy == MORE_SEEDS else remedy
            advice = f". A gain of the margin needs {need}"
        lines.append(f"  {'none' if gain is None else f'{gain:.2f}':>6}  {family}{advice}")
    return lines


def confirm_start() -> bool:
    """Prompt for confirmation. Return False if stdin is not a TTY; exit with 130 on a no."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    if not typer.confirm("This will take over an hour. It can be stopped and resumed. Start?"):
        raise typer.Exit(130)
    return True
