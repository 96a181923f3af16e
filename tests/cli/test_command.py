import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from harness.cli import app
from tests.docs.pages import ROOT
from tests.support.builders import read_demo_verdicts, run_cli, write_study

MANY_VALUES = ",".join(map(str, range(1, 30)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "dmeo"], "Did you mean 'demo'?"),
        (["sweep", "all", "--data", "empty"], "`harness sweep demo` needs no data"),
        (
            ["plan", "demo", "--set", "seeds=9999", "--set", f"hidden={MANY_VALUES}"],
            "limit is 5,000,000",
        ),
        (["tune", "demo"], "has no ranges to search"),
        (["scanpath", "evaluate", "none.safetensors"], "is no generator"),
        (["sweep", "demo", "--set", "k=-3"], "--set k=-3"),
        (["sweep", "demo", "--set", "epochs=9000", "--set", "hidden=900"], "Pass --yes"),
        (["report", "."], "holds no sweep"),
    ],
)
def test_invalid_input_exits_2_without_writing(tmp_path, arguments, message):
    result = run_cli(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_user_files_are_not_overwritten(tmp_path):
    study = write_study(tmp_path, {"method": "none"})
    before = study.read_text()
    result = run_cli("sweep", study, "--out", tmp_path)
    assert (result.returncode, study.read_text()) == (2, before)


def test_help_imports_nothing_heavy():
    script = "import harness.cli, sys; print(*{'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
    assert "sweep" in run_cli("--help").stdout
    assert run_cli("--version").stdout.split() == ["gaze-harness", version("gaze-harness")]


def walk_commands(command, path=()):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, (*path, name))


COMMANDS = dict(walk_commands(typer.main.get_command(app)))


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_is_complete_and_well_formed(path):
    result = CliRunner().invoke(app, [*path, "--help"], terminal_width=78)
    assert result.exit_code == 0
    assert not re.search(r"<bool>|range>|\.\.\.[}\]]", result.stdout)
    assert "..." not in result.stdout.partition("Commands:")[2]
    assert [parameter.name for parameter in COMMANDS[path].params if not parameter.help] == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["plan", "missing"], []),
        (["--log-level", "debug", "plan", "missing"], ["debug"]),
        (["sweep", "missing", "--log-level", "info"], ["info"]),
        (["tune", "missing", "--log-level", "error"], ["error"]),
        (["sweep", "missing", "--log-level", "verbose"], []),
    ],
)
def test_log_level_configures_logging(monkeypatch, arguments, expected):
    levels = []
    monkeypatch.setattr("harness.logs.configure_logging", levels.append, raising=False)
    CliRunner().invoke(app, arguments)
    assert levels == expected


def test_plan_prints_study_file_and_corpora(tmp_path):
    study = write_study(tmp_path, {"method": "lexicon", "corpus": "all"})
    stdout = run_cli("plan", study, cwd=tmp_path).stdout
    assert f"Study file: {study}\nGaze corpora: lengths, noise, planted." in stdout


@pytest.mark.examples
def test_wheel_demo_detects_only_planted_gain(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {
            "harness"
        }
    run_installed(wheel.filename, tmp_path, "sweep", "demo", "--quick")
    planted, null = read_demo_verdicts(tmp_path / "results/demo-quick")
    assert (set(planted), set(null)) == ({True}, {False})


@pytest.mark.examples
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no clone")
def test_git_install_plans_demo(tmp_path):
    stdout = run_installed(f"git+{ROOT.as_uri()}", tmp_path, "plan", "demo")
    assert f"Study file: {tmp_path}/site/harness/search_spaces/demo.yaml" in stdout


def run_installed(source, directory, *arguments):
    """Install `source` without dependencies, so that nothing is downloaded, and run its CLI."""
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", directory / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, source], check=True)
    process_options = {
        "cwd": directory,
        "env": os.environ | {"PYTHONPATH": str(directory / "site")},
    }
    script = "import harness.cli as cli; assert '/site/' in cli.__file__"
    subprocess.run([sys.executable, "-c", script], check=True, **process_options)
    return subprocess.check_output(
        [directory / "site/bin/harness", *arguments], text=True, **process_options
    )
