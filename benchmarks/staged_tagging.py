"""Compares a staged sweep of a real tagging study with the whole study.

    python -m benchmarks.staged_tagging --data DIR --out DIR

The whole study, `staged_tagging.yaml`, is trained once into OUT, in about 15 minutes on one core.
Runs repeat exactly, so the staged sweep's rounds then take their records from there.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch

from harness.analysis.comparisons import PRIMARY
from harness.cluster.resources import Capacity, NodeType
from harness.results import load_results
from harness.store.checkpoints import Checkpoints
from harness.store.filesystem import FileSystem
from harness.store.store import Store
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import Plan, make_plan
from harness.sweep.rounds import Rounds
from harness.sweep.run_executor import RunExecutor

STUDY = Path(__file__).with_suffix(".yaml")
KEYS = ["method", "measure", "view", "against"]


def create_store(plan: Plan, directory: Path) -> Store:
    store = Store(directory)
    store.create()
    store.write_test_labels(plan.inputs.data.get_task("pos"))
    store.write_manifest(build_manifest(plan))
    return store


def train_whole_study(plan: Plan, directory: Path) -> Store:
    store, checkpoints = create_store(plan, directory), Checkpoints(FileSystem(directory) / "store")
    done = store.list_run_ids()
    for spec in (run.spec for run in plan.runs if run.spec.id not in done):
        executor = RunExecutor(spec, checkpoints, print)
        store.write_record(executor.execute_run(plan.inputs.objects, "cpu", may_resume=False))
    return store


def replay_staged_sweep(plan: Plan, whole: Store, directory: Path) -> Store:
    store = create_store(plan, directory)
    rounds = Rounds(plan, store.read_manifest(), Capacity([NodeType({"CPU": 1})]), print)
    for workload in rounds.iterate_workloads(store, ()):
        for spec in workload.specs:
            store.write_record(whole.read_record(spec.id))
    return store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)
    whole_store = train_whole_study(make_plan(load_study(STUDY), options.data), options.out)
    plan = make_plan(load_study(STUDY, replace="allocation=staged"), options.data)
    with TemporaryDirectory() as directory:
        staged = load_results(replay_staged_sweep(plan, whole_store, Path(directory)))
    whole = load_results(whole_store)

    done_count = staged.status_counts["done"]
    print(f"Staged: {done_count} of {len(whole.runs)} runs, {done_count / len(whole.runs):.1%}.")
    columns = ["seeds", "gain", "p_adjusted", "verdict", "beats_baseline_and_controls"]
    both = whole.comparisons[[*KEYS, "family", *columns]].join(
        staged.comparisons[columns], suffixes=("", "_staged")
    )
    primary = both[both["family"] == PRIMARY]
    print(f"\nPrimary contrasts\n{primary.round(3).to_string(index=False)}")
    staged_verdicts = both["verdict_staged"].mask(both["seeds_staged"] == 0, "not run")
    table = pd.crosstab([both["against"], both["verdict"]], staged_verdicts)
    print(f"\nAll contrasts\n{table.to_string()}")


if __name__ == "__main__":
    main()
