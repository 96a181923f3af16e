"""Detection of GPUs and processors. A script replaces `nvidia-smi`, and torch finds no GPU."""

import os

import pytest
import torch

import harness
from harness.cluster.gpu_probe import Gpu, probe_local_gpus, query_gpus
from harness.cluster.hardware import look_up_hardware
from harness.cluster.local_resources import JOB_ID_VARIABLES, detect_local_capacity
from harness.sweep.workload import Workload
from tests.support.builders import build_plan, write_study


@pytest.fixture
def install_nvidia_smi(tmp_path, monkeypatch):
    for name in (*JOB_ID_VARIABLES, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def write_script(commands):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{commands}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return write_script


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch must find no usable GPU")
def test_unusable_gpu_stops_only_fine_tunes(install_nvidia_smi, tmp_path, toy_data, monkeypatch):
    install_nvidia_smi("echo GPU 0: Tesla V100")
    capacity = detect_local_capacity()
    assert capacity.gpu_error.startswith(f"torch {torch.__version__} cannot use the GPU (")
    assert "driver" in capacity.gpu_error.partition(").")[0] or torch.version.cuda is None
    assert detect_local_capacity(with_gpus=False).gpu_error == ""

    taggers = build_plan(tmp_path, {"method": "none"})
    Workload.from_specs([taggers.runs[0].spec], taggers.inputs.objects, capacity).check_gpus()
    # Each probe imports torch in a new process.
    monkeypatch.setattr("harness.cluster.compute.detect_local_capacity", lambda **_: capacity)
    path = write_study(tmp_path, {"method": "none", "encoder": "tiny-bert"}, simulation=None)
    with pytest.raises(harness.SweepStopped, match=r"cannot use the GPU.*--gpu-share 0"):
        harness.load_study(path, data=toy_data.path).sweep(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_hidden_gpus_are_no_error(install_nvidia_smi, monkeypatch):
    install_nvidia_smi("echo No devices were found; exit 6")
    assert probe_local_gpus() == []
    install_nvidia_smi("echo GPU 0: Tesla V100")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert probe_local_gpus() == []


def test_query_gpus_parses_driver_output(install_nvidia_smi):
    install_nvidia_smi("echo 15360, 7.5; echo 81920, 8.0")
    assert query_gpus() == [Gpu(15 * 2**30, False), Gpu(80 * 2**30, True)]
    install_nvidia_smi("echo [N/A], 8.0")
    assert query_gpus() == []


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"CPU": 4}, []),
        ({"GPU": 1, "accelerator_type:T4": 1}, [Gpu(15e9, False)]),
        ({"GPU": 8, "accelerator_type:H100": 1}, [Gpu(80e9, True)]),
        ({"GPU": 1}, [Gpu(22e9, True)]),
    ],
)
def test_unlaunched_node_hardware_comes_from_resources(resources, expected):
    assert look_up_hardware(resources) == (expected, False)
