"""Process isolation and timing for the speed benchmarks."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch


def create_process_pool(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def run_in_subprocess(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call `function` in a new process, so that no settings or warm caches carry over."""
    with create_process_pool(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def measure_seconds(
    function: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    started = clock()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return clock() - started


def print_comparison(title: str, harness_seconds: float, peer_seconds: float | None) -> None:
    suffix = (
        f", peer {peer_seconds:.2f} s: {peer_seconds / harness_seconds:.2f}x"
        if peer_seconds
        else ""
    )
    print(f"{title}: ours {harness_seconds:.2f} s{suffix}", flush=True)
