"""Tests whether a precision or a version of the training code lowers the score.

    harness sweep benchmarks/precision.yaml --data DIR --out NOW
    python -m benchmarks.score_costs NOW [EARLIER]

EARLIER is a sweep of the same study by the code before a change. bfloat16 is compared with
float32, and the present code with the earlier.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import harness
from harness.store.store import Store

PRINTED_COLUMNS = [
    "task",
    "system",
    "seeds",
    "score",
    "reference_score",
    "gain",
    "low",
    "high",
    "p",
]


def iterate_example_scores(out: Path, version: str) -> Iterator[pd.DataFrame]:
    store = Store(out.resolve())
    for run_id in store.list_run_ids().intersection(store.read_manifest().runs["run_id"]):
        record = store.read_record(run_id)
        params, gold = record.params, store.read_test_labels(record.inputs["task"])
        yield pd.DataFrame(
            {
                "system": f"{version} {params['precision']}",
                "task": params["task"],
                "seed": params["seed"],
                "example": np.arange(len(gold.labels)),
                "unit": gold.units,
                "score": 100.0 * (record.predictions == gold.labels),
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("now", type=Path)
    parser.add_argument("earlier", type=Path, nargs="?")
    options = parser.parse_args()
    runs = list(iterate_example_scores(options.now, "now"))
    pairs = [("now bfloat16", "now float32")]
    if options.earlier:
        runs += iterate_example_scores(options.earlier, "earlier")
        pairs += [
            (f"now {precision}", f"earlier {precision}") for precision in ("float32", "bfloat16")
        ]
    for (system, reference), (_, rows) in product(pairs, pd.concat(runs).groupby("task")):
        if {system, reference} <= set(rows["system"]):
            both = rows[rows["system"].isin([system, reference])]
            comparisons = harness.compare(both, baseline=reference).comparisons
            print(f"Against {reference}:")
            print(comparisons[PRINTED_COLUMNS].round(3).to_string(index=False))


if __name__ == "__main__":
    main()
