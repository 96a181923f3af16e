"""The CPU time and peak memory of a run of each method, beside its baseline's.

    python -m benchmarks.method_costs --data DIR [--rows NAME ...] [--set AXIS=VALUE ...]

Each run is one epoch of SST-2 on one thread, in a process of its own. Predictors and surprisal are
computed beforehand, and a run's time includes reading them from the cache.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from harness.data.directory import DataDirectory
from harness.study.cells import build_cell
from harness.study.inputs import Inputs
from harness.study.loader import parse_option
from harness.sweep.prerequisites import resolve_input
from harness.training.run import Run
from harness.training.runtime import configure_worker_process
from harness.training.spec import RunSpec

COMMON_AXES = {
    "task": "sst2",
    "encoder": "bilstm",
    "method": "none",
    "measure": "total",
    "epochs": 1,
    "min_epoch_steps": 50,
    "precision": "float32",
}
SIZES = {"small": {"k": 200, "corpus": "provo"}, "large": {"k": 6400, "corpus": "geco_total"}}
BERT = {"encoder": "google/bert_uncased_L-2_H-128_A-2"}
DECODER = {"encoder": "distilbert/distilgpt2"}
RATIO_COLUMNS = ("seconds", "peak_mb")
PRELOADED_MODULES = ["__main__", "torch._dynamo", "transformers.modeling_utils"]
"""Imported once, by the server that forks the runs, as a sweep's workers are reused."""


class Row(NamedTuple):
    axes: Mapping[str, Any]
    baseline: str


ROWS = {
    "none": Row({}, "none"),
    "auxiliary": Row({"method": "auxiliary"}, "none"),
    "continuous": Row({"method": "auxiliary", "target": "continuous"}, "auxiliary"),
    "early+late": Row({"method": "auxiliary", "measure": "early+late"}, "auxiliary"),
    "surprisal": Row({"method": "auxiliary", "signal": "surprisal"}, "auxiliary"),
    "residual": Row({"method": "auxiliary", "signal": "residual"}, "auxiliary"),
    "lexicon": Row({"method": "lexicon"}, "none"),
    "lexicon-residual": Row({"method": "lexicon", "signal": "residual"}, "lexicon"),
    "predicted": Row({"method": "predicted"}, "none"),
    "pooling": Row({"pooling": "attention"}, "none"),
    "attention": Row({"method": "attention"}, "pooling"),
    "bert-pooling": Row(BERT | {"pooling": "attention"}, "bert-pooling"),
    "bert-attention": Row(BERT | {"method": "attention"}, "bert-pooling"),
    "decoder": Row(DECODER, "decoder"),
    "lora": Row(DECODER | {"adapter": "lora"}, "decoder"),
}


def measure_run(spec: RunSpec, inputs: Mapping[str, Any]) -> dict[str, float]:
    """Train `spec` on its unresolved `inputs`, and return this process's CPU time and peak RSS."""
    configure_worker_process()
    started = time.process_time()
    resolved = {key: resolve_input(value) for key, value in inputs.items()}
    cache_seconds = time.process_time() - started
    Run(spec, resolved).finish()
    return {
        "seconds": time.process_time() - started,
        "cache_seconds": cache_seconds,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measure_cell(inputs: Inputs, axes: Mapping[str, Any]) -> dict[str, float]:
    """Return `measure_run` of the cell of `axes` in a new process, or {} if it cannot run."""
    cell = build_cell(axes)
    if reason := inputs.get_skip_reason(cell):
        print(f"Skipped: {reason}.")
        return {}
    keys = inputs.load_input_keys(cell.task, cell.encoder, cell.method)
    objects = {key: inputs.objects[key] for _, key in keys}
    for value in objects.values():
        resolve_input(value)  # fills the cache
    spec = RunSpec(cell.task, cell.encoder, cell.method, cell.training, keys, axes["k"], 0, 0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measure_run, spec, objects).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--set", nargs="+", default=[], metavar="AXIS=VALUE")
    arguments = parser.parse_args()
    options = (parse_option("--set", option) for option in arguments.set)
    overrides = {axis: value for axis, (value,) in options}
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    inputs = Inputs(DataDirectory(arguments.data))

    @cache
    def measure_row(size: str, name: str) -> dict[str, float]:
        return measure_cell(inputs, COMMON_AXES | SIZES[size] | dict(ROWS[name].axes) | overrides)

    rows = []
    for size in arguments.sizes:
        for name in arguments.rows:
            if costs := measure_row(size, name):
                baseline = measure_row(size, ROWS[name].baseline)
                ratios = {f"{key}_ratio": costs[key] / baseline[key] for key in RATIO_COLUMNS}
                rows.append({"size": size, "row": name, "baseline": ROWS[name].baseline})
                rows[-1] |= costs | ratios
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
