"""Sweeps under Ray's real autoscaler, on nodes that cannot see the driver's data or cache."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from harness.store.checkpoints import Checkpoints
from harness.store.filesystem import FileSystem
from harness.store.store import Store
from tests.support.builders import (
    HARNESS,
    get_unique_logged_ids,
    install_faulty_method,
    read_scores,
    write_study,
)
from tests.support.local_cluster import CPU_NODE, GPU_NODE, start_autoscaled_cluster
from tests.support.sandbox import Sandbox, require_namespaces, wait_until
from tests.support.servers import build_s3_environment

pytestmark = pytest.mark.cluster
FINE_TUNE = {"task": "sst2", "encoder": "tiny-bert", "precision": "float32", "learning_rate": 1e-3}
GENERATOR = {"generator_epochs": 1, "generator_layers": 1, "generator_width": 8}


@pytest.fixture(scope="module")
def home(tmp_path_factory, toy_data):
    directory = tmp_path_factory.mktemp("cluster")
    shutil.copytree(toy_data.path, directory / "driver/data")
    return directory


@pytest.fixture(scope="module")
def cluster(home):
    require_namespaces()
    environment = install_faulty_method(home) | {
        "HARNESS_DATA": str(home / "driver/data"),
        "HARNESS_CACHE": str(home / "driver/cache"),
        "HARNESS_LONG_RUN_SECONDS": "0",
    }
    types = {"cpu": (CPU_NODE, 2), "gpu": (GPU_NODE, 1)}
    with (
        Sandbox() as sandbox,
        start_autoscaled_cluster(sandbox, types, home / "driver", environment) as running_cluster,
    ):
        yield running_cluster


@pytest.fixture(autouse=True)
def reset_faults(home):
    for name in ("starts", "mended"):
        (home / name).unlink(missing_ok=True)


def start_cli(cluster, directory, *arguments):
    return cluster.sandbox.start(
        HARNESS, *arguments, cwd=directory, env=cluster.environment, stdout=subprocess.PIPE
    )


def run_cli(cluster, directory, *arguments, **changes):
    return cluster.sandbox.run(
        HARNESS, *arguments, cwd=directory, env=cluster.environment | changes
    )


def test_autoscaling_from_zero_matches_local_scores(cluster, tmp_path):
    study = write_study(
        tmp_path,
        {"method": ["auxiliary", "lexicon"], "corpus": "planted"},
        FINE_TUNE | GENERATOR | {"method": "scanpath", "corpus": "planted"},
        seeds=4,
        simulation=None,
    )
    assert wait_until(lambda: not cluster.list_worker_raylets())
    sweep, max_nodes = start_cli(cluster, tmp_path, "sweep", study, "--out", "there"), 0

    def has_ended():
        nonlocal max_nodes
        max_nodes = max(max_nodes, len(cluster.list_worker_raylets()))
        return sweep.poll() is not None

    assert wait_until(has_ended, 900)
    stdout = sweep.stdout.read()
    assert (sweep.returncode, max_nodes) == (0, 3), stdout
    assert "Each fine-tune takes 1 CPU and 0.25 GPU" in stdout
    assert stdout.count("a GPU that it does not have") == 1

    local_environment = {"HARNESS_ADDRESS": "", "HARNESS_CACHE": str(tmp_path / "cache")}
    assert wait_until(lambda: not cluster.list_worker_raylets())
    assert (
        run_cli(cluster, tmp_path, "sweep", study, "--out", "here", **local_environment).returncode
        == 0
    )
    assert len(read_scores(tmp_path / "there")) == 20
    assert read_scores(tmp_path / "there") == read_scores(tmp_path / "here")
    assert get_unique_logged_ids(tmp_path / "there") == set(read_scores(tmp_path / "there"))
    assert list(tmp_path.glob("*/store/checkpoints/*")) == []


def test_gpu_oom_is_retried_on_whole_gpu(cluster, home, tmp_path):
    faults = {"method": "faulty", "fault": ["needs_a_whole_gpu", "fits_no_gpu"]}
    study = write_study(tmp_path, FINE_TUNE | faults, simulation=None)
    assert run_cli(cluster, tmp_path, "sweep", study, "--out", "out").returncode == 1
    assert sorted((home / "starts").read_text().splitlines()) == [
        f"{fault} {fraction}" for fault in sorted(faults["fault"]) for fraction in (0.25, 1.0)
    ]
    runs = pd.read_csv(tmp_path / "out/runs.csv").fillna({"fault": "none"}).set_index("fault")
    assert runs["status"].to_dict() == {
        "none": "done",
        "needs_a_whole_gpu": "done",
        "fits_no_gpu": "failed",
    }
    assert "OutOfMemoryError" in runs["error"]["fits_no_gpu"]


def test_run_resumes_from_checkpoint_after_node_loss(cluster, home, tmp_path):
    study = write_study(tmp_path, {"method": "faulty", "fault": "stalls"}, simulation=None)
    sweep, output_directory = (
        start_cli(cluster, tmp_path, "sweep", study, "--out", "out"),
        tmp_path / "out",
    )

    def has_stalled():
        stored = Store(output_directory).list_run_ids()
        return (
            stored and Checkpoints(FileSystem(output_directory / "store")).list_run_ids() - stored
        )

    assert wait_until(has_stalled)
    read_status = json.loads(run_cli(cluster, tmp_path, "status", "out", "--json").stdout)
    assert (read_status["done"], read_status["checkpointed"], bool(read_status["running_on"])) == (
        1,
        1,
        True,
    )
    (home / "mended").touch()
    for node in cluster.list_worker_raylets():
        for process in [node, *node.children(recursive=True)]:
            process.kill()
    assert sweep.wait(400) == 0

    baseline, resumed = (
        Store(output_directory).read_record(run_id) for run_id in read_scores(output_directory)
    )
    assert (baseline.resumed_at, resumed.resumed_at) == (None, 1)
    assert resumed.curve == baseline.curve
    assert (resumed.predictions == baseline.predictions).all()


def test_plan_and_tune_use_cluster(cluster, tmp_path):
    ranges = {"trials": 3, "ranges": {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}}
    study = write_study(tmp_path, FINE_TUNE | {"method": "none"}, tune=ranges, simulation=None)
    assert "on the whole cluster" in run_cli(cluster, tmp_path, "plan", study).stdout
    assert run_cli(cluster, tmp_path, "tune", study, "--out", "out").returncode == 0
    assert len(pd.read_csv(tmp_path / "out/trials.csv")) == 3


def test_wrong_token_is_rejected(cluster, tmp_path):
    study = write_study(tmp_path, {"method": "none"})
    process = run_cli(cluster, tmp_path, "sweep", study, RAY_AUTH_TOKEN="0" * 64)
    assert (process.returncode, "Cannot join the Ray cluster" in process.stderr) == (2, True)
    assert "0" * 64 not in process.stdout + process.stderr


def test_worker_start_failure_stops_sweep(home, tmp_path):
    require_namespaces()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/torch.py").write_text("raise ImportError('half installed')")
    study, types = write_study(tmp_path, {"method": "none"}), {"cpu": (CPU_NODE, 1)}
    node_environment = os.environ | {"PYTHONPATH": str(tmp_path / "broken")}
    with (
        Sandbox() as sandbox,
        start_autoscaled_cluster(sandbox, types, home / "driver", node_environment) as cluster,
    ):
        process = run_cli(cluster, tmp_path, "sweep", study, "--out", "out", PYTHONPATH="")
    assert (process.returncode, "Traceback" in process.stderr) == (1, False), process.stderr
    assert "Workers keep failing to start: ImportError: half installed" in process.stderr
    assert Store(tmp_path / "out").read_failures() == {}


def test_workers_write_checkpoints_to_driver_s3_endpoint(cluster, tmp_path):
    s3 = cluster.environment | build_s3_environment(9000)
    server = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", "--port=9000"]
    cluster.sandbox.start(*server, cwd=tmp_path, env=s3)
    create_bucket = [
        sys.executable,
        "-c",
        "import boto3; boto3.client('s3').create_bucket(Bucket='lab')",
    ]
    assert wait_until(
        lambda: cluster.sandbox.run(*create_bucket, cwd=tmp_path, env=s3).returncode == 0
    )
    study = write_study(tmp_path, {"method": "faulty", "fault": "stalls"}, simulation=None)
    command = (HARNESS, "sweep", study, "--out", "s3://lab/out")
    sweep = cluster.sandbox.start(*command, cwd=tmp_path, env=s3)

    def read_status():
        return json.loads(
            run_cli(cluster, tmp_path, "status", command[-1], "--json", **s3).stdout or "{}"
        )

    assert wait_until(lambda: {"done": 1, "checkpointed": 1}.items() <= read_status().items())
    sweep.children()[0].terminate()
    assert sweep.wait(60) == 130


def test_unsatisfiable_request_fails_immediately(home, tmp_path):
    require_namespaces()
    study = write_study(tmp_path, FINE_TUNE | {"method": "none"}, simulation=None)
    types = {"cpu": (CPU_NODE, 1), "gpu": ({"CPU": 0, "GPU": 1}, 1)}
    with Sandbox() as sandbox, start_autoscaled_cluster(sandbox, types, home / "driver") as cluster:
        process = run_cli(cluster, tmp_path, "sweep", study, "--data", home / "driver/data")
        assert cluster.list_worker_raylets() == []
    assert process.returncode == 2
    assert "Runs need 1 CPU and 0.25 GPU each, which no node can provide" in process.stderr
    assert not (tmp_path / "results").exists()


def test_node_memory_limits_concurrent_runs(home, tmp_path):
    require_namespaces()
    study = write_study(tmp_path, FINE_TUNE | {"method": "none"}, simulation=None, seeds=2)
    head_options = ["--num-cpus=2", "--memory=1500000000"]
    with (
        Sandbox() as sandbox,
        start_autoscaled_cluster(sandbox, {}, home / "driver", None, head_options) as cluster,
    ):
        process = run_cli(cluster, tmp_path, "sweep", study, "--data", home / "driver/data")
    assert process.returncode == 0, process.stderr
    assert "1 at a time" in process.stdout
    assert "Each fine-tune takes 1 CPU and 1.0 GB of memory" in process.stdout
