"""The contract of every method, on every encoder, task kind and available device.

The cells cover pairs, not the whole product: each method meets each encoder and each task.
"""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.analysis.metrics import METRICS
from harness.methods.registry import METHODS
from harness.study.axes import get_axis_parsers
from harness.training.checkpoint import CheckpointSaver, load_checkpoint
from harness.training.loop import predict
from tests.support.runs import build_run, compute_fingerprint, parametrize_devices

TASKS = ["toy", "rte", "stsb", "sst2"]
SENTENCE_METHODS = ["eda", "attention"]
LORA = {"adapter": "lora", "lora_dropout": 0.1}
SURPRISAL = {"surprisal_model": "tiny-gpt2"}


def define_cell(method, encoder, task, **axes):
    return {"encoder": encoder, "task": task, "method": method, **axes}


def list_method_cells(index, method):
    """Return a cell for each kind of encoder. `index` rotates the tasks and the decoder."""
    encoders = ["bilstm", "tiny-bert", "tiny-electra", ["tiny-gpt2", "tiny-llama"][index % 2]]
    tasks = np.roll(TASKS, index).tolist()
    if method in SENTENCE_METHODS:
        tasks[tasks.index("toy")] = "sst2"
    return [define_cell(method, *pair) for pair in zip(encoders, tasks, strict=True)]


CELLS = [cell for pair in enumerate(METHODS) for cell in list_method_cells(*pair)] + [
    define_cell("auxiliary", "bilstm", "toy", signal="planted"),
    define_cell("lexicon", "tiny-bert", "toy", signal="planted"),
    define_cell("lexicon", "bilstm", "stsb", signal="planted", target="continuous"),
    define_cell("attention", "tiny-bert", "rte", signal="planted"),
    define_cell("auxiliary", "tiny-bert", "toy", target="continuous", measure="early+late"),
    define_cell("lexicon", "bilstm", "toy", measure="go_past+skip", readers="3@0"),
    define_cell("auxiliary", "bilstm", "sst2", signal="residual", **SURPRISAL),
    define_cell("attention", "bilstm", "sst2", signal="surprisal", target="bins", **SURPRISAL),
    define_cell("scanpath", "tiny-gpt2", "toy", placement=1),
    define_cell("scanpath", "tiny-bert", "rte", pooling="attention"),
    define_cell("auxiliary", "tiny-gpt2", "sst2", gaze_layer=1, **LORA),
    define_cell("lexicon", "tiny-llama", "toy", **LORA),
]
SST2_CELLS = [
    define_cell(method, ["bilstm", "tiny-bert"][index % 2], "sst2")
    for index, method in enumerate(METHODS)
]
"""One cell for each method, on alternating encoders."""
OTHER_ENCODER_CELLS = [
    cell | {"encoder": "tiny-bert" if cell["encoder"] == "bilstm" else "bilstm"}
    for cell in SST2_CELLS
]


def parametrize_cells(cells):
    return pytest.mark.parametrize(
        "cell", cells, ids=lambda cell: " ".join(map(str, cell.values()))
    )


def build_baseline(data, device="cpu", *, arm):
    """Return the baseline of the cell `arm`, which keeps that cell's pooling."""
    pooling = arm.get("pooling", "attention" if arm["method"] == "attention" else "default")
    return build_run(data, device, **arm | {"method": "none", "pooling": pooling})


@parametrize_devices
@parametrize_cells(CELLS)
def test_run_learns_deterministically_and_predicts_without_additions(toy_data, cell, device):
    cell, task = cell | {"epochs": 5}, toy_data.get_task(cell["task"])
    run = build_run(toy_data, device, **cell)
    result = run.finish()
    assert result.curve[-1]["task_loss"] < 0.9 * result.curve[0]["task_loss"]
    assert len(result.predictions) == len(task.test.labels)

    # Neither torch's global generator nor the test labels may affect training.
    torch.manual_seed(123)
    relabeled = replace(task, test=replace(task.test, labels=np.roll(task.test.labels, 1)))
    repeated = build_run(toy_data, device, replaced_task=relabeled, **cell).finish()
    assert compute_fingerprint(repeated) == compute_fingerprint(result)
    score = METRICS[task.metric].score(relabeled.test.gold, result.predictions)
    assert repeated.test_score == score

    run.model.additions.clear()
    predictions = predict(run.model, run.model.tokenize(task.test.text), "float32")
    assert np.array_equal(predictions, result.predictions)


