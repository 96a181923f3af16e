"""Generators and scanpath runs on a selection of readers."""

import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.errors import InputError
from harness.gaze.requests import PathsRequest
from harness.gaze.view_cache import ViewCache
from harness.scanpath.cache import read_generator
from tests.support.runs import SMALL_GENERATOR, build_run

SETTINGS = [
    f"--set={name}={value}"
    for name, value in SMALL_GENERATOR.items()
    if name not in ("generator_encoder", "generator_seed")
]


def run_scanpath_command(data, *arguments):
    command = ["scanpath", *map(str, arguments), "--data", str(data.path)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def count_test_paths(data, readers):
    recorded = ViewCache(data).get_paths(PathsRequest("noise", readers=readers))
    return len(recorded.get_split_indices("test"))


def test_run_and_commands_use_the_same_readers(toy_data, tmp_path):
    path = tmp_path / "generator.safetensors"
    options = ["--encoder=tiny-bert", "--readers=1", "--seed=1", "--out", path, *SETTINGS]
    assert "(readers: 1@1)." in run_scanpath_command(toy_data, "train", "noise", *options)

    axes = {"corpus": "noise", "readers": "1@1", "generator_seed": 1, "epochs": 1}
    run = build_run(toy_data, method="scanpath", **axes)
    assert dict(run.spec.inputs)["generator"] == read_generator(path).job_checksum
    assert 0 < run.finish().diagnostics["fixations_a_word"] < 5

    for options, readers in ([], "1@1"), (["--corpus=noise", "--readers=2@0"], "2@0"):
        expected = f"{count_test_paths(toy_data, readers)} paths on the test texts of noise"
        output = run_scanpath_command(toy_data, "evaluate", path, *options)
        assert output.startswith(f"{expected} (readers: {readers})")


@pytest.mark.parametrize(
    ("readers", "message"),
    [("L2:0", "--readers L2:0 is invalid"), ("L2", "no reader group 'L2'.* Use other readers")],
)
def test_invalid_readers_are_rejected(toy_data, tmp_path, readers, message):
    with pytest.raises(InputError, match=message):
        run_scanpath_command(
            toy_data, "train", "noise", "--readers", readers, "--out", tmp_path / "generator"
        )
