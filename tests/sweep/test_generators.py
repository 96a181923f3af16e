"""The training, checkpoints and storage of a sweep's scanpath generators, without Ray."""

from dataclasses import replace

import numpy as np
import pytest

from harness.cluster.resources import Capacity, NodeType
from harness.cluster.trials import Worker
from harness.errors import InputError
from harness.scanpath.cache import read_generator, write_generator
from harness.scanpath.config import GeneratorJob
from harness.scanpath.training import train_generator
from harness.store.checkpoints import Checkpoints
from harness.store.filesystem import FileSystem
from harness.store.store import Store
from harness.sweep.jobs import execute_prerequisite
from harness.sweep.workload import Workload
from tests.support.builders import build_plan, build_record
from tests.support.runs import SMALL_GENERATOR

GRID = {"method": "scanpath", "corpus": "noise", **SMALL_GENERATOR, "generator_epochs": 3}
CPU_MACHINE = Capacity([NodeType({"CPU": 2})])
GPU_MACHINE = Capacity([NodeType({"CPU": 2, "GPU": 1})])


@pytest.fixture(scope="module")
def plan(tmp_path_factory, toy_data):
    return build_plan(tmp_path_factory.mktemp("plan"), GRID, simulation=None, data=toy_data.path)


@pytest.fixture(scope="module")
def job(plan):
    (job,) = (value for value in plan.inputs.objects.values() if isinstance(value, GeneratorJob))
    return job


@pytest.fixture(scope="module")
def trained(job):
    return train_generator(job)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    return Store(tmp_path)


def build_workload(plan, capacity, store):
    return Workload.from_specs(
        [run.spec for run in plan.runs], plan.inputs.objects, capacity, store
    )


def test_resumed_generator_equals_uninterrupted_one(job, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    objects, keys = {"generator": job, "encoder": job.encoder}, [("weights", "encoder")]
    worker = Worker("cpu", objects.__getitem__, lambda checkpoints: checkpoints, pytest.fail)
    checkpoints = Checkpoints(FileSystem(tmp_path))
    assert next(execute_prerequisite("generator", keys, checkpoints, worker)) == (
        1,
        trained.curve[0],
    )
    *epochs, outcome = execute_prerequisite("generator", keys, checkpoints, worker)
    assert (epochs, outcome.error) == ([(2, trained.curve[1])], "")
    assert outcome.value.curve == trained.curve
    np.testing.assert_equal(outcome.value.weights, trained.weights)


def test_generator_file_is_reproducible(trained, tmp_path):
    for index in range(20):
        write_generator(trained, tmp_path / str(index))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    np.testing.assert_equal(read_generator(tmp_path / "0").weights, trained.weights)


def test_cached_generator_is_used_only_on_cpus(plan, job, trained, store):
    write_generator(trained, job.cache_path)
    on_cpus, on_gpus = (build_workload(plan, each, store) for each in (CPU_MACHINE, GPU_MACHINE))
    assert (len(on_cpus.prerequisites.cached), on_cpus.prerequisite_requests) == (1, {})
    assert [request.gpu for request in on_gpus.prerequisite_requests.values()] == [0.25]


@pytest.mark.parametrize("capacity", [CPU_MACHINE, GPU_MACHINE])
def test_stored_generator_takes_precedence_over_cache(plan, job, trained, store, capacity):
    write_generator(trained, job.cache_path)
    path = store.get_prerequisite_file(job.kind, job.checksum)
    write_generator(replace(trained, curve=[9.0]), path)
    workload = build_workload(plan, capacity, store)
    assert (workload.objects[job.checksum].curve, workload.prerequisites.missing) == ([9.0], [])


def test_generator_of_earlier_records_is_retrained_on_cpu(plan, job, store):
    store.write_record(build_record("earlier", np.zeros(1), inputs={"generator": job.checksum}))
    requests = build_workload(plan, GPU_MACHINE, store).prerequisite_requests
    assert [request.resources for request in requests.values()] == [{"CPU": 1}]


def test_unsatisfiable_generator_request_is_rejected(plan, store):
    capacity = Capacity([NodeType({"CPU": 2}), NodeType({"CPU": 0, "GPU": 1})])
    with pytest.raises(InputError, match=r"0\.25 GPU each, which no node can provide"):
        build_workload(plan, capacity, store)
