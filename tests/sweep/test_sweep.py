"""Whole sweeps, through the command, on real Ray and MLflow."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from harness.store.store import Store
from tests.support.builders import HARNESS, list_mlflow_runs, read_report_text, run_cli, write_study
from tests.support.servers import start_ui

GRID = {
    "method": "auxiliary",
    "corpus": "planted",
    "signal": ["gaze", "permuted"],
    "lambda": [0.5, 2],
}


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    """Sweep with spaces in the directory and Python paths, and with shadowing modules."""
    directory = tmp_path_factory.mktemp("my work 100%")
    for name in ("analysis", "torch"):
        (directory / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (environment := tmp_path_factory.mktemp("my tools") / "venv").symlink_to(sys.prefix)
    command = [environment / "bin/python", HARNESS, "sweep", write_study(directory, GRID, seeds=5)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=400)
    assert (process.returncode, process.stderr) == (0, "")
    return directory


@pytest.fixture
def store_copy(sweep_directory, tmp_path):
    shutil.copytree(sweep_directory / "results/study/store", tmp_path / "out/store")
    return tmp_path / "out"


def read_record_mtimes(output_directory):
    return {
        path.name: path.stat().st_mtime_ns for path in (output_directory / "store/runs").iterdir()
    }


def test_sweep_writes_tables_and_report(sweep_directory):
    output_directory = sweep_directory / "results/study"
    runs, comparisons = (
        pd.read_csv(output_directory / "runs.csv"),
        pd.read_csv(output_directory / "comparisons.csv"),
    )
    assert (len(runs), set(runs["status"])) == (30, {"done"})
    assert comparisons[["against", "seeds"]].to_numpy().tolist() == [
        ["baseline", 5],
        ["permuted", 5],
    ]

    best = runs.sort_values("dev_score", ascending=False, kind="stable")
    best = best.fillna({"signal": "none"}).drop_duplicates(["signal", "seed"])
    means = best.groupby("signal")["test_score"].mean()
    gains = [means["gaze"] - means["none"], means["gaze"] - means["permuted"]]
    assert comparisons["gain"].tolist() == pytest.approx(gains)
    text = read_report_text(output_directory)
    assert f"{means['gaze']:.2f}" in text
    assert "The data is simulated" in text
    assert runs["known_faults"].isna().all() and "known faults" not in text
    assert (runs.query("method == 'auxiliary'")["gaze_passes_done"] > 0).all()


def test_mlflow_has_params_curves_scores_and_report(sweep_directory):
    client, logged = list_mlflow_runs(sweep_directory / "results/study")
    by_id = {run.data.tags["harness.run_id"]: run for run in logged}
    for row in pd.read_csv(sweep_directory / "results/study/runs.csv").itertuples():
        run = by_id.pop(row.run_id)
        assert (run.data.params["method"], run.data.params["seed"]) == (row.method, str(row.seed))
        assert run.data.metrics["test_score"] == pytest.approx(row.test_score)
        assert len(client.get_metric_history(run.info.run_id, "curve/dev_score")) == 2
    (report,) = by_id.values()
    names = {artifact.path for artifact in client.list_artifacts(report.info.run_id)}
    assert names >= {"report.pdf", "runs.csv", "comparisons.csv", "study.yaml"}


def test_repeated_sweep_is_idempotent(sweep_directory):
    output_directory = sweep_directory / "results/study"
    before, report = (
        read_record_mtimes(output_directory),
        (output_directory / "report.pdf").read_bytes(),
    )
    assert "30 stored, 0 to train" in run_cli("sweep", "study.yaml", cwd=sweep_directory).stdout
    assert (
        read_record_mtimes(output_directory),
        (output_directory / "report.pdf").read_bytes(),
    ) == (before, report)
    assert len(list_mlflow_runs(output_directory)[1]) == 31


def test_only_new_seed_and_corrupt_record_are_trained(sweep_directory, store_copy):
    corrupt = next((store_copy / "store/runs").iterdir())
    score = Store(store_copy).read_record(corrupt.stem).test_score
    corrupt.write_bytes(corrupt.read_bytes()[:100])
    before = read_record_mtimes(store_copy)
    process = run_cli(
        "sweep", sweep_directory / "study.yaml", "--out", store_copy, "--set", "seeds=6"
    )
    assert f"run {corrupt.stem} is corrupt" in process.stdout
    new = {
        name.split(".")[0] for name, _ in read_record_mtimes(store_copy).items() - before.items()
    }
    runs = pd.read_csv(store_copy / "runs.csv", dtype={"run_id": str})
    assert new == {corrupt.stem, *runs["run_id"][runs["seed"] == 5]}
    assert Store(store_copy).read_record(corrupt.stem).test_score == score
    assert len(list_mlflow_runs(store_copy)[1]) == 36 + 1  # rebuilt from the store


def test_corrupt_mlflow_database_loses_no_result(sweep_directory, store_copy):
    (store_copy / "mlflow.db").write_bytes(
        (sweep_directory / "results/study/mlflow.db").read_bytes()[:200]
    )
    process = run_cli("sweep", sweep_directory / "study.yaml", "--out", store_copy)
    assert (process.returncode, process.stdout.count("MLflow failed")) == (0, 1)
    assert (store_copy / "report.pdf").exists()


def test_report_and_mlflow_are_rebuilt_from_store(sweep_directory, store_copy):
    assert run_cli("report", store_copy).returncode == 0
    for name in ("report.pdf", "comparisons.csv", "runs.csv"):
        assert (store_copy / name).read_bytes() == (
            sweep_directory / "results/study" / name
        ).read_bytes()
    with start_ui(store_copy):
        names = [run.info.run_name for run in list_mlflow_runs(store_copy)[1]]
    assert (len(names), names.count("report")) == (31, 1)
