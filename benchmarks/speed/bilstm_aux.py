"""A whole POS run, from the start of its process to its test score, in the paper's sizes."""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.our_runs import time_harness_run
from benchmarks.speed.timing import print_comparison, run_in_subprocess
from harness.data.directory import DataDirectory
from harness.data.tasks.task import Split
from harness.models.config import BiLstmSettings

PAPER_OPTIONS = [
    *("--c_in_dim", "64", "--c_h_dim", "64", "--h_dim", "150", "--patience", "2"),
    *("--seed", "1", "--dynet-mem", "1500"),
]


def benchmark_run(options: argparse.Namespace) -> None:
    started = time.perf_counter()
    _, score = run_in_subprocess(time_harness_run, options.data, task="pos")
    harness_seconds, peer_seconds = time.perf_counter() - started, None
    print(f"Our POS accuracy: {score:.2f}", flush=True)
    if options.bilstm_aux and options.bilstm_aux_python:
        with tempfile.TemporaryDirectory() as name:
            peer_seconds = _time_peer_run(options, Path(name))
    print_comparison("Whole POS run", harness_seconds, peer_seconds)


def _time_peer_run(options: argparse.Namespace, directory: Path) -> float:
    """Return the seconds of a bilstm-aux run with the harness's vectors and lookup keys."""
    data = DataDirectory(options.data)
    task, vectors = data.get_task("pos"), data.get_vectors(BiLstmSettings.vectors, "pos")
    keys = {form: vectors.get_key(form) for split in task.splits for form in split.text.forms}
    lines = (
        f"{form} {' '.join(map(str, vectors.values[vectors.rows[key]]))}\n"
        for form, key in keys.items()
        if key in vectors.rows
    )
    (directory / "vectors").write_text("".join(lines), encoding="utf-8")
    command = [options.bilstm_aux_python, options.bilstm_aux.resolve() / "src/structbilty.py"]
    command += ["--model", "model", "--embeds", "vectors", "--in_dim", str(vectors.values.shape[1])]
    for name, split in zip(("train", "dev", "test"), task.splits, strict=True):
        (directory / name).write_text(
            _format_two_columns(split, task.label_names), encoding="utf-8"
        )
        command += [f"--{name}", name]
    started = time.perf_counter()
    output = subprocess.check_output(
        [*command, *PAPER_OPTIONS], cwd=directory, text=True, stderr=subprocess.STDOUT
    )
    seconds = time.perf_counter() - started
    print(f"Its epochs: {output.count('dev accuracy')}.", *re.findall(r".*test accuracy.*", output))
    return seconds


def _format_two_columns(split: Split, names: list[str]) -> str:
    tags = np.split(np.array(names)[split.labels], split.text.starts[1:])
    sentences = zip(split.text.to_sentences(), tags, strict=True)
    return "".join(
        "".join(f"{word}\t{tag}\n" for word, tag in zip(*sentence, strict=True)) + "\n"
        for sentence in sentences
    )
