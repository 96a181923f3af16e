"""External monitoring of a process's wall time and peak memory."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def monitor_process(
    process: psutil.Popen, *, with_children: bool = False, until: Callable[[], bool] = bool
) -> tuple[float, int]:
    """Return the seconds and peak RSS bytes. Sampled, as ru_maxrss starts at the parent's."""
    started, peak = time.perf_counter(), 0
    while process.poll() is None and not until():
        with suppress(psutil.Error):
            process_tree = [process, *(process.children(recursive=True) if with_children else ())]
            peak = max(peak, sum(member.memory_info().rss for member in process_tree))
        time.sleep(min(0.2, (time.perf_counter() - started) / 20))
    return time.perf_counter() - started, peak
