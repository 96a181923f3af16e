"""Sweeps into a directory with a user's files or earlier plans. All runs are stored beforehand."""

import shutil
import sqlite3
from contextlib import closing

import mlflow
import optuna
import pandas as pd
import pytest
from rich.console import Console

from harness import api
from harness.cli.results import rebuild_report
from harness.cluster.compute import open_compute
from harness.errors import InputError
from harness.store.output import Output
from harness.store.store import Store
from harness.study.plan import make_plan
from harness.sweep.driver import run_sweep
from harness.sweep.run_executor import RunExecutor
from harness.tracking.database import (
    SEARCH_DATABASE,
    find_database,
    get_database_uri,
    prepare_database,
    prepare_search_database,
)
from tests.golden.cases import GOLDEN
from tests.support.builders import build_plan, get_unique_logged_ids, list_mlflow_runs

GRID = {"method": "lexicon", "corpus": ["noise", "planted"]}


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("swept")
    plan, store = build_plan(directory, GRID), Store(directory / "out")
    store.create()
    for run in plan.runs:
        executor = RunExecutor(run.spec, None, print)
        store.write_record(executor.execute_run(plan.inputs.objects, "cpu", may_resume=False))
    api.load_study(directory / "study.yaml").sweep(directory / "out", quiet=True)
    return directory


@pytest.fixture
def output_directory(sweep_directory, tmp_path):
    return shutil.copytree(sweep_directory / "out", tmp_path / "out")


@pytest.fixture
def study(sweep_directory):
    return api.load_study(sweep_directory / "study.yaml")


def execute_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def remove_ownership_marks(output_directory):
    """Make `mlflow.db` as version 0.2.0 wrote it."""
    execute_sql(
        output_directory / "mlflow.db",
        "PRAGMA application_id = 0; DELETE FROM experiment_tags WHERE key = 'harness.experiment'",
    )


def add_user_experiment(output_directory, location):
    client = mlflow.MlflowClient(get_database_uri(output_directory))
    return client.create_run(client.create_experiment("user", location)).info


def test_sweep_preserves_user_database(output_directory, study, capsys):
    remove_ownership_marks(output_directory)
    add_user_experiment(output_directory, "file:///elsewhere/mlflow-artifacts")
    execute_sql(
        output_directory / "mlflow.db", "DELETE FROM tags"
    )  # the experiment `study` is the user's too
    before = (output_directory / "mlflow.db").read_bytes()
    runs = study.sweep(output_directory).runs
    assert (output_directory / "mlflow.db").read_bytes() == before
    assert get_unique_logged_ids(get_database_uri(output_directory, "harness-mlflow.db")) == set(
        runs["run_id"]
    )
    assert "logged to harness-mlflow.db" in capsys.readouterr().out


def test_relocation_skips_user_experiment(sweep_directory, output_directory):
    location = (sweep_directory / "out/mlflow-artifacts").as_uri()  # the same as the harness's
    user_run = add_user_experiment(output_directory, location)
    assert prepare_database(output_directory) == output_directory / "mlflow.db"
    client, runs = list_mlflow_runs(output_directory)
    assert client.get_experiment(user_run.experiment_id).artifact_location == location
    assert client.get_run(user_run.run_id).info.artifact_uri == user_run.artifact_uri
    assert {run.info.artifact_uri.startswith(output_directory.as_uri()) for run in runs} == {True}


def test_unmarked_database_is_adopted(output_directory):
    remove_ownership_marks(output_directory)
    assert prepare_database(output_directory) == output_directory / "mlflow.db"
    _, runs = list_mlflow_runs(output_directory)
    assert {run.info.artifact_uri.startswith(output_directory.as_uri()) for run in runs} == {True}
    add_user_experiment(output_directory, None)
    assert find_database(output_directory) == output_directory / "mlflow.db"


def test_unmarked_database_with_user_experiment_is_not_adopted(output_directory):
    remove_ownership_marks(output_directory)
    add_user_experiment(output_directory, None)
    assert find_database(output_directory) == output_directory / "harness-mlflow.db"


