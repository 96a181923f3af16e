"""Measures how the time and memory to read each input format grow at ten times the usual size.

    python -m benchmarks.input_formats [--formats NAME ...]

The files are synthetic. Each is written and read in a fresh process, and the figures exclude
imports. Exits with 1 if a figure grows by more than twice the factor of the size.
"""

import argparse
import csv
import json
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import numpy as np
import pandas as pd
import psutil

from harness.data.encoder_search import find_encoder
from harness.data.importers.task import write_task
from harness.data.scores.options import InputOptions
from harness.data.scores.table import read_scores
from harness.data.subword_counts import count_long_examples
from harness.data.tables.selection import Selection
from harness.data.text import Text
from harness.data.vector_files import read_vectors

GROWTH, SENTENCE_LENGTH, VECTOR_WIDTH = 10, 20, 300
WORDS = [f"word{index}" for index in range(20_000)]
TAGS = ["O", "B-PER", "B-LOC"]
ENCODER = Path(__file__).parents[1] / "tests/golden/encoders/micro-bert"


class Format(NamedTuple):
    size: int
    unit: str
    file_name: str
    write: Callable[[Path, int], object]
    read: Callable[[Path], object]


def build_sentences(size: int) -> pd.DataFrame:
    texts = [" ".join(random.choices(WORDS, k=SENTENCE_LENGTH)) for _ in range(size)]
    return pd.DataFrame({"text": texts, "label": random.choices(["bad", "good"], k=size)})


def build_lists(size: int, tags: list[Any]) -> pd.DataFrame:
    tag_lists = [random.choices(tags, k=SENTENCE_LENGTH) for _ in range(size)]
    words = build_sentences(size)["text"].str.split()
    return pd.DataFrame({"tokens": words, "ner_tags": tag_lists})


def write_json_lines(path: Path, records: Iterable[Any]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def write_dataset(path: Path, size: int) -> None:
    datasets.disable_progress_bars()
    dataset = datasets.Dataset.from_pandas(build_lists(size, [0, 1, 2]))
    tags = datasets.List(datasets.ClassLabel(names=TAGS))
    dataset.cast_column("ner_tags", tags).save_to_disk(path)


def write_vectors(path: Path, size: int) -> None:
    vector = np.random.default_rng(0).normal(size=VECTOR_WIDTH).astype("<f4").tobytes()
    with path.open("wb") as file:
        file.write(b"%d %d\n" % (size, VECTOR_WIDTH))
        file.writelines(b"word%d %s\n" % (index, vector) for index in range(size))


def write_export(path: Path, size: int) -> None:
    runs = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 1, (size, 100)))
    runs = runs.add_prefix("metric/")
    runs = runs.assign(State="finished", model=runs.index // 10, seed=runs.index % 10)
    runs.to_csv(path, index=False, quoting=csv.QUOTE_ALL)


def write_logs(path: Path, size: int) -> None:
    prompt = " ".join(WORDS[:100])
    for system in ("base", "tuned"):
        (path / system).mkdir(parents=True)
        samples = (
            {"doc_id": index, "doc": {"question": f"{index} {prompt}"}, "arguments": [prompt]}
            | {"filter": "none", "doc_hash": f"{index:064x}", "acc": random.randrange(2)}
            for index in range(size // 2)
        )
        write_json_lines(path / system / "samples_arc_2025-01-01T00-00-00.0.jsonl", samples)


def add_task(path: Path, *columns: str) -> None:
    write_task(Path(tempfile.mkdtemp(dir=path.parent)), [path], Selection.parse(columns, ()))


def read_results(path: Path, *columns: str) -> None:
    read_scores(path, None, None, options=InputOptions(Selection.parse(columns, ())))


def count_truncation(path: Path) -> None:
    text = Text.from_spaced_words([line.split() for line in path.read_text().splitlines()])
    count_long_examples([text], find_encoder(str(ENCODER), path.parent), 128)


FORMATS = {
    "json_lines": Format(
        10_000,
        "sentences",
        "all.jsonl",
        lambda path, size: write_json_lines(path, build_sentences(size).to_dict("records")),
        add_task,
    ),
    "no_header": Format(
        10_000,
        "sentences",
        "all.tsv",
        lambda path, size: build_sentences(size).to_csv(path, sep="\t", header=False, index=False),
        lambda path: add_task(path, "sentence=1", "label=2"),
    ),
    "parquet_lists": Format(
        10_000,
        "sentences",
        "all.parquet",
        lambda path, size: build_lists(size, TAGS).to_parquet(path),
        add_task,
    ),
    "dataset": Format(10_000, "sentences", "saved", write_dataset, add_task),
    "word2vec": Format(
        100_000, "vectors", "vectors.bin", write_vectors, lambda path: read_vectors(path, WORDS)
    ),
    "tracker_export": Format(
        1_000,
        "runs",
        "runs.csv",
        write_export,
        lambda path: read_results(path, "system=model", "score=metric/0"),
    ),
    "lm_eval": Format(20_000, "samples", "logs", write_logs, read_results),
    "truncation": Format(
        10_000,
        "sentences",
        "all.txt",
        lambda path, size: path.write_text("\n".join(build_sentences(size)["text"])),
        count_truncation,
    ),
}


def write_format(name: str, path: Path, size: int) -> None:
    random.seed(0)
    FORMATS[name].write(path, size)


def measure_format(name: str, path: Path) -> tuple[float, float]:
    """Return the CPU seconds and the added peak memory, in MB, of reading `path`."""
    start_bytes, start_seconds = psutil.Process().memory_info().rss, time.process_time()
    FORMATS[name].read(path)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    return time.process_time() - start_seconds, (peak_bytes - start_bytes) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    names, is_proportional = parser.parse_args().formats, True
    os.environ["HF_HUB_OFFLINE"] = "1"
    context = get_context("forkserver")
    context.set_forkserver_preload(["datasets", write_task.__module__, read_scores.__module__])
    print(f"{'Format':16}{'Usual size':>20}{'CPU s':>8}{'x10':>8}{'MB':>8}{'x10':>8}")
    with context.Pool(1, maxtasksperchild=1) as pool:
        for name in names:
            input_format, figures = FORMATS[name], []
            for size in (input_format.size, GROWTH * input_format.size):
                with tempfile.TemporaryDirectory() as directory:
                    path = Path(directory, input_format.file_name)
                    pool.apply(write_format, (name, path, size))
                    figures.append(pool.apply(measure_format, (name, path)))
            usual, large = np.array(figures)
            is_proportional &= bool((large <= 2 * GROWTH * usual).all())
            print(
                f"{name:16}{f'{input_format.size:,} {input_format.unit}':>20}"
                f"{usual[0]:8.2f}{large[0]:8.2f}{usual[1]:8.0f}{large[1]:8.0f}",
                flush=True,
            )
    sys.exit(0 if is_proportional else 1)


if __name__ == "__main__":
    main()
