"""Sends SIGTERM to every process of a sweep, as a job scheduler does, and checks how it ends.

    python -m benchmarks.job_termination --rounds 30 --parallel 2

It needs Linux namespaces. Each sweep has its own, in which its parent is PID 1.
"""

import argparse
import os
import random
import select
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from harness.store.lease import LEASE_FILE
from harness.store.store import Store
from tests.support.builders import HARNESS, write_study
from tests.support.sandbox import UNSHARE, wait_until

GRID = {"method": "auxiliary", "corpus": "planted", "lambda": [0.5, 2]}
ORDERS = ("children first", "parent first", "shuffled")
# It stays alive after the sweep, because the exit of PID 1 would kill any process that was left.
INIT_SCRIPT = 'ip link set lo up; "$@" < /dev/null > log 2>&1; echo $?; read _'
ONE_CORE_JOB = {"SLURM_CPUS_PER_TASK": "1"}
"""Most of a round's time goes to starting workers, so there is only one."""
TIMEOUT_SECONDS = 900


@dataclass(frozen=True)
class StopResult:
    order: str
    seconds: float
    has_report: bool
    """False if the sweep left the report to `harness report`, because of its shutdown timeout."""
    problems: list[str]


def count_runs(out: Path) -> int:
    """Return the number of records in the output directory `out`."""
    return len(list(out.glob("store/runs/*.parquet")))


def find_scratch_directories(sweep: psutil.Process) -> list[Path]:
    """Return the temporary directory of each Ray supervisor among the descendants of `sweep`."""
    directories = []
    with suppress(psutil.NoSuchProcess):
        for process in sweep.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "harness.cluster.supervisor" in (arguments := process.cmdline()):
                    directories.append(Path(arguments[-1]))
    return directories


def terminate_job(sweep: psutil.Process, order: str, rng: random.Random) -> None:
    """Send SIGTERM to `sweep` and all its descendants, in one of `ORDERS`."""
    processes = [sweep, *sweep.children(recursive=True)]
    if order == "shuffled":
        rng.shuffle(processes)
    elif order == "children first":
        processes.reverse()
    for process in processes:
        if order == "children first" and process is sweep:
            time.sleep(rng.uniform(0, 1))
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def run_round(directory: Path, order: str, rng: random.Random) -> StopResult:
    """Start a sweep in `directory`, and terminate it once it has stored some runs."""
    study, out = write_study(directory, GRID, seeds=100), directory / "out"
    command = [*UNSHARE, "sh", "-c", INIT_SCRIPT, "sh", HARNESS, "sweep", study, "--out", out]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    options = {"cwd": directory, "env": os.environ | ONE_CORE_JOB, "text": True}
    with psutil.Popen([*command, "--yes"], **options, **pipes) as unshare:
        try:
            run_count = rng.randint(1, 4)
            has_exited = partial(select.select, [unshare.stdout], [], [], 0)
            wait_until(lambda: count_runs(out) >= run_count or has_exited()[0], TIMEOUT_SECONDS)
            assert count_runs(out) >= run_count, (directory / "log").read_text()
            (init,) = unshare.children()
            (sweep,) = (child for child in init.children() if HARNESS in child.cmdline())
            (scratch,), stored = find_scratch_directories(sweep), Store(out).list_run_ids()
            terminate_job(sweep, order, rng)
            started, exit_code = time.monotonic(), int(unshare.stdout.readline())
            seconds = time.monotonic() - started
            has_no_process = wait_until(lambda: not _list_live_descendants(init), 60)
        finally:
            unshare.kill()
    log = (directory / "log").read_text()
    has_report = "These results are partial" in log and (out / "report.pdf").exists()
    checks = {
        f"exit code {exit_code}": exit_code == 130,
        "no message": "Stopped. Finished runs are stored" in log,
        "a traceback": "Traceback" not in log,
        "neither a report nor a notice": has_report or "timed out before the report" in log,
        "the lease was left": not (out / "store" / LEASE_FILE).exists(),
        "a run was lost": stored <= Store(out).list_run_ids(),
        "a run was recorded as failed": not Store(out).read_failures(),
        "a process was left": has_no_process,
        "a temporary directory was left": not scratch.exists(),
    }
    problems = [problem for problem, passed in checks.items() if not passed]
    return StopResult(order, round(seconds, 1), has_report, problems)


def _list_live_descendants(process: psutil.Process) -> list[psutil.Process]:
    descendants = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE:
                descendants.append(child)
    return descendants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--parallel", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a new directory for the outputs and their logs")
    options = parser.parse_args()

    def run_numbered_round(number: int) -> bool:
        directory = (options.keep or Path(temporary)).resolve() / f"round-{number}"
        directory.mkdir(parents=True)
        result = run_round(directory, ORDERS[number % len(ORDERS)], random.Random(number))
        print(number, result, flush=True)
        return bool(result.problems)

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.parallel) as pool:
        failure_count = sum(pool.map(run_numbered_round, range(options.rounds)))
    raise SystemExit(f"{failure_count} failed." if failure_count else 0)


if __name__ == "__main__":
    main()
