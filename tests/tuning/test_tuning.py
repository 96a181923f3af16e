import json
import re
import shutil
import signal
from urllib.request import urlopen

import pandas as pd
import pytest

from harness import api
from harness.errors import InputError
from harness.study.loader import load_study
from harness.study.plan import make_plan
from harness.tuning.searches import build_searches
from tests.support.builders import (
    build_plan,
    list_mlflow_runs,
    run_cli,
    start_interruptible_cli,
    write_study,
)
from tests.support.servers import start_ui

GRID = {
    "method": "auxiliary",
    "corpus": "planted",
    "signal": ["gaze", "permuted"],
    "epochs": 4,
    "patience": "none",
}
RANGES = {
    "learning_rate": {"low": 1e-4, "high": 0.1, "log": True},
    "hidden": {"low": 4, "high": 20},
    "lambda": {"low": 0.1, "high": 2},
}


@pytest.fixture(scope="module")
def tuning_directory(tmp_path_factory, simulated):
    directory = tmp_path_factory.mktemp("tune")
    write_study(directory, GRID, simulation=None, tune={"trials": 8, "ranges": RANGES})
    process = run_cli("tune", "study.yaml", "--data", simulated.path, cwd=directory)
    assert (process.returncode, process.stderr) == (0, "")
    return directory / "results/study-tune"


def test_cells_get_equal_budget_and_best_trial_wins(tuning_directory):
    trials = pd.read_csv(tuning_directory / "trials.csv")
    assert trials.groupby("cell").size().tolist() == [8, 8, 8]
    assert trials["pruned"].any()
    assert (tuning_directory / "sweep.log").read_text().count("A trial of search") == 24
    best = trials[~trials["pruned"]].groupby("cell")["dev_score"].max()
    assert trials[trials["winner"]]["dev_score"].tolist() == best.tolist()
    assert trials[trials["trial"] == 0]["learning_rate"].tolist() == [0.03] * 3


def test_last_baseline_trial_uses_best_arm_settings(tuning_directory):
    trials = pd.read_csv(tuning_directory / "trials.csv")
    arm_trials = trials[(trials["cell"] > 0) & (trials["trial"] < 7) & ~trials["pruned"]]
    columns = ["learning_rate", "hidden"]
    assert (
        trials.loc[7, columns].tolist()
        == arm_trials.loc[arm_trials["dev_score"].idxmax(), columns].tolist()
    )


def test_mlflow_has_trials_without_test_scores(tuning_directory):
    _, runs = list_mlflow_runs(tuning_directory, "study-tune")
    assert sum("dev_score" in run.data.metrics for run in runs) == 24
    assert not any("test_score" in run.data.metrics for run in runs)


def test_ui_serves_search(tuning_directory):
    with start_ui(tuning_directory) as address:
        server, experiment_id = re.match(r"(.*)#/experiments/(\d+)/runs", address).groups()
        with urlopen(
            f"{server}api/2.0/mlflow/experiments/get?experiment_id={experiment_id}"
        ) as response:
            assert json.load(response)["experiment"]["name"] == "study-tune"


def test_ui_ignores_user_database_and_reports_corrupt_one(tuning_directory, tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database")
    assert "holds no sweep" in run_cli("ui", tmp_path).stderr
    shutil.copy(tuning_directory / "optuna.db", tmp_path)
    (tmp_path / "mlflow.db").write_bytes((tuning_directory / "mlflow.db").read_bytes()[:200])
    process = run_cli("ui", tmp_path)
    assert (process.returncode, "mlflow.db cannot be read" in process.stderr) == (2, True)


def test_tune_rejects_edited_study(tuning_directory, simulated, tmp_path):
    output_directory = shutil.copytree(tuning_directory, tmp_path / "out")
    edited = (output_directory / "tuned.yaml").read_text() + "# A note.\n"
    (output_directory / "tuned.yaml").write_text(edited)
    study = api.load_study(tuning_directory.parents[1] / "study.yaml", data=simulated.path)
    with pytest.raises(InputError, match=r"holds a tuned\.yaml"):
        study.tune(output_directory)
    assert (output_directory / "tuned.yaml").read_text() == edited

    (output_directory / ".written-tune").unlink()  # as in version 0.2.0
    assert (
        study.tune(output_directory).study_file.read_text()
        == (tuning_directory / "tuned.yaml").read_text()
    )
    assert [path.read_text() for path in output_directory.glob(".replaced/*/*")] == [edited]


def test_tuned_study_uses_winners_and_rejects_untuned_cell(tuning_directory, simulated, tmp_path):
    process = run_cli(
        "sweep", tuning_directory / "tuned.yaml", "--data", simulated.path, "--out", tmp_path
    )
    assert process.returncode == 0, process.stderr
    trials, columns = (
        pd.read_csv(tuning_directory / "trials.csv"),
        ["method", "signal", "lambda", "hidden", "learning_rate"],
    )
    winners = trials[trials["winner"]][columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "runs.csv")[columns], winners)
    assert pd.read_csv(tmp_path / "comparisons.csv")["against"].tolist() == ["baseline", "permuted"]
    with pytest.raises(InputError, match="0 entries for the cell"):
        make_plan(
            load_study(tuning_directory / "tuned.yaml", replace=["corpus=noise"]), simulated.path
        )


def test_resumed_search_is_deterministic_and_ignores_test_labels(
    tuning_directory, simulated, tmp_path
):
    data = shutil.copytree(simulated.path, tmp_path / "data")
    test = data / "toy/test.conllu"
    test.write_text(test.read_text().replace("NOUN", "X").replace("VERB", "NOUN"))
    arguments = [
        "tune",
        tuning_directory.parents[1] / "study.yaml",
        "--data",
        data,
        "--out",
        tmp_path / "out",
    ]
    with start_interruptible_cli(*arguments) as search:
        next(line for line in search.stdout if line.startswith("13 trials left"))
        search.send_signal(signal.SIGINT)
        search.communicate(timeout=100)
    assert (search.returncode, (tmp_path / "out/tuned.yaml").exists()) == (130, False)
    assert run_cli(*arguments).stdout.count("trials left") <= 13
    for name in ("trials.csv", "tuned.yaml"):
        assert (tmp_path / "out" / name).read_text() == (tuning_directory / name).read_text()


def test_ranges_must_apply_to_baseline(tmp_path):
    with pytest.raises(InputError, match="no range applies to the baseline"):
        build_searches(build_plan(tmp_path, GRID, tune={"ranges": {"lambda": RANGES["lambda"]}}))


def test_tuned_axis_is_fixed_and_listed_values_need_range(tuning_directory, tmp_path):
    with pytest.raises(InputError, match="'winners' fix 'lambda'"):
        load_study(tuning_directory / "tuned.yaml", replace=["lambda=0"])
    with pytest.raises(InputError, match="several values of 'lambda'"):
        build_searches(
            build_plan(
                tmp_path, GRID | {"lambda": [0.1, 1]}, tune={"ranges": {"hidden": RANGES["hidden"]}}
            )
        )