@pytest.mark.parametrize("name", ["mlflow.db", "mlflow.db-journal", "mlflow.db-wal"])
def test_user_file_selects_fallback_database(tmp_path, name):
    (tmp_path / name).write_text("user")
    assert find_database(tmp_path) == tmp_path / "harness-mlflow.db"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user"]
    (tmp_path / "harness-mlflow.db").write_text("user")
    with pytest.raises(InputError, match="did not write"):
        find_database(tmp_path)


@pytest.mark.parametrize(
    ("study_name", "expected"), [("user", "harness-optuna.db"), ("0a" * 10, "optuna.db")]
)
def test_optuna_database_ownership(tmp_path, study_name, expected):
    optuna.create_study(storage=get_database_uri(tmp_path, SEARCH_DATABASE), study_name=study_name)
    before = (tmp_path / SEARCH_DATABASE).read_bytes()
    assert prepare_search_database(tmp_path) == tmp_path / expected
    assert find_database(tmp_path, SEARCH_DATABASE) == tmp_path / expected
    assert (tmp_path / SEARCH_DATABASE).read_bytes() == before


@pytest.mark.parametrize("name", ["manifest.json", "sweep.json", ".notes.partial", "tasks/a.txt"])
def test_sweep_rejects_user_store(tmp_path, study, name):
    path = tmp_path / "store" / name
    path.parent.mkdir(parents=True)
    path.write_text("user")
    with pytest.raises(InputError, match="holds a store/"):
        study.sweep(tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["user"]


@pytest.mark.parametrize("name", ["variance.csv", "study.yaml"])
def test_sweep_rejects_user_file_before_training(output_directory, study, name):
    (output_directory / name).write_text("user")
    with pytest.raises(InputError, match=f"holds a {name}"):
        study.sweep(output_directory)
    assert (output_directory / name).read_text() == "user"


def test_file_created_during_sweep_is_preserved(output_directory, study, capsys):
    expected = (output_directory / "runs.csv").read_bytes()

    def write_user_file(seconds):
        (output_directory / "runs.csv").write_text("user")

    with open_compute(None, None) as compute:
        plan = make_plan(study.source, None)
        run_sweep(plan, Output(output_directory), compute, Console(soft_wrap=True), write_user_file)
    assert (output_directory / "runs.csv").read_text() == "user"
    assert (output_directory / "harness-runs.csv").read_bytes() == expected
    stdout = capsys.readouterr().out
    assert "harness-runs.csv" in stdout and "replaces" not in stdout


def test_replaced_report_is_announced_and_rebuilt(sweep_directory, output_directory, capsys):
    api.load_study(sweep_directory / "study.yaml", only={"corpus": "noise"}).sweep(output_directory)
    first, second = api.list_plans(output_directory)
    assert (first.run_count, second.run_count, second.only) == (3, 2, {"corpus": ["noise"]})
    assert f"harness report {output_directory} --plan {first.id}" in capsys.readouterr().out
    assert len(pd.read_csv(output_directory / "runs.csv")) == 2

    rebuild_report(str(output_directory), list_only=True)
    assert capsys.readouterr().out == f"{first}\n{second}\n"
    rebuild_report(str(output_directory), plan=first.id[:8])
    assert f"--plan {second.id}" in capsys.readouterr().out
    for name in ("report.pdf", "runs.csv", "study.yaml"):
        assert (output_directory / name).read_bytes() == (
            sweep_directory / "out" / name
        ).read_bytes()
    with pytest.raises(InputError, match="0 plans"):
        api.load_report(output_directory, plan="unknown")


def test_format_1_manifest_is_archived_once(sweep_directory, tmp_path):
    output_directory = shutil.copytree(GOLDEN / "format_1/out", tmp_path / "out")
    store = Store(output_directory)
    released, other = store.read_manifest(), Store(sweep_directory / "out").read_manifest()
    for manifest in (other, released, other, other):
        store.write_manifest(manifest)
    plans = api.list_plans(output_directory)
    assert [plan.study for plan in plans] == ["released", "study"]
    assert store.select_plan(plans[0].id).read_manifest() == released
    assert len(list((output_directory / "store/plans").iterdir())) == 2
