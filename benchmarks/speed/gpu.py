"""Runs per hour on one GPU: harness runs are concurrent, as in a sweep; the peer's are serial.

Both sides train on `SyntheticData`, so no data directory is read.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.fine_tunes import time_trainer_run
from benchmarks.speed.floor import estimate_floor_seconds
from benchmarks.speed.our_runs import time_harness_run
from benchmarks.speed.plain_tagger import PlainTagger
from benchmarks.speed.stand_ins import SyntheticData
from benchmarks.speed.timing import create_process_pool
from harness.training.config import TrainingSettings

METHODS = {
    "none": {},
    "auxiliary": {},
    "lexicon": {},
    "scanpath": {"signal": "untrained"},
    "eda": {},
}
"""An untrained generator is sampled and tuned like a trained one, and needs no recorded paths."""


def benchmark_all(options: argparse.Namespace) -> None:
    for benchmark in (benchmark_fine_tunes, benchmark_methods, benchmark_taggers):
        benchmark(options)


def benchmark_fine_tunes(options: argparse.Namespace) -> None:
    with create_process_pool(options.sharing) as pool, create_process_pool(1) as peer_pool:
        for shape in options.shapes:
            with _write_encoder(shape, options) as data:
                for k in options.sizes:
                    ratios = []
                    for task in options.tasks:
                        axes = _build_axes(data, task, k, options)
                        rate = _measure_runs_per_hour(
                            partial(time_harness_run, data, **axes), pool, options.sharing
                        )
                        peer_rate = _measure_runs_per_hour(
                            partial(time_trainer_run, data, **axes), peer_pool, 1
                        )
                        floor = peer_pool.submit(estimate_floor_seconds, data, **axes).result()
                        title = f"{shape}, K = {k}, {task}, {3600 / rate / floor:.1f}x the floor"
                        _print_rates(title, rate, peer_rate, options)
                        ratios.append(rate / peer_rate)
                    mean = statistics.geometric_mean(ratios)
                    print(f"{shape}, K = {k}, geometric mean: {mean:.2f}x", flush=True)


def benchmark_methods(options: argparse.Namespace) -> None:
    """Time each method on the first of `options.shapes`, `options.sizes` and `options.tasks`."""
    shape, k, task = options.shapes[0], options.sizes[0], options.tasks[0]
    with create_process_pool(options.sharing) as pool, _write_encoder(shape, options) as data:
        for method, settings in METHODS.items():
            axes = _build_axes(data, task, k, options) | settings
            run = partial(time_harness_run, data, method=method, **axes)
            rate = _measure_runs_per_hour(run, pool, options.sharing)
            _print_rates(f"{shape}, K = {k}, {task}, method {method}", rate, None, options)


def benchmark_taggers(options: argparse.Namespace) -> None:
    axes = {"device": options.device, "epochs": 1 if options.small else TrainingSettings.epochs}
    axes |= {"k": 64 if options.small else "full"}
    data = SyntheticData(Path(), options.small)
    harness_run = partial(time_harness_run, data, task="pos", patience="none", **axes)
    with create_process_pool(options.sharing) as pool:
        rate = _measure_runs_per_hour(harness_run, pool, options.sharing)
    with create_process_pool(1) as pool:
        peer_rate = _measure_runs_per_hour(partial(_train_plain_tagger, data, **axes), pool, 1)
    _print_rates("POS tagger", rate, peer_rate, options)


@contextmanager
def _write_encoder(shape: str, options: argparse.Namespace) -> Iterator[SyntheticData]:
    with tempfile.TemporaryDirectory() as directory:
        data = SyntheticData(Path(directory), options.small)
        data.write_encoder(shape)
        yield data


def _build_axes(
    data: SyntheticData, task: str, k: int, options: argparse.Namespace
) -> dict[str, Any]:
    axes = {"task": task, "encoder": str(data.encoder_directory), "k": k // data.size_divisor}
    axes |= {"precision": "bfloat16", "device": options.device}
    return axes | ({"epochs": 1} if options.small else {})


def _print_rates(
    title: str, rate: float, peer_rate: float | None, options: argparse.Namespace
) -> None:
    suffix = f"; peer {peer_rate:.0f}: {rate / peer_rate:.2f}x" if peer_rate else ""
    print(
        f"{title}: {rate:.0f} runs an hour on {options.device}, {options.sharing} at once{suffix}",
        flush=True,
    )


def _measure_runs_per_hour(run: Callable, pool: Executor, process_count: int) -> float:
    """Return the throughput over two runs per process of `pool`, after one warm-up run each."""
    for seeds in (range(process_count), range(process_count, 3 * process_count)):
        started = time.perf_counter()
        for future in [pool.submit(run, seed=seed) for seed in seeds]:
            future.result()
    return 3600 * len(seeds) / (time.perf_counter() - started)


def _train_plain_tagger(
    data: SyntheticData, *, seed: int, device: str, epochs: int, k: int | str
) -> None:
    torch.manual_seed(seed)
    torch.backends.cudnn.allow_tf32 = False  # as in the harness
    tagger = PlainTagger(data, "pos", "none", "", device)
    train, dev, test = tagger.task.splits
    train = train if k == "full" else train.select(torch.arange(k).numpy())
    for held_out in [[dev]] * (epochs - 1) + [[dev, test]]:
        for batch in tagger.iterate_batches(train.text, train.labels):
            tagger.step(batch)
        with torch.no_grad():
            for split in held_out:
                for batch in tagger.iterate_batches(split.text, split.labels):
                    tagger.loss(batch, tagger.head, len(tagger.layers)).item()
