"""CPU time from one fine-tune's end to the next one's first step, on SST-2 at K = 200."""

import argparse
import statistics
import time
from contextlib import suppress
from typing import Any
from unittest import mock

from torch import Tensor

from benchmarks.speed.fine_tunes import K
from benchmarks.speed.operations import ARMS
from benchmarks.speed.our_runs import build_spec
from harness.models.model import Model
from harness.training.run import Run

SEED_COUNT = 3


class FirstStepReached(Exception):
    pass


def benchmark_turnaround(options: argparse.Namespace) -> None:
    """Print medians over seeds, for a seed's first run in the worker and for its second."""
    axes = {"task": "sst2", "encoder": options.encoder, "k": K, "precision": options.precision}
    for index, (name, arm) in enumerate(ARMS.items()):
        seeds = range(index * SEED_COUNT, (index + 1) * SEED_COUNT)
        specs = [build_spec(options.data, seed=seed, **axes, **arm) for seed in seeds]
        pairs = [[_measure_turnaround(*spec) for _ in range(2)] for spec in specs]
        first, second = (
            [1000 * statistics.median(column) for column in zip(*timings, strict=True)]
            for timings in zip(*pairs, strict=True)
        )
        print(
            f"Turnaround, {name}: {second[0]:.0f} ms, or {first[0]:.0f} ms for a new seed, "
            f"and {second[1]:.0f} ms to copy the weights",
            flush=True,
        )


def _measure_turnaround(spec: Any, inputs: dict[str, Any]) -> tuple[float, float]:
    """Return the seconds to start and release a run besides copying its weights, and to copy."""
    copy_seconds, clone = 0.0, Tensor.clone

    def time_clone(tensor: Tensor, **options: Any) -> Tensor:
        nonlocal copy_seconds
        started = time.process_time()
        result = clone(tensor, **options)
        copy_seconds += time.process_time() - started
        return result

    with (
        mock.patch.object(Tensor, "clone", time_clone),
        mock.patch.object(Model, "encode", _stop_run),
    ):
        started = time.process_time()
        with suppress(FirstStepReached):
            Run(spec, inputs).finish()
        return time.process_time() - started - copy_seconds, copy_seconds


def _stop_run(*arguments: Any) -> None:
    raise FirstStepReached
