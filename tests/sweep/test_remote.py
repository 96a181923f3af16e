"""Sweeps to a bucket and to an MLflow server, both real and on loopback."""

import json
import os

import boto3
import pytest

from harness.errors import InputError
from harness.store.ledger import Ledger
from harness.store.output import Output
from harness.store.store import Store
from tests.support.builders import (
    get_unique_logged_ids,
    install_faulty_method,
    list_mlflow_runs,
    read_scores,
    run_cli,
    start_interruptible_cli,
    write_study,
)
from tests.support.sandbox import wait_until
from tests.support.servers import (
    find_free_port,
    serve_bucket,
    start_mlflow_server,
    start_relay,
)

pytestmark = pytest.mark.cluster
GRID = {"method": "lexicon", "corpus": ["noise", "planted"]}
SEEDS = 60


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


@pytest.fixture(scope="module")
def local_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    process = run_cli(
        "sweep", write_study(directory, GRID, seeds=SEEDS), "--out", directory / "out"
    )
    assert process.returncode == 0
    return directory


def list_keys(s3, prefix):
    return [item.key for item in s3.objects.filter(Prefix=prefix)]


def download_prefix(s3, prefix, directory):
    for key in list_keys(s3, f"{prefix}/"):
        (directory / key).parent.mkdir(parents=True, exist_ok=True)
        s3.download_file(key, directory / key)
    return directory / prefix


def build_machine_options(directory, environment=os.environ):
    """Simulate another machine by a separate cache, which has no working copy."""
    return {"env": environment | {"HARNESS_CACHE": str(directory)}}


def test_mlflow_outage_does_not_change_results(s3, local_sweep, tmp_path):
    port = find_free_port()
    uri = f"http://127.0.0.1:{port}"
    command = ("sweep", local_sweep / "study.yaml", "--out", "s3://lab/one")
    environment = os.environ | {"MLFLOW_TRACKING_URI": uri}
    with start_mlflow_server(port, tmp_path):
        sweep = start_interruptible_cli(*command, env=environment)
        assert wait_until(lambda: len(list_mlflow_runs(uri)[1]) >= 3)
    stored = len(list_keys(s3, "one/store/runs/"))
    assert wait_until(lambda: len(list_keys(s3, "one/store/runs/")) >= stored + 10)
    with start_mlflow_server(port, tmp_path):
        stdout, _ = sweep.communicate(timeout=300)
        assert (sweep.returncode, stdout.count("MLflow failed")) == (0, 1), stdout
        assert "Report: s3://lab/one/report.pdf" in stdout
        if "MLflow lacks some runs" in stdout:  # the sweep ended before the server was back
            assert run_cli(*command, env=environment).returncode == 0
        assert get_unique_logged_ids(uri) == set(read_scores(local_sweep / "out"))
        client, runs = list_mlflow_runs(uri)
        (report,) = [run for run in runs if run.info.run_name == "report"]
        assert "report.pdf" in {item.path for item in client.list_artifacts(report.info.run_id)}

    output = download_prefix(s3, "one", tmp_path)
    assert read_scores(output) == read_scores(local_sweep / "out")
    assert (output / "comparisons.csv").read_bytes() == (
        local_sweep / "out/comparisons.csv"
    ).read_bytes()
    assert not (output / "mlflow.db").exists()


def test_second_machine_resumes_from_bucket(s3, local_sweep, tmp_path):
    command = ("sweep", local_sweep / "study.yaml", "--out", "s3://lab/two words/")
    assert (
        run_cli(*command, "--set", "seeds=2", **build_machine_options(tmp_path / "a")).returncode
        == 0
    )
    s3.put_object(Key=list_keys(s3, "two words/store/runs/")[0], Body=b"corrupt")
    extended = run_cli(*command, "--set", "seeds=3", **build_machine_options(tmp_path / "b"))
    assert (extended.returncode, "5 stored, 4 to train" in extended.stdout) == (0, True)

    listed = run_cli(
        "report", command[-1], "--list", **build_machine_options(tmp_path / "c")
    ).stdout
    assert ["6 runs" in line for line in listed.splitlines()] == [True, False]
    assert f"--plan {listed.split()[0]}" in extended.stdout
    s3.Object("two words/report.pdf").delete()
    assert run_cli("report", command[-1], **build_machine_options(tmp_path / "c")).returncode == 0
    output = download_prefix(s3, "two words", tmp_path)
    assert (output / "report.pdf").exists()
    assert (output / "sweep.log").read_text().count("Plan from") == 2
    assert read_scores(output).items() <= read_scores(local_sweep / "out").items()
    assert get_unique_logged_ids(output) == set(read_scores(output))
    assert sum(run.info.run_name == "report" for run in list_mlflow_runs(output)[1]) == 2


