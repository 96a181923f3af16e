"""Trains 24 baselines of each setting, and tests random splits of them against each other.

python -m benchmarks.baseline_splits --data DIR --out DIR
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import harness
from benchmarks.error_rates import ALPHA, build_contrasts
from harness.analysis.comparisons import add_test_results
from harness.analysis.metrics import METRICS, JackknifeScores
from harness.analysis.paired_differences import RunTable, compute_contrast_statistics
from harness.analysis.significance import Differences, estimate_gain
from harness.store.store import Store

RUN_COUNT, SPLIT_COUNT, GRID_COUNT, CELL_COUNT = 24, 10_000, 250, 24
SETTINGS = {
    "tagger": {"task": "pos", "k": 200},
    "small-bert": {
        "task": "sst2",
        "k": 200,
        "encoder": "google/bert_uncased_L-2_H-128_A-2",
        "learning_rate": 0.004,
        "epochs": 5,
        "dev_size": 200,
    },
}


def analyze_sample(
    runs: pd.DataFrame, scores: dict[str, JackknifeScores], rows: np.ndarray
) -> pd.DataFrame:
    """Test the `runs` at `rows` [cells, seeds] against those of the first cell."""
    cell, seed = np.indices(rows.shape).reshape(2, -1)
    table = RunTable(runs.iloc[rows.ravel()].assign(cell=cell, seed=seed))
    contrasts = build_contrasts([0] * (len(rows) - 1))
    terms = [contrast.build_terms(["task"] * len(rows)) for contrast in contrasts]
    hypotheses = pd.DataFrame(map(vars, contrasts)).assign(family_size=len(contrasts))
    statistics = compute_contrast_statistics(terms, table, scores.__getitem__)
    return add_test_results(hypotheses, statistics, ALPHA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for name, axes in SETTINGS.items():
        study = harness.load_study(
            Path(__file__).with_name("baselines.yaml"),
            data=options.data,
            set=axes | {"seeds": RUN_COUNT},
        )
        runs = study.sweep(options.out / name, quiet=True).runs.assign(choice=0)
        store = Store((options.out / name).resolve())
        (task,) = store.read_manifest().metadata.tasks.values()
        gold = store.read_test_labels(task.checksum)
        scores = {
            run_id: METRICS[task.metric].jackknife(gold, store.read_record(run_id).predictions)
            for run_id in runs["run_id"]
        }
        print(f"{name}: {runs['degenerate'].sum()} of {len(runs)} runs are degenerate", flush=True)
        rng = np.random.default_rng(0)
        for seeds in (5, 10):
            ordered = [scores[run_id] for run_id in runs["run_id"]]
            halves = (
                rng.permutation(RUN_COUNT)[: 2 * seeds].reshape(2, -1) for _ in range(SPLIT_COUNT)
            )
            # A single contrast has no like contrasts, so its own estimate is final.
            p_values = [
                estimate_gain(
                    Differences.from_scores(*([ordered[i] for i in half] for half in split))
                ).p
                for split in halves
            ]
            grids = (
                rng.integers(RUN_COUNT, size=(1 + CELL_COUNT, seeds)) for _ in range(GRID_COUNT)
            )
            verdicts = (analyze_sample(runs, scores, rows)["verdict"] for rows in grids)
            grid_rate = np.mean([column.isin(["helps", "hurts"]).any() for column in verdicts])
            print(
                f"  {seeds} runs per arm: a star in {np.mean(np.array(p_values) < ALPHA):.1%} of "
                f"splits, and in {grid_rate:.1%} of resampled 24-cell grids",
                flush=True,
            )


if __name__ == "__main__":
    main()
