"""CPU utilization: the fraction of core time spent in runs, over one `harness sweep`."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.speed.timing import measure_seconds
from harness.cluster.local_resources import count_available_cores
from harness.store.store import Store
from tests.support.builders import HARNESS

STUDY = Path(__file__).parents[1] / "busy_share.yaml"


def benchmark_utilization(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(options.out or scratch).resolve()
        store = Store(out)
        existing_ids = store.list_run_ids()
        command = [HARNESS, "sweep", STUDY, "--out", out, "--yes", "--data", options.data]
        wall_seconds = measure_seconds(
            lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        )
        run_seconds = [
            store.read_record(run_id).seconds for run_id in store.list_run_ids() - existing_ids
        ]
    cores = count_available_cores()
    utilization = sum(run_seconds) / (cores * wall_seconds)
    print(
        f"{len(run_seconds)} runs in {wall_seconds:.0f} s on {cores} cores: {utilization:.1%} busy",
        flush=True,
    )
