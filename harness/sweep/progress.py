"""The progress bar of a sweep, with an estimate of the remaining time (ETA)."""

import time
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

PRINT_INTERVAL_SECONDS, WAIT_NOTICE_SECONDS = 20, 30


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours, according to its magnitude."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


class SweepProgress:
    """Shows a progress bar on a terminal, and otherwise prints a status line periodically."""

    def __init__(self, estimates: Mapping[str, float], worker_count: int, console: Console) -> None:
        self._estimates, self._worker_count, self._console = estimates, worker_count, console
        self._total = sum(estimates.values())
        self._finished_count = self._failed_count = 0
        self._estimated_total = self._actual_total = 0.0
        self._printed_at, self._printed_text = time.monotonic(), ""
        self._unmet_since: dict[str, float] = {}
        self.bar = Progress(
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
            console=console,
            disable=not console.is_terminal,
            refresh_per_second=2,
        )
        self._task = self.bar.add_task(self._format_status(), total=self._total)

    def advance(self, run_id: str, seconds: float | None) -> None:
        """Count `run_id` as finished after `seconds`, or as failed if `seconds` is None."""
        self._finished_count += 1
        if seconds is None:
            self._failed_count += 1
            self._total -= self._estimates[run_id]
        else:
            self._estimated_total += self._estimates[run_id]
            self._actual_total += seconds

    def show(self, unmet: Sequence[str], prerequisite_status: str = "") -> str:
        """Display and return the status line. `unmet` lists the requests that have no worker."""
        now = time.monotonic()
        self._unmet_since = {request: self._unmet_since.get(request, now) for request in unmet}
        notices = [
            f"waiting for a worker with {request}"
            for request, since in self._unmet_since.items()
            if now - since > WAIT_NOTICE_SECONDS
        ]
        text = "; ".join(filter(None, [self._format_status(), prerequisite_status, *notices]))
        self.bar.update(
            self._task, total=self._total, completed=self._estimated_total, description=text
        )
        is_due = now - self._printed_at > PRINT_INTERVAL_SECONDS and text != self._printed_text
        if is_due and not self._console.is_terminal:
            self._printed_at, self._printed_text = now, text
            self._console.print(text)
        return text

    def _format_status(self) -> str:
        ratio = self._actual_total / self._estimated_total if self._estimated_total else 1.0
        remaining = max(0, self._total - self._estimated_total) * ratio / self._worker_count
        failed = f", {self._failed_count} failed" if self._failed_count else ""
        counts = f"{self._finished_count:,} of {len(self._estimates):,} runs{failed}"
        return f"{counts}, about {format_duration(remaining)} left"
