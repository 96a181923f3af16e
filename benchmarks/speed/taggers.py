"""An epoch on all the training data, without its validation, after a warm-up on both sides."""

import argparse
from itertools import islice, product
from pathlib import Path

from benchmarks.speed.our_runs import build_run
from benchmarks.speed.plain_tagger import PlainTagger
from benchmarks.speed.timing import measure_seconds, print_comparison, run_in_subprocess

CORPUS = "provo"
METHODS = {"none": {}, "auxiliary": {}, "lexicon": {}, "scanpath": {"signal": "surface"}}
"""Both sides draw paths from the corpus's jumps, so that neither is timed on a generator."""


def benchmark_epochs(options: argparse.Namespace) -> None:
    for task, method in product(("pos", "chunk"), METHODS):
        harness_seconds, peer_seconds = (
            run_in_subprocess(function, options.data, task, method)
            for function in (time_harness_epoch, time_plain_epoch)
        )
        print_comparison(f"Tagger epoch, {task}, {method}", harness_seconds, peer_seconds)
        if method == "none":
            print_comparison(
                "  in bfloat16",
                run_in_subprocess(time_harness_epoch, options.data, task, method, "bfloat16"),
                None,
            )


def time_harness_epoch(data: Path, task: str, method: str, precision: str = "float32") -> float:
    axes = {"task": task, "method": method, "corpus": CORPUS, **METHODS[method]}
    run = build_run(data, precision=precision, dev_size=1, **axes)
    run_epoch = run.iterate_validations().__next__
    run_epoch()
    return measure_seconds(run_epoch)


def time_plain_epoch(data: Path, task: str, method: str) -> float:
    tagger = PlainTagger(data, task, method, CORPUS, "cpu")
    train = tagger.task.train
    for batch in islice(tagger.iterate_batches(train.text, train.labels), 30):
        tagger.step(batch)
    return measure_seconds(
        lambda: list(map(tagger.step, tagger.iterate_batches(train.text, train.labels)))
    )
