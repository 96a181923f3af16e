"""Times `harness report` on a store of simulated runs, and one contrast beside Multi-Bootstrap.

    python -m benchmarks.report_scale OUT [--tasks 10] [--multibootstrap DIR]

Each task adds 5,000 runs, with 2,000 test sentences each. No model is trained: predictions are the
labels with random errors. DIR holds multibootstrap.py, from google-research/language.
"""

import argparse
import sys
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.watching import monitor_process
from harness.analysis.metrics import METRICS, GoldLabels
from harness.analysis.significance import Differences, estimate_gain
from harness.data import simulated
from harness.store.records import RunRecord
from harness.store.store import Store
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import make_plan
from tests.support.builders import HARNESS

STUDY = """
description: Simulated predictions, to time the report. No model was trained.
margins: {{accuracy: 0.2}}
defaults: {{task: {tasks}, vectors: none, signal: [gaze, permuted], k: [50, 100, 200]}}
grids:
  - {{method: [auxiliary, lexicon], measure: [early, late], view: [mean, variance, union],
     lambda: [0.1, 0.3, 1]}}
  - {{method: lexicon, measure: total, view: [mean, variance, union]}}
  - {{method: lexicon, corpus: noise+planted}}
"""


def fill_store(out: Path, task_count: int) -> int:
    data, tasks = out / "data", [f"toy{n}" for n in range(task_count)]
    data.mkdir(parents=True)
    simulated.SPLIT_SIZES["test"] = 2000
    simulated.write_simulated_data(data, 0)
    for name in tasks:
        (data / name).symlink_to(simulated.TASK)
    (data / "scale.yaml").write_text(STUDY.format(tasks=tasks))
    plan = make_plan(load_study(data / "scale.yaml"), data)
    marked = replace(plan.source, study=plan.source.study.model_copy(update={"simulation": 0}))
    store, task, rng = Store(out), plan.inputs.data.get_task(tasks[0]), np.random.default_rng(0)
    store.write_test_labels(task)
    store.write_manifest(build_manifest(replace(plan, source=marked)))
    for run in plan.runs:
        params = run.spec.get_params()
        helped = params.get("corpus") == "planted" and params["signal"] == "gaze"
        skill = (
            0.8 + rng.normal(0, 0.003) + helped * (0.02 if params["method"] == "lexicon" else 0.008)
        )
        predictions = task.test.labels * (rng.random(len(task.test.labels), np.float32) < skill)
        record = RunRecord(
            run_id=run.spec.id,
            params=params,
            inputs=dict(run.spec.inputs),
            part_versions={run.spec.method.name: run.spec.method.version},
            machine={"simulated": "predictions"},
            curve=[],
            best_epoch=1,
            started=0,
            seconds=0,
            dev_score=100 * skill + rng.normal(),
            test_score=100 * (predictions == task.test.labels).mean(),
            degenerate=False,
            diagnostics={},
            predictions=predictions,
        )
        store.write_record(record)
    return len(plan.runs)


def time_multibootstrap(directory: Path) -> None:
    sys.path.insert(0, str(directory))
    from multibootstrap import multibootstrap

    rng = np.random.default_rng(0)
    labels, runs = (
        rng.integers(2, size=2000),
        pd.DataFrame({"seed": [*range(10)] * 2, "intervention": np.arange(20) >= 10}),
    )
    predicted = np.where(rng.random((20, 2000)) < 0.8, labels, 1 - labels)

    def run_harness_test() -> float:
        gold = GoldLabels(labels, np.ones(2000, bool), np.arange(2000))
        scores = [METRICS["accuracy"].jackknife(gold, run) for run in predicted]
        return estimate_gain(Differences.from_scores(scores[10:], scores[:10])).p

    def run_multibootstrap() -> object:
        return multibootstrap(
            runs,
            predicted,
            labels,
            lambda a, b: (a == b).mean(),
            paired_seeds=True,
            nboot=1000,
            verbose=False,
        )

    harness_seconds, peer_seconds = (
        min(timeit.repeat(function, number=1, repeat=7))
        for function in (run_harness_test, run_multibootstrap)
    )
    print(
        f"one contrast: {1000 * harness_seconds:.2f} ms; "
        f"Multi-Bootstrap: {1000 * peer_seconds:.0f} ms; "
        f"{peer_seconds / harness_seconds:.0f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--multibootstrap", type=Path)
    options = parser.parse_args()
    if options.multibootstrap:
        time_multibootstrap(options.multibootstrap)
    runs = fill_store(options.out.resolve(), options.tasks)
    report = psutil.Popen([HARNESS, "report", options.out])
    seconds, peak = monitor_process(report)
    assert report.returncode == 0
    print(f"{runs:,} runs: {seconds:.0f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
