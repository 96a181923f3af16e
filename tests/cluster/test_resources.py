"""Capacity detection and resource requests."""

import json
import os

import numpy as np
import pytest

from harness.cluster.local_resources import (
    CORE_LIMIT_VARIABLES,
    JOB_ID_VARIABLES,
    can_use_gpus,
    count_available_cores,
)
from harness.cluster.resources import Capacity, ComputeRequest, NodeType
from harness.errors import InputError
from harness.store.store import Store
from harness.study.manifest_builder import build_manifest
from harness.sweep.workload import Workload
from tests.support.builders import build_plan, build_record, run_cli, write_study
from tests.support.runs import SMALL_GENERATOR
from tests.support.servers import find_free_port

CLUSTER = Capacity(
    [
        NodeType({"CPU": 0}),
        NodeType({"CPU": 8, "GPU": 1}, 3),
        NodeType({"CPU": 16, "cpu_runs": 16}, 2),
    ]
)
MIXED = {"method": "none", "encoder": ["bilstm", "tiny-bert"]}


@pytest.fixture
def no_job(monkeypatch):
    for name in (*CORE_LIMIT_VARIABLES, *JOB_ID_VARIABLES, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


@pytest.mark.parametrize("variable", CORE_LIMIT_VARIABLES)
def test_scheduler_core_limit_only_lowers_count(no_job, variable):
    core_count = count_available_cores()
    no_job.setenv(variable, "1")
    assert count_available_cores() == 1
    no_job.setenv(variable, "9999")
    assert count_available_cores() == core_count <= os.cpu_count()


def test_generator_estimate_counts_rounds(tmp_path, toy_data):
    grid = {"method": "scanpath", "corpus": "noise", **SMALL_GENERATOR, "generator_seed": [7, 8, 9]}
    plan = build_plan(tmp_path, grid, simulation=None, data=toy_data.path)
    specs = [run.spec for run in plan.runs]
    one, two, three = (
        Workload.from_specs(
            specs, plan.inputs.objects, Capacity([NodeType({"CPU": cores})])
        ).prerequisite_seconds
        for cores in (1, 2, 3)
    )
    assert (one, two) == pytest.approx((3 * three, 2 * three)) and three > 0


def test_job_uses_only_allocated_gpus(no_job):
    assert can_use_gpus()
    no_job.setenv("SLURM_JOB_ID", "1")
    assert not can_use_gpus()
    no_job.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert can_use_gpus()


@pytest.mark.parametrize(
    ("compute_request", "slots"),
    [
        (ComputeRequest(), 56),
        (ComputeRequest(0, True), 32),
        (ComputeRequest(0.25), 12),
        (ComputeRequest(0.4), 6),
        (ComputeRequest(0.1), 24),
    ],
)
def test_slots_count_node_types_at_max_size(compute_request, slots):
    assert CLUSTER.count_slots(compute_request) == slots


def test_requests_depend_on_encoder_and_capacity(tmp_path, toy_data):
    plan = build_plan(tmp_path, MIXED, simulation=None, data=toy_data.path)

    def build_requests(node_types, **options):
        specs = [run.spec for run in plan.runs]
        workload = Workload.from_specs(specs, plan.inputs.objects, Capacity(node_types, **options))
        return [group.request.resources for group in workload.groups]

    off_gpus, laptop = {"CPU": 1, "cpu_runs": 1}, [NodeType({"CPU": 2})]
    assert build_requests(CLUSTER.node_types) == [off_gpus, {"CPU": 1, "GPU": 0.25}]
    assert build_requests(CLUSTER.node_types, gpu_bytes=2.5e9)[1] == {"CPU": 1, "GPU": 0.5}
    assert build_requests(CLUSTER.node_types, gpu_share=0) == [off_gpus] * 2
    assert build_requests(laptop) == [{"CPU": 1}] * 2
    for memory, workers in ((100e9, 2), (1.5e9, 1), (1, 1)):
        specs, machine = [run.spec for run in plan.runs], Capacity(laptop, memory_bytes=memory)
        assert Workload.from_specs(specs, plan.inputs.objects, machine).worker_count == workers
    with pytest.raises(InputError, match=r"1 CPU and 0.5 GPU each, which no node can provide"):
        build_requests(laptop, gpu_share=0.5)


def test_cluster_runs_request_memory(tmp_path, toy_data):
    plan = build_plan(tmp_path, MIXED, simulation=None, data=toy_data.path)

    def build_workload(*node_types):
        specs, capacity = [run.spec for run in plan.runs], Capacity(node_types, gpu_share=0)
        return Workload.from_specs(specs, plan.inputs.objects, capacity)

    head, node = NodeType({"CPU": 0}), NodeType({"CPU": 16, "memory": 4.5e9}, 2)
    workload = build_workload(head, node)
    for group in workload.groups:
        assert str(group.request) == "1 CPU and 1.0 GB of memory"
        assert workload.capacity.count_slots(group.request) == 2 * 4
    small_node = NodeType({"CPU": 16, "memory": 1e8})
    assert build_workload(small_node).groups[0].request.resources == {"CPU": 1, "memory": 1e8}
    assert build_workload(node, NodeType({"CPU": 2})).groups[0].request.resources == {"CPU": 1}


def test_precision_depends_on_worker_hardware():
    node_types = [NodeType({"CPU": 2, "GPU": 1})]
    assert Capacity(node_types).precision == "bfloat16"
    assert Capacity(node_types, gpu_share=0).precision == "float32"
    assert Capacity(node_types, gpu_share=0, cpus_have_bfloat16=True).precision == "bfloat16"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_output_keeps_precision_across_hardware(tmp_path, toy_data, precision):
    study, output_directory = write_study(tmp_path, MIXED, simulation=None), tmp_path / "out"
    (tmp_path / "stated").mkdir()
    explicit_plan = build_plan(
        tmp_path / "stated",
        MIXED | {"encoder": "tiny-bert", "precision": precision},
        simulation=None,
        data=toy_data.path,
    )
    Store(output_directory).write_precision(precision)
    Store(output_directory).write_record(build_record(explicit_plan.runs[0].spec.id, np.zeros(1)))
    process = run_cli("plan", study, "--out", output_directory, "--data", toy_data.path, "--json")
    assert json.loads(process.stdout)["done"] == 1
    (output_directory / "store/precision.json").unlink()
    Store(output_directory).write_manifest(build_manifest(explicit_plan))
    assert Store(output_directory).read_precision() == precision


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--address=ray://127.0.0.1:10001", "give auto or HOST:PORT"),
        (f"--address=127.0.0.1:{find_free_port()}", "Cannot join the Ray cluster"),
        ("--gpu-share=2", "must be in [0.05, 1]"),
    ],
    ids=["client", "unreachable", "gpu share"],
)
def test_invalid_compute_option_is_rejected(tmp_path, option, cause):
    process = run_cli("sweep", write_study(tmp_path, {"method": "none"}), option, cwd=tmp_path)
    assert (process.returncode, cause in process.stderr) == (2, True)
