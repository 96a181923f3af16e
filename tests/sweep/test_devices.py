"""A quick sweep of every method on each available device. `make test-gpu` runs it on CUDA."""

import pytest

from harness.store.store import Store
from harness.sweep.run_executor import get_processor_name
from tests.support.builders import read_scores, run_cli, write_study
from tests.support.runs import SMALL_GENERATOR, parametrize_devices

GRID = {
    "task": "rte",
    "encoder": "tiny-bert",
    "method": ["auxiliary", "lexicon", "scanpath", "eda"],
    "corpus": "noise",
    "eda_count": 1,
    "learning_rate": 0.005,
    **SMALL_GENERATOR,
}


@pytest.mark.cluster
@parametrize_devices
def test_sweep_trains_every_method_on_device(tmp_path, toy_data, device):
    study, out = write_study(tmp_path, GRID, simulation=None), tmp_path / "out"
    gpu_share = 0.25 if device == "cuda" else 0
    options = ["--data", toy_data.path, "--out", out, "--gpu-share", gpu_share]
    process = run_cli("sweep", study, *options)
    assert process.returncode == 0, process.stderr
    records = list(map(Store(out).read_record, read_scores(out)))
    assert {record.params["method"] for record in records} == {"none", *GRID["method"]}
    assert {record.machine["processor"] for record in records} == {get_processor_name(device)}