def test_second_machine_is_locked_out_then_resumes_checkpoint(s3, tmp_path):
    study = write_study(tmp_path, {"method": "faulty", "fault": "stalls"})
    environment = install_faulty_method(tmp_path) | {"HARNESS_LONG_RUN_SECONDS": "0"}
    command = ("sweep", study, "--out", "s3://lab/three")
    first, second = (build_machine_options(tmp_path / name, environment) for name in "ab")

    def read_status():
        return json.loads(run_cli("status", command[-1], "--json", **second).stdout or "{}")

    sweep = start_interruptible_cli(*command, **first)
    try:
        assert wait_until(lambda: {"done": 1, "checkpointed": 1}.items() <= read_status().items())
        rejected = run_cli(*command, **second)
    finally:
        sweep.kill()
        sweep.wait()
    assert (rejected.returncode, "Another sweep is writing" in rejected.stderr) == (2, True)
    (tmp_path / "mended").touch()
    assert run_cli(*command, **second).returncode == 0
    output = download_prefix(s3, "three", tmp_path)
    assert [Store(output).read_record(run_id).resumed_at for run_id in read_scores(output)] == [
        None,
        1,
    ]
    assert list_keys(s3, "three/store/checkpoints/") == []


def test_bucket_outage_keeps_results_and_deletion_removes_them(s3, local_sweep, tmp_path):
    port = find_free_port()
    relay_environment = os.environ | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_MAX_ATTEMPTS": "1",
    }
    command = ("sweep", local_sweep / "study.yaml", "--out", "s3://lab/four", "--set", "seeds=20")
    machine, server = (
        build_machine_options(tmp_path, relay_environment),
        int(os.environ["AWS_ENDPOINT_URL"].split(":")[2]),
    )
    with start_relay(port, server):
        sweep = start_interruptible_cli(*command, **machine)
        assert wait_until(lambda: list_keys(s3, "four/store/runs/"))
    stdout, _ = sweep.communicate(timeout=300)
    assert (sweep.returncode, stdout.count("cannot be reached")) == (1, 1)
    assert len(list_keys(s3, "four/store/runs/")) < 60
    assert len(list(tmp_path.glob("buckets/*/report.pdf"))) == 1

    with start_relay(port, server):
        assert "60 stored, 0 to train" in run_cli(*command, **machine).stdout
        assert len(list_keys(s3, "four/store/runs/")) == 60
        s3.Object(list_keys(s3, "four/store/runs/")[0]).delete()
        assert "59 done" in run_cli("plan", *command[1:], **machine).stdout
        s3.objects.filter(Prefix="four/").delete()
        assert " 0 done" in run_cli("plan", *command[1:], **machine).stdout


def test_ledger_preserves_user_objects(s3):
    files = Output("s3://lab/ledger").files
    Ledger(files).write_files({"runs.csv": b"1", "tables/01.tex": b"1", "views.csv": b"1"}, print)
    files.write("variance.csv", b"user")
    files.write("tables/01.tex", b"edited")
    contents = {"runs.csv": b"2", "variance.csv": b"2"}
    with pytest.raises(InputError, match=r"holds a variance\.csv"):
        Ledger(files).write_files(contents, print)
    Ledger(files).write_files(contents, print, remove_others=True, rename_conflicts=True)
    stored = [name.removeprefix("ledger/") for name in list_keys(s3, "ledger/")]
    assert {name: files.read(name) for name in stored if name != ".written"} == {
        "runs.csv": b"2",
        "variance.csv": b"user",
        "harness-variance.csv": b"2",
        "tables/01.tex": b"edited",
    }


def test_push_preserves_object_written_since_pull(s3):
    output = Output("s3://lab/push")
    output.bucket.pull(["mlflow.db"])
    output.directory.mkdir(parents=True, exist_ok=True)
    (output.directory / "mlflow.db").write_text("harness")
    output.files.write("mlflow.db", b"user")
    assert output.bucket.push(["mlflow.db"], keep_modified=True) == ["mlflow.db"]
    assert output.files.read("mlflow.db") == b"user"


def test_invalid_bucket_output_is_rejected_before_writing(s3, local_sweep):
    s3.put_object(Key="user/report.pdf", Body=b"a paper")
    s3.put_object(Key="newer/store/format.json", Body=b'{"format": 99}')
    for output, cause in {
        "s3://lab/user": "holds a report.pdf",
        "s3://lab/newer": "store format 99",
        "s3://no-such-bucket/out": "Check the bucket's name",
        "gs://lab/out": "neither a directory nor s3://",
    }.items():
        process = run_cli("sweep", local_sweep / "study.yaml", "--out", output)
        assert (process.returncode, cause in process.stderr) == (2, True), process.stderr
    assert len(list_keys(s3, "user/") + list_keys(s3, "newer/")) == 2
    assert [bucket.name for bucket in boto3.resource("s3").buckets.all()] == ["lab"]
