"""The output directory of `harness compare`."""

from pathlib import Path

import pandas as pd
import pytest

from harness.cli.compare import compare_systems
from harness.errors import InputError
from harness.report_writer import choose_compare_directory


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare_scores(name, gain, **options):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    scores = [1, 2, 3, 1.5 + gain, 2 + gain, 2.5 + gain]
    table = {"system": ["old"] * 3 + ["new"] * 3, "seed": [0, 1, 2] * 2, "score": scores}
    pd.DataFrame(table).to_csv(path, index=False)
    compare_systems(path, "old", **options)


def read_gains():
    paths = Path("results").glob("*/comparisons.csv")
    return {path.parent.name: round(pd.read_csv(path)["gain"].item()) for path in paths}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scores.csv", "scores"),
        ("a/scores.csv.gz", "scores"),
        ("exp.lr0.1.csv", "exp.lr0.1"),
        ("exp.lr0.5.tsv.GZ", "exp.lr0.5"),
    ],
)
def test_default_directory_name(name, expected):
    assert choose_compare_directory(Path(name)) == Path("results", expected)


def test_each_table_gets_separate_directory(capsys):
    names = ["exp.lr0.1.csv", "exp.lr0.5.csv", "a/scores.csv", "b/scores.csv", "b/scores.csv"]
    for gain, name in enumerate(names):
        compare_scores(name, gain)
    assert read_gains() == {"exp.lr0.1": 0, "exp.lr0.5": 1, "scores": 2, "scores-2": 4}
    assert "replaces" not in capsys.readouterr().out

    compare_scores("b/scores.csv", 5, out=Path("results/scores"))
    assert "replaces another report" in capsys.readouterr().out


def test_user_file_is_preserved():
    compare_scores("scores.csv", 1)
    Path("results/scores/comparisons.csv").write_text("user")
    with pytest.raises(InputError, match=r"holds a comparisons\.csv"):
        compare_scores("scores.csv", 2)
    assert Path("results/scores/comparisons.csv").read_text() == "user"
