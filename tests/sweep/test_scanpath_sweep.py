"""A sweep of the second paper's methods, and the commands that follow one."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.analysis.scanpath_metrics import SCANPATH_METRICS
from harness.cli.scanpath import print_samples
from harness.errors import InputError
from harness.export import export_run
from harness.scanpath.cache import read_generator
from harness.store.store import Store
from tests.support.builders import read_report_text, run_cli, write_study
from tests.support.runs import SMALL_GENERATOR

SHARED = {
    "task": ["rte", "stsb"],
    "encoder": "tiny-bert",
    "learning_rate": 0.005,
    "k": 64,
    "epochs": 4,
}
SCANPATH = SHARED | {"method": "scanpath", "corpus": "noise", **SMALL_GENERATOR}
STANDALONE_PREDICT_SCRIPT = """
import json, sys
sys.modules["harness"] = None
from transformers import AutoModelForSequenceClassification, AutoTokenizer
model = AutoModelForSequenceClassification.from_pretrained(sys.argv[1])
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
rows = [line.split("\\t")[:2] for line in open(sys.argv[2]).read().splitlines()[1:]]
logits = [model(**tokenizer(*row, return_tensors="pt")).logits[0].tolist() for row in rows]
print(json.dumps(logits))
"""


def read_generator_mtimes():
    return {
        path: path.stat().st_mtime_ns
        for path in Path(os.environ["HARNESS_CACHE"]).glob("generators/*")
    }


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, toy_data):
    directory = tmp_path_factory.mktemp("glue")
    grids = [
        SCANPATH | {"method": ["scanpath", "eda"], "eda_count": 1, "signal": ["gaze", "linear"]},
        SCANPATH | {"placement": 1},
        SHARED | {"task": ["rte", "toy"], "method": "lexicon", "corpus": "noise"},
        {"method": "none"},
    ]
    study = write_study(directory, *grids, simulation=None, seeds=2)
    process = run_cli(
        "sweep", study, "--data", toy_data.path, "--out", directory / "out", "--offline"
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert "Computing scanpath generators: 1," in process.stdout
    return directory / "out"


def find_run_id(output_directory, **axes):
    runs = pd.read_csv(output_directory / "runs.csv", dtype=str)
    return runs[(runs[list(axes)] == pd.Series(axes)).all(axis=1)]["run_id"].iloc[0]


def test_report_has_paper_tables_and_primary_tests(output_directory):
    text = read_report_text(output_directory).replace(" ", "")
    for phrase in (
        "Table 1 of Deng",
        "Table 3 of Deng",
        "Table 4 of Deng",
        "after layer 1",
        "gain over linear",
        "share one generator",
        "trains for 4 epochs",
        "1 lambda, not the best of seven",
        "Not the official splits: STS-B, RTE",
    ):
        assert phrase.replace(" ", "") in text
    assert "BERT,fulldata" not in text
    rows = pd.read_csv(output_directory / "comparisons.csv")
    rows = rows[(rows["against"] == "eda") & (rows["placement"] == "last")].set_index("task")
    assert rows["gain"]["average"] == pytest.approx(rows["gain"][["rte", "stsb"]].mean())
    assert f"{rows['gain']['average']:+.2f}".replace("-", "\N{MINUS SIGN}") in text


def test_report_describes_scanpaths(output_directory):
    paths = pd.read_csv(output_directory / "paths.csv")
    linear, gaze = (paths[paths["signal"] == signal] for signal in ("linear", "gaze"))
    assert linear[list(SCANPATH_METRICS)].to_numpy().tolist() == [[1, 0, 0]] * 2
    assert linear["generator_bits"].isna().all()
    (bits,) = set(gaze["generator_bits"].round(6))
    assert bits in [round(read_generator(f).best_bits, 6) for f in read_generator_mtimes()]
    assert (gaze[["skip_rate", "readers_skip_rate"]] > 0).all(axis=None)
    (stored,) = output_directory.glob("store/generators/*")
    assert round(read_generator(stored).best_bits, 6) == bits
    assert "Readers of noise" in read_report_text(output_directory)


@pytest.mark.parametrize(("task", "title"), [("rte", "RTE"), ("stsb", "STS-B")])
def test_exported_model_reproduces_predictions(output_directory, toy_data, tmp_path, task, title):
    run_id, before = (
        find_run_id(output_directory, task=task, method="scanpath"),
        read_generator_mtimes(),
    )
    export_run(output_directory, run_id[:8], tmp_path / "model", toy_data.path)
    command = [
        sys.executable,
        "-c",
        STANDALONE_PREDICT_SCRIPT,
        tmp_path / "model",
        toy_data.path / "glue" / title / "dev.tsv",
    ]
    logits = np.array(json.loads(subprocess.check_output(command)))
    recorded = Store(output_directory).read_record(run_id).predictions
    assert len(set(recorded)) > 1
    assert (logits[:, 0] if task == "stsb" else logits.argmax(1)) == pytest.approx(
        recorded, abs=1e-4
    )
    assert read_generator_mtimes() == before


def test_export_rejects_changed_data_and_irreproducible_run(output_directory, toy_data, tmp_path):
    run_id, data = (
        find_run_id(output_directory, task="rte", method="none"),
        shutil.copytree(toy_data.path, tmp_path / "data"),
    )
    shutil.copy(data / "glue/RTE/train.tsv", data / "glue/RTE/dev.tsv")
    process = run_cli("export", output_directory, run_id, tmp_path / "model", "--data", data)
    assert (process.returncode, "its task has changed" in process.stderr) == (2, True)

    copy = shutil.copytree(output_directory / "store", tmp_path / "copy/store").parent
    record = Store(copy).read_record(run_id)
    Store(copy).write_record(replace(record, predictions=1 - record.predictions))
    with pytest.raises(InputError, match="with other predictions"):
        export_run(copy, run_id, tmp_path / "model", toy_data.path)


def test_generator_commands_share_sweep_cache(output_directory, toy_data, tmp_path):
    def run_scanpath_cli(*arguments):
        process = run_cli("scanpath", *arguments, "--data", toy_data.path, cwd=tmp_path)
        assert process.returncode == 0, process.stderr
        return process.stdout

    sizes = [
        f"--set={k}={v}"
        for k, v in SMALL_GENERATOR.items()
        if k not in ("generator_encoder", "generator_seed")
    ]
    assert "Epoch" not in run_scanpath_cli("train", "noise", "--encoder", "tiny-bert", *sizes)
    scores = json.loads(run_scanpath_cli("evaluate", "generator.safetensors", "--json"))
    assert set(scores) == {"generator", "jump histogram", "readers"}
    assert 0 < scores["readers"]["nld"] < scores["jump histogram"]["nld"] < 1
    stdout = run_scanpath_cli(
        "sample", "generator.safetensors", "Baki $do$ mu. Ta sosi pa.", "--count", 20
    )
    assert "5:sosi" in stdout
    assert (tmp_path / "scanpath.png").read_bytes().startswith(b"\x89PNG")

    arguments = (tmp_path / "generator.safetensors", "Baki mu.")
    options = {"picture": tmp_path / "scanpath.png", "data": toy_data.path}
    previous = options["picture"].read_bytes()
    print_samples(*arguments, **options)
    assert options["picture"].read_bytes() != previous
    options["picture"].write_text("user")
    with pytest.raises(InputError, match=r"holds a scanpath\.png"):
        print_samples(*arguments, **options)
    assert options["picture"].read_text() == "user"
