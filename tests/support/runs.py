"""Builders for single in-process runs of tiny models."""

from functools import cache

import pytest
import torch

from harness.config import get_axis_name
from harness.hashing import compute_checksum
from harness.study.cells import build_cell
from harness.study.inputs import Inputs
from harness.training.prerequisite import Prerequisite
from harness.training.run import Run
from harness.training.spec import RunSpec

parametrize_devices = pytest.mark.parametrize(
    "device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
)
SMALL_GENERATOR = {
    "generator_encoder": "tiny-bert",
    "generator_layers": 1,
    "generator_width": 16,
    "generator_epochs": 2,
    "generator_batch_size": 128,
    "generator_seed": 0,
}
AXES = {
    "task": "toy",
    "encoder": "bilstm",
    "method": "none",
    "k": 48,
    "corpus": "planted",
    "hidden": 16,
    "char_width": 8,
    "vectors": "none",
    "epochs": 3,
    "min_epoch_steps": 6,
    "batch_size": 16,
    "precision": "float32",
    "eda_count": 1,
    "predictor_epochs": 1,
    **SMALL_GENERATOR,
}
get_inputs = cache(Inputs)
_results = {}


def resolve_in_memory(prepared):
    """Return the result of `prepared` if it is a prerequisite, without the disk cache."""
    if not isinstance(prepared, Prerequisite):
        return prepared
    if prepared.checksum not in _results:
        inputs = {role: resolve_in_memory(item) for role, item in prepared.get_inputs().items()}
        _results[prepared.checksum] = prepared.compute_result(inputs, "cpu")
    return _results[prepared.checksum]


def build_run(data, device="cpu", *, replaced_task=None, seed=0, rerun=0, draw=0, **axes):
    axes = AXES | {get_axis_name(name): value for name, value in axes.items()}
    cell = build_cell({"learning_rate": 0.03 if axes["encoder"] == "bilstm" else 0.005} | axes)
    inputs = get_inputs(data)
    keys = inputs.load_input_keys(cell.task, cell.encoder, cell.method)
    objects = {key: resolve_in_memory(inputs.objects[key]) for _, key in keys}
    if replaced_task:
        objects[dict(keys)["task"]] = replaced_task
    spec = RunSpec(
        cell.task,
        cell.encoder,
        cell.method,
        cell.training,
        keys,
        axes["k"],
        seed,
        seed,
        rerun,
        draw,
    )
    return Run(spec, objects, device)


def compute_fingerprint(result):
    return compute_checksum(result.curve, result.predictions)
