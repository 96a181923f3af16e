"""Injects seeded faults into sweeps, and compares the results with an uninterrupted sweep's.

    python -m benchmarks.faults --rounds 8

It needs Linux namespaces. A round fills one output, and injects each of five kinds of fault once,
in random order. The sweep is started again after each fault that ends it. Every second round runs
under Ray's real autoscaler.
"""

import argparse
import os
import random
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.job_termination import (
    ONE_CORE_JOB,
    count_runs,
    find_scratch_directories,
    terminate_job,
)
from harness.store.store import Store
from tests.support.builders import HARNESS, get_unique_logged_ids, read_scores, write_study
from tests.support.local_cluster import (
    CPU_NODE,
    drain_nodes,
    list_worker_raylets,
    start_autoscaled_cluster,
)
from tests.support.sandbox import Sandbox, wait_until

GRID = {"method": "auxiliary", "corpus": "planted", "lambda": [0.5, 2], "epochs": 3}
EXIT_CODES = {
    "machine": {"worker": None, "node": 1, "ray driver": 1, "driver": -9, "sigterm": 130},
    "cluster": {"worker": None, "node": None, "drain": None, "driver": -9, "sigterm": 130},
}
"""By location, the faults and the sweep's expected exit code, or None if it must continue."""
TIMEOUT_SECONDS = 900


@dataclass
class RoundResult:
    location: str
    faults: list[tuple[str, int]] = field(default_factory=list)
    """Each fault, with the number of runs that were stored before it."""
    preempted_workers: int = 0
    resumed_from_checkpoints: int = 0
    problems: list[str] = field(default_factory=list)


