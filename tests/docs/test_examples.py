"""Each page's commands, study files and programs, run in order in a copy of the project."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest

from tests.docs.example_files import write_example_files
from tests.docs.pages import PAGES, ROOT, list_code_blocks, read_page
from tests.support.builders import read_demo_verdicts
from tests.support.servers import start_ui

SKIP_REASONS = {
    r"--address auto": "it needs a cluster, as tests/cluster/test_autoscaler.py has",
    r"benchmarks\.speed gpu": "it needs a GPU",
    r"^harness sweep (all$|docs/findings/)": "it takes hours",
    r"^make test": "it is the test suite",
}
SPEEDUP_OPTIONS = {
    "harness sweep all --quick": "--set seeds=1",
    "harness sweep first.yaml": "--set min_epoch_steps=1",
    "harness scanpath train": "--set generator_epochs=1 --set generator_layers=1",
    "harness tune": "--set seeds=2 --set min_epoch_steps=1 --set k=60 --set dev_size=60",
}
"""Options appended to slow commands, by command prefix."""
AWS_VARIABLES = {
    "IMAGE": "ami-0123456789abcdef0",
    "GROUP": "sg-0123456789abcdef0",
    "AWS_DEFAULT_REGION": "us-east-1",
}
RUN_IN_TEST_API = "docs/python.md"
WITHOUT_REAL_DATA = ("aws", "compare", "first-study", "own-corpus", "tasks")


def extract_commands(page, block):
    needs_aws = page == "docs/aws.md" and "harness cluster check" not in block
    if needs_aws or "#SBATCH" in block:
        return []
    lines = re.sub(r"\s+#.*|\\\n", "", block).splitlines()
    return [
        line
        for line in lines
        if line and not any(re.search(pattern, line) for pattern in SKIP_REASONS)
    ]


def iterate_steps(page):
    for language, block in list_code_blocks(page):
        if language == "sh":
            for command in extract_commands(page, block):
                added = (
                    options
                    for prefix, options in SPEEDUP_OPTIONS.items()
                    if command.startswith(prefix)
                )
                yield language, " ".join([command, *added])
        elif language in ("yaml", "python"):
            yield language, block


@pytest.mark.examples
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != RUN_IN_TEST_API and any(iterate_steps(page))]
)
def test_page_examples_run(page, tmp_path, simulated, request):
    clone, data = tmp_path / "a clone", tmp_path / "data"
    ignored = shutil.ignore_patterns(".*", "results", "__pycache__")
    shutil.copytree(ROOT, clone, symlinks=True, ignore=ignored)
    write_example_files(clone, simulated)
    if Path(page).stem not in WITHOUT_REAL_DATA:
        shutil.copytree(request.getfixturevalue("real_data").path, data)
    tools = Path(sys.executable).parent
    variables = {"HARNESS_DATA": str(data), "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    process_options = {"cwd": clone, "env": os.environ | AWS_VARIABLES | variables}

    for language, step in iterate_steps(page):
        if language == "yaml":
            file = re.search(r"^name: (\S+)", step, re.MULTILINE)[1] + ".yaml"
            (clone / file).write_text(step)
            run_shell(f"harness plan {file}", process_options)
        elif language == "python":
            run_shell(f"python -c {shlex.quote(step)}", process_options)
        elif step.startswith("harness ui"):
            with (
                start_ui(*shlex.split(step)[2:], **process_options) as address,
                urlopen(address, timeout=60) as response,
            ):
                assert b"MLflow" in response.read()
        elif step.startswith("make"):  # and install nothing
            run_shell(
                f"{step} VENV={tools.parent} --assume-old={tools.parent}/.installed",
                process_options,
            )
        else:
            run_shell(step, process_options)
    for runs in clone.glob("results/*/runs.csv"):
        assert set(pd.read_csv(runs)["status"]) == {"done"}
    if page == "README.md":
        planted, null = read_demo_verdicts(clone / "results/demo")
        assert (set(planted), set(null)) == ({True}, {False})
    for path in re.findall(r"results/[\w-]+/[\w.]+\w", read_page(page)):
        assert (clone / path).is_file()


def run_shell(command, process_options):
    result = subprocess.run(
        ["bash", "-euc", command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
        **process_options,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
