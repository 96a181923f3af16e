"""A store, a corpus, a task and a generator in format 1 open whole.

Version 0.2.0 wrote everything in `format_1/`, from simulated data. Never write it again: a new
format gets a directory of its own.
"""

import json
import shutil

import pandas as pd
import pytest

from tests.golden.cases import GOLDEN
from tests.support.builders import read_report_text, run_cli

EXPECTED = GOLDEN / "format_1/expected"
CONTRAST_COLUMNS = ["encoder", "method", "against", "seeds", "score", "reference_score", "gain"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    copy = shutil.copytree(GOLDEN / "format_1", tmp_path_factory.mktemp("golden") / "format_1")
    shutil.copytree(GOLDEN / "encoders", copy / "data", dirs_exist_ok=True)
    return copy


def run_command(directory, *arguments):
    process = run_cli(*arguments, cwd=directory)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_store_reports_recorded_scores(directory):
    run_command(directory, "report", "out")
    for name in ("runs", "comparisons", "views", "paths"):
        actual, expected = (
            pd.read_csv(path / f"{name}.csv") for path in (directory / "out", EXPECTED)
        )
        columns = CONTRAST_COLUMNS if name == "comparisons" else expected.columns
        pd.testing.assert_frame_equal(actual[columns], expected[columns])
    assert "18 runs" in read_report_text(directory / "out", pages=1)


def test_store_names_runs_with_known_faults(directory):
    assert "12 runs came from a version with known faults" in run_command(
        directory, "report", "out"
    )
    runs = pd.read_csv(directory / "out/runs.csv").fillna({"known_faults": ""})
    assert set(zip(runs["method"], runs["known_faults"], strict=True)) == {
        ("none", ""),
        ("auxiliary", "memorised gaze; unequal tuning"),
        ("lexicon", "uncentred lexicon"),
        ("scanpath", "short scanpaths"),
    }


def test_store_status(directory):
    status = json.loads(run_command(directory, "status", "out", "--json"))
    assert (status["runs"], status["done"], status["whole_seeds"]) == (18, 18, 2)


def test_baseline_runs_are_reused(directory):
    options = ["--data", "data", "--out", "out", "--json"]
    plan = json.loads(run_command(directory, "plan", "released.yaml", *options))
    bilstm_baselines = pd.read_csv(EXPECTED / "runs.csv").query("method == 'none'")
    assert plan["done"] >= (bilstm_baselines["encoder"] == "bilstm").sum() > 0


@pytest.mark.parametrize("name", ["lab", "tags"])
def test_corpus_and_task_open_whole(directory, name):
    actual = json.loads(run_command(directory, "data", "show", name, "--data", "data", "--json"))
    expected = json.loads((EXPECTED / f"{name}.json").read_bytes())
    assert all(view in actual["views"] for view in expected.pop("views", []))
    expected.pop("unavailable", None)  # it grows with each new view
    for measure, statistics in expected.pop("measures", {}).items():
        assert statistics.items() <= actual["measures"][measure].items()
    assert {key: actual[key] for key in expected} == expected


def test_generator_gives_recorded_likelihood(directory):
    arguments = ["evaluate", "generator.safetensors", "--data", "data", "--json"]
    actual = json.loads(run_command(directory, "scanpath", *arguments))
    expected = json.loads((EXPECTED / "generator.json").read_bytes())
    for source in ("generator", "jump histogram"):
        assert actual[source]["nll_bits"] == pytest.approx(expected[source]["nll_bits"], rel=1e-4)