@pytest.mark.parametrize("task", TASKS)
def test_test_sentences_have_no_gaze(toy_data, task):
    texts = toy_data.get_task(task).test.text, toy_data.get_corpus("planted").text
    assert not set.intersection(*(set(map(tuple, text.to_sentences())) for text in texts))


@parametrize_devices
@parametrize_cells(
    [cell for cell in CELLS if METHODS[cell["method"]].tuned == "lambda"]
    + [
        {"method": "auxiliary", "layers": 3, "optimiser": "sgd", "learning_rate": 0.1, "clip": 1.0},
        define_cell("auxiliary", "tiny-roberta", "toy", precision="bfloat16", gaze_layer=1),
        define_cell("scanpath", "tiny-roberta", "rte", precision="bfloat16"),
        define_cell("scanpath", "tiny-bert", "sst2", placement=1, **LORA),
        define_cell("attention", "tiny-llama", "rte", weight_decay=0.1, **LORA),
    ]
)
def test_lambda_zero_equals_baseline(toy_data, cell, device):
    cell = cell | {"epochs": 2}
    baseline = build_baseline(toy_data, device, arm=cell)
    arm = build_run(toy_data, device, lambda_=0.0, **cell)
    assert np.array_equal(baseline.finish().predictions, arm.finish().predictions)
    for name, weights in baseline.model.state_dict().items():
        assert torch.equal(weights, arm.model.state_dict()[name]), name


@parametrize_devices
@parametrize_cells(
    [
        *OTHER_ENCODER_CELLS,
        define_cell("scanpath", "bilstm", "sst2"),
        define_cell("none", "tiny-gpt2", "sst2", weight_decay=0.1, warmup_ratio=0.2, **LORA),
    ]
)
def test_bfloat16_run_resumes_exactly_from_checkpoint(toy_data, cell, device, monkeypatch):
    cell = cell | {"precision": "bfloat16", "validate_every": 4, "epochs": 2}
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    first, second, saved = (
        build_run(toy_data, device, **cell),
        build_run(toy_data, device, **cell),
        [],
    )
    uninterrupted = first.finish(CheckpointSaver(first, saved.append))
    assert [point["epoch"] for point in uninterrupted.curve] == [0.5, 1, 1.5, 2]
    second.restore(load_checkpoint(saved[0]))
    assert len(second.curve) == 1
    resumed = second.finish()
    assert (resumed.curve, compute_fingerprint(resumed)) == (
        uninterrupted.curve,
        compute_fingerprint(uninterrupted),
    )


def test_results_are_reproducible_across_processes(toy_data):
    script = (
        "import pathlib, sys, torch; torch.set_num_threads(1)\n"
        "from harness.data.directory import DataDirectory\n"
        "from tests.training.test_contract import SST2_CELLS, build_run, compute_fingerprint\n"
        "data = DataDirectory(pathlib.Path(sys.argv[1]))\n"
        "for arm in reversed(SST2_CELLS):"
        " print(compute_fingerprint(build_run(data, **arm, epochs=1).finish()))"
    )
    subprocess_output = subprocess.check_output(
        [sys.executable, "-c", script, toy_data.path], text=True
    )
    expected = [
        compute_fingerprint(build_run(toy_data, **arm, epochs=1).finish()) for arm in SST2_CELLS
    ]
    assert subprocess_output.split()[::-1] == expected
    assert len(set(expected)) == len(SST2_CELLS)


@parametrize_cells(
    [cell for cell in SST2_CELLS if "signal" in METHODS[cell["method"]]().get_axes()]
)
def test_every_signal_has_its_own_result(toy_data, cell):
    signals = get_axis_parsers(METHODS[cell["method"]])["signal"].choices
    runs = [build_run(toy_data, **cell, epochs=1, signal=name, **SURPRISAL) for name in signals]
    assert len({compute_fingerprint(run.finish()) for run in runs}) == len(signals)


@parametrize_cells(SST2_CELLS + OTHER_ENCODER_CELLS)
def test_arms_share_subset_and_initial_weights(toy_data, cell):
    baseline, arm = build_baseline(toy_data, arm=cell), build_run(toy_data, rerun=1, **cell)
    assert (arm.train.checksum, arm.dev.checksum) == (
        baseline.train.checksum,
        baseline.dev.checksum,
    )
    assert build_run(toy_data, seed=1, **cell).train.checksum != baseline.train.checksum
    for name, weights in baseline.model.state_dict().items():
        assert torch.equal(arm.model.state_dict()[name][..., : weights.shape[-1]], weights), name
