"""The examples of docs/python.md, run as they are written."""

import subprocess
import sys
import tomllib

import pandas as pd
import pytest

import harness
from tests.docs.pages import list_code_blocks
from tests.support import builders

NOTEBOOK, METHOD, ENTRY_POINTS = (block for _, block in list_code_blocks("docs/python.md"))


def install_example_plugin(directory, source):
    """Install `source` under the documented entry point, and return the environment."""
    entry_points = tomllib.loads(ENTRY_POINTS)["project"]["entry-points"]
    return builders.install_plugin(directory, entry_points, source)


def test_notebook_example_sweeps_twice_in_one_process(tmp_path):
    checks = """
assert report.is_complete and len(report.comparisons) == 4
assert harness.load_report("results/notebook").runs.equals(report.runs)
more = harness.load_study("demo", quick=True, set={"seeds": 6}, only={"method": ["lexicon"]})
summary = more.plan("results/notebook")
assert (summary.runs, summary.done, summary.calibrated_share > 0.99) == (30, 25, True)
assert len(summary.smallest_gains) == 2 and all(0 < x < 30 for x in summary.smallest_gains.values())
assert all(summary.seeds_needed[name] or summary.would_help[name] for name in summary.seeds_needed)
assert len(more.sweep("results/notebook", quiet=True).runs) == 30
"""
    subprocess.run([sys.executable, "-c", NOTEBOOK + checks], cwd=tmp_path, check=True)


def test_example_plugin_runs_on_ray_workers(tmp_path):
    assert len((METHOD + ENTRY_POINTS).splitlines()) < 60
    grid = {"method": "own_words", "corpus": "planted", "signal": ["gaze", "surface"]}
    study = builders.write_study(
        tmp_path, grid, grid | {"lambda": 0, "corpus": "noise", "signal": "gaze"}
    )
    result = builders.run_cli(
        "sweep", study, cwd=tmp_path, env=install_example_plugin(tmp_path, METHOD)
    )
    assert result.returncode == 0, result.stdout + result.stderr
    baseline, arm, control, zero_weight, _ = pd.read_csv(tmp_path / "results/study/runs.csv")[
        "test_score"
    ]
    assert zero_weight == baseline != arm != control


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("import harness\n", "import nothing_here\n"), "cannot be imported"),
        (("@dataclass(frozen=True)\n", ""), "must be a @dataclass"),
        (("lambda_: float", "hidden: int = 7\n    lambda_: float"), "no other axis has"),
        (('= "own_words"', '= "lexicon"'), "a unique lowercase `name`"),
    ],
)
def test_invalid_plugin_is_reported(tmp_path, change, message):
    result = builders.run_cli(
        "plan", "demo", cwd=tmp_path, env=install_example_plugin(tmp_path, METHOD.replace(*change))
    )
    assert result.returncode == 2
    assert "'own_words'" in result.stderr and message in result.stderr


def test_public_names_are_importable():
    assert [getattr(harness, name).__name__ for name in harness.__all__] == harness.__all__


def test_list_of_integers_is_not_an_ambiguous_comma():
    study = harness.load_study("demo", set={"lambda": [0, 5]})
    assert study.source.study.grids[0]["lambda"] == [0, 5]
