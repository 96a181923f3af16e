"""The golden cases, and the command that records their expected values.

`python -m tests.golden.cases` rewrites `demo_run_ids.txt` and `runs.json`. It refuses to record a
different result under an unchanged run id: raise the `version` of the changed part first.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch

from harness.data.directory import DataDirectory, SimulatedDirectory
from harness.study.loader import load_study
from harness.study.plan import make_plan
from tests.support.runs import build_run
from tests.support.toy_data import write_toy_data

GOLDEN = Path(__file__).parent
LOSS_TOLERANCE = 1e-3
"""Relative. Processors round differently, by about 1e-6 over these few steps."""
MIN_PREDICTION_AGREEMENT = 0.98
"""Rounding can reorder two nearly equal logits."""
PREDICTION_COUNT = 100

# micro-bert takes the unpadded fast path, and micro-electra the Hugging Face forward pass.
ENCODER_TASKS = [
    ("bilstm", "toy"),
    ("bilstm", "rte"),
    ("micro-bert", "toy"),
    ("micro-bert", "rte"),
    ("micro-electra", "stsb"),
]
CASES = [
    {"encoder": encoder, "task": task, "method": method}
    for encoder, task in ENCODER_TASKS
    for method in ("none", "auxiliary", "lexicon", "scanpath", "eda")
    if (task, method) != ("toy", "eda")
] + [
    {"method": "none", "seed": 1, "rerun": 1},
    {"method": "auxiliary", "signal": "permuted", "view": "union", "draw": 1},
    {"method": "lexicon", "signal": "surface", "view": "variance", "measure": "late"},
    {"method": "lexicon", "bins": "paper", "measure": "total"},
    {"method": "scanpath", "signal": "permuted", "generator": "frozen"},
    {"method": "scanpath", "signal": "untrained"},
    {"method": "scanpath", "signal": "surface", "encoder": "micro-bert", "placement": 1},
    {"method": "attention", "task": "rte"},
    {"method": "attention", "task": "rte", "encoder": "micro-bert"},
    {"method": "predicted"},
    {"method": "auxiliary", "target": "continuous", "measure": "early+late"},
    {"method": "lexicon", "target": "continuous", "measure": "early+late"},
    {"method": "lexicon", "encoder": "micro-gpt2", "adapter": "lora", "lora_dropout": 0.1},
    {"method": "auxiliary", "task": "rte", "encoder": "micro-gpt2", "adapter": "lora"},
    {"method": "none", "encoder": "micro-bert", "weight_decay": 1.0, "warmup_ratio": 0.3},
]


def format_case_name(case):
    return " ".join(f"{axis}={value}" for axis, value in case.items())


def list_demo_run_ids():
    return [run.spec.id for run in make_plan(load_study("demo", quick=True)).runs]


def add_golden_encoders(toy_data, directory):
    """Return a copy of `toy_data` in `directory`, with the committed encoders added."""
    shutil.copytree(toy_data.path, directory)
    shutil.copytree(GOLDEN / "encoders", directory, dirs_exist_ok=True)
    return DataDirectory(directory)


def train_case(data, case):
    run = build_run(data, epochs=2, generator_encoder="micro-bert", **case)
    result = run.finish()
    losses = [[point["task_loss"], point["method_loss"]] for point in result.curve]
    return {
        "run_id": run.spec.id,
        "losses": np.ravel(losses).round(6).tolist(),
        "predictions": [
            round(value, 5) for value in result.predictions[:PREDICTION_COUNT].tolist()
        ],
    }


def is_same_result(actual, expected):
    agreement = np.isclose(actual["predictions"], expected["predictions"], rtol=0, atol=1e-3).mean()
    return agreement >= MIN_PREDICTION_AGREEMENT and np.allclose(
        actual["losses"], expected["losses"], rtol=LOSS_TOLERANCE, atol=0
    )


def read_expected_runs():
    return json.loads((GOLDEN / "runs.json").read_bytes())


def record_expected_values(directory):
    toy_data = write_toy_data(directory / "toy", SimulatedDirectory(0))
    data = add_golden_encoders(toy_data, directory / "golden")
    previous = {run["run_id"]: run for run in read_expected_runs().values()}
    lines = []
    for case in CASES:
        name, actual = format_case_name(case), train_case(data, case)
        recorded = previous.get(actual["run_id"], actual)
        if not is_same_result(actual, recorded):
            raise SystemExit(f"{name}: the result changed and the run id did not. Raise `version`.")
        lines.append(f"{json.dumps(name)}: {json.dumps(recorded, separators=(',', ':'))}")
    (GOLDEN / "runs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (GOLDEN / "demo_run_ids.txt").write_text("\n".join(list_demo_run_ids()) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["HARNESS_CACHE"] = temporary_directory
        record_expected_values(Path(temporary_directory))