class ReferenceStudy:
    """A study, with the reference scores of an uninterrupted sweep."""

    def __init__(self, directory: Path, seeds: int) -> None:
        self.directory, self._study = directory, write_study(directory, GRID, seeds=seeds)
        (directory / "hidden").mkdir()
        self._environment = os.environ | ONE_CORE_JOB | {"HARNESS_LONG_RUN_SECONDS": "0"}
        with Sandbox() as sandbox:
            assert self.start(sandbox, self._environment, "reference").wait() == 0
        self.scores = read_scores(directory / "reference")

    def start(self, sandbox: Sandbox, environment: dict, out: str) -> psutil.Popen:
        with (self.directory / f"{out}.log").open("a") as log:
            command = (HARNESS, "sweep", self._study, "--out", out)
            return sandbox.start(
                *command, cwd=self.directory, env=environment, stdout=log, stderr=subprocess.STDOUT
            )

    @contextmanager
    def open_sandbox(self, location: str) -> Iterator[tuple[Sandbox, dict]]:
        with Sandbox() as sandbox, ExitStack() as stack:
            environment = self._environment
            if location == "cluster":
                types, hidden = {"cpu": (CPU_NODE, 2)}, self.directory / "hidden"
                cluster = stack.enter_context(
                    start_autoscaled_cluster(sandbox, types, hidden, environment)
                )
                environment = cluster.environment
            yield sandbox, environment

    def run_round(
        self, name: str, location: str, faults: Sequence[str], rng: random.Random
    ) -> RoundResult:
        """Sweep into the output `name` until it is complete, and inject `faults` in order."""
        out, result = self.directory / name, RoundResult(location)
        run_counts = sorted(rng.sample(range(1, len(self.scores) // 2), len(faults)))
        if faults[-1] == "driver" and rng.random() < 0.5:
            run_counts[-1] = len(self.scores)  # while the report is written
        with (
            self.open_sandbox(location) as (sandbox, environment),
            track_record_mtimes(out) as mtimes,
        ):
            sweep, is_new = self.start(sandbox, environment, name), True
            for fault, run_count in zip(faults, run_counts, strict=True):
                if is_new and fault == "driver" and rng.random() < 0.5:
                    time.sleep(rng.uniform(0.3, 8))  # during start-up
                else:
                    _wait_for_runs(sweep, out, max(run_count, count_runs(out) + 1), rng)
                assert sweep.poll() is None, f"the sweep ended before the fault '{fault}'"
                result.faults.append((fault, count_runs(out)))
                scratch_directories = find_scratch_directories(sweep)
                _inject_fault(fault, sweep, sandbox, environment, location, rng)
                if is_new := (expected := EXIT_CODES[location][fault]) is not None:
                    problems = _check_exit(sweep, expected, sandbox, location, scratch_directories)
                    result.problems += [f"{fault}: {problem}" for problem in problems]
                    sweep = self.start(sandbox, environment, name)
            wait_until(lambda: find_scratch_directories(sweep) or sweep.poll() is not None, 300)
            scratch_directories = find_scratch_directories(sweep)
            result.problems += _check_exit(sweep, 0, sandbox, location, scratch_directories)
        checks = {
            "a stored run was trained again": all(len(times) == 1 for times in mtimes.values()),
            "the scores differ": read_scores(out) == self.scores,
            "MLflow differs": get_unique_logged_ids(out) == set(self.scores),
            "a checkpoint was left": not any(out.glob("store/checkpoints/*")),
        }
        result.problems += [problem for problem, passed in checks.items() if not passed]
        records = map(Store(out).read_record, self.scores)
        result.resumed_from_checkpoints = sum(bool(record.resumed_at) for record in records)
        result.preempted_workers = (out / "sweep.log").read_text().count("Worker preempted")
        return result


def _wait_for_runs(sweep: psutil.Popen, out: Path, run_count: int, rng: random.Random) -> None:
    """Wait by run count, so that the machine's load does not move a fault to another phase."""
    wait_until(lambda: count_runs(out) >= run_count or sweep.poll() is not None, TIMEOUT_SECONDS)
    time.sleep(rng.uniform(0, 0.3))


def _inject_fault(
    fault: str,
    sweep: psutil.Popen,
    sandbox: Sandbox,
    environment: dict,
    location: str,
    rng: random.Random,
) -> None:
    (driver,) = sweep.children()
    if fault == "sigterm":
        terminate_job(driver, "children first", rng)
        return
    if fault == "driver":
        killed = [driver]
    elif fault == "ray driver":
        killed = sandbox.list_processes("harness.cluster.ray_driver")
    else:
        worker = wait_until(lambda: _suspend_training_worker(sandbox, rng))
        raylet = next(parent for parent in worker.parents() if parent.name() == "raylet")
        assert location == "machine" or raylet in list_worker_raylets(sandbox)
        if fault == "drain":
            drain_nodes(sandbox, environment, [raylet])
            raylet.terminate()
        killed = [raylet, *raylet.children(recursive=True)] if fault == "node" else [worker]
    for process in killed:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _suspend_training_worker(sandbox: Sandbox, rng: random.Random) -> psutil.Process | None:
    """Suspend a worker in the middle of a run, so that the run cannot finish before the fault."""
    if workers := sandbox.list_processes("Trainable.train"):
        worker = rng.choice(workers)
        with suppress(psutil.NoSuchProcess):
            worker.suspend()
            wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
            if worker in sandbox.list_processes("Trainable.train"):
                return worker
            worker.resume()
    return None


def _check_exit(
    sweep: psutil.Popen, expected: int, sandbox: Sandbox, location: str, scratch: list[Path]
) -> list[str]:
    """Wait for `sweep`, and return what is wrong with its exit code or its cleanup."""
    exit_code = sweep.wait(TIMEOUT_SECONDS)
    # A cluster's own processes remain.
    patterns = ("Trainable", "bin/harness", "-m harness.") if location == "cluster" else ("",)
    checks = {
        f"exit code {exit_code}": exit_code == expected,
        "a process was left": wait_until(lambda: not any(map(sandbox.list_processes, patterns))),
        "a temporary directory was left": not any(path.exists() for path in scratch),
    }
    return [problem for problem, passed in checks.items() if not passed]


@contextmanager
def track_record_mtimes(out: Path) -> Iterator[dict[str, set[int]]]:
    """The driver writes each result that it gets, so a run trained twice has two write times."""
    mtimes: dict[str, set[int]] = defaultdict(set)
    stop_event = threading.Event()

    def poll_records() -> None:
        while True:
            is_last = stop_event.wait(0.1)
            for path in out.glob("store/runs/*.parquet"):
                mtimes[path.name].add(path.stat().st_mtime_ns)
            if is_last:
                return

    watcher = threading.Thread(target=poll_records)
    watcher.start()
    try:
        yield mtimes
    finally:
        stop_event.set()
        watcher.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--first", type=int, default=0, help="the first round's number and seed")
    parser.add_argument("--keep", type=Path, help="a new directory for the outputs and their logs")
    options, failure_count = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as temporary:
        directory = options.keep or Path(temporary)
        directory.mkdir(exist_ok=True)
        study = ReferenceStudy(directory.resolve(), seeds=12)
        for number in range(options.first, options.first + options.rounds):
            rng, location = random.Random(number), ("cluster", "machine")[number % 2]
            faults = rng.sample(list(EXIT_CODES[location]), len(EXIT_CODES[location]))
            result = study.run_round(f"round-{number}", location, faults, rng)
            failure_count += bool(result.problems)
            print(number, result, flush=True)
    raise SystemExit(f"{failure_count} failed." if failure_count else 0)


if __name__ == "__main__":
    main()
