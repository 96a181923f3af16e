"""Times every command and Python call on a small and a large input, with peak memory.

    python -m benchmarks.commands --data DIR [--sizes small large] [--only WORD ...] [--keep DIR]

Each size starts with an empty cache. Memory is the resident size of all of a command's processes,
Ray's included, so a shared library counts once for each. DIR holds `ucl`, `zuco`, `provo` and
`geco_total`, and the tasks of the study `all`.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import yaml

from benchmarks.watching import monitor_process
from tests.support.builders import HARNESS
from tests.support.cluster_files import fill_placeholders

ROOT = Path(__file__).parents[1]
SERVER_READY_TEXT = "MLflow is at"
SHORT_TRAINING = {"epochs": 1, "min_epoch_steps": 1, "dev_size": 50}
RANGES = {"learning_rate": {"low": 0.002, "high": 0.03, "log": True}}


class Size(NamedTuple):
    corpus: str
    task: str
    bundled_study: str
    gaze_axes: dict[str, Any]
    """The axes of a study of short tagger runs, which exposes the overhead around training."""
    trials: int
    encoder: str
    scanpath_corpus: str
    sentence_task: str
    examples: int
    """The example count per run, in a prediction table of 50 runs."""


SIZES = {
    "small": Size(
        "zuco", "pos", "demo", {}, 3, "google/bert_uncased_L-2_H-128_A-2", "ucl", "sst2", 200
    ),
    "large": Size(
        "geco_total",
        "mnli",
        "exhaustive",
        {
            "corpus": ["ucl", "zuco", "provo", "ucl+zuco"],
            "measure": ["early", "late", "total"],
            "view": ["mean", "variance", "union"],
            "bins": ["paper", "quantile"],
        },
        30,
        "FacebookAI/roberta-base",
        "zuco",
        "rte",
        40_000,
    ),
}


def write_inputs(size: Size, directory: Path) -> None:
    tagger = SHORT_TRAINING | {
        "task": "pos",
        "k": 32,
        "hidden": 8,
        "char_width": 8,
        "method": "lexicon",
    }
    tagger |= {"corpus": "ucl", "signal": ["gaze", "permuted"]}
    fine_tune = SHORT_TRAINING | {"task": size.sentence_task, "encoder": size.encoder, "k": 64}
    fine_tune |= {"method": "scanpath", "corpus": size.scanpath_corpus, "generator_epochs": 2}
    studies = {
        "taggers": {"seeds": 5, "grids": [tagger | size.gaze_axes]},
        "tune": {"seeds": 5, "grids": [tagger], "tune": {"trials": size.trials, "ranges": RANGES}},
        "fine-tune": {"seeds": 1, "grids": [fine_tune]},
    }
    for name, study in studies.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(study))

    (directory / "cluster.yaml").write_text(fill_placeholders())
    shutil.rmtree(directory / "model", ignore_errors=True)  # `export` needs an empty directory

    keys = {"system": list("abcde"), "seed": range(10), "example": range(size.examples)}
    rows = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    labels, is_wrong = rows["example"] % 2, np.random.default_rng(0).random(len(rows)) < 0.2
    simulated = rows.assign(label=labels, prediction=(labels + is_wrong) % 2)
    simulated.to_csv(directory / "predictions.csv", index=False)


def iterate_steps(size: Size, data: Path, directory: Path) -> Iterator[str]:
    """Yield CLI commands and Python expressions. Later steps read earlier steps' output."""
    tables = shlex.join(map(str, sorted((data / size.corpus).glob("*.csv*"))))
    yield from ("--help", f"cluster check {shlex.quote(str(directory / 'cluster.yaml'))}")
    yield from (f"data show {size.corpus}", f"data show {size.task}", "data list", "data fetch pos")
    yield f"data add mine {tables} --mend --replace --data added"
    yield from [f"plan {size.bundled_study}"] * 2
    yield f"harness.load_study('{size.bundled_study}').plan()"
    yield from ["sweep taggers.yaml --out taggers"] * 2
    yield "harness.load_study('taggers.yaml').sweep('from-python')"
    yield from ("status taggers", "report taggers", "harness.load_report('taggers')", "ui taggers")
    yield "tune tune.yaml --out tuned"
    yield "compare predictions.csv --baseline a --metric f1"
    yield "harness.compare('predictions.csv', baseline='a', metric='f1')"
    generator = f"{size.scanpath_corpus} --encoder {size.encoder} --set generator_epochs=2"
    yield f"scanpath train {generator}"
    yield "scanpath evaluate generator.safetensors"
    yield "scanpath sample generator.safetensors 'Readers skip short and common words.'"
    yield "sweep fine-tune.yaml --out fine-tuned"
    with suppress(FileNotFoundError):
        run_id = pd.read_csv(directory / "fine-tuned/runs.csv")["run_id"][0]
        yield f"export fine-tuned {run_id} model"


def measure_step(step: str, directory: Path, environment: dict[str, str]) -> tuple[float, int]:
    """Return the seconds and peak bytes of `step`. A server is timed until it is ready."""
    is_python = step.startswith("harness.")
    command = [sys.executable, "-c", f"import harness; {step}"]
    command = command if is_python else [HARNESS, *shlex.split(step)]
    log, working_directory = (
        directory / "log",
        ROOT if step.startswith("cluster") else directory,
    )  # for its mounts
    with log.open("w") as log_file:
        process = psutil.Popen(
            command,
            cwd=working_directory,
            env=environment,
            stdout=log_file,
            stderr=subprocess.STDOUT,
        )
    seconds, peak = monitor_process(
        process, with_children=True, until=lambda: SERVER_READY_TEXT in log.read_text()
    )
    if process.poll() is None:
        process.terminate()
        process.wait()
    elif process.returncode:
        raise SystemExit(f"{step} failed:\n{log.read_text()}")
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", default=[""], help="steps that contain any of these")
    parser.add_argument("--keep", type=Path, help="where files and the cache stay between calls")
    options = parser.parse_args()
    data = options.data.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.sizes:
            directory = Path(options.keep or temporary, name).resolve()
            directory.mkdir(parents=True, exist_ok=True)
            write_inputs(SIZES[name], directory)
            variables = {"HARNESS_DATA": str(data), "HARNESS_CACHE": str(directory / "cache")}
            for step in iterate_steps(SIZES[name], data, directory):
                if any(word in step for word in options.only):
                    seconds, peak = measure_step(step, directory, os.environ | variables)
                    print(f"{name} {seconds:7.1f} s {peak / 1e9:6.2f} GB  {step[:70]}", flush=True)


if __name__ == "__main__":
    main()
