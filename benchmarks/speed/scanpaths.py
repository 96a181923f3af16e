"""The scanpath method on SST-2: a step against the authors', and a run against our baseline.

Their generator keeps its initial weights, so its paths are short, which favours them a little. Ours
is trained on UCL for a few epochs, so that its paths have a reader's length.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.speed.fine_tunes import K
from benchmarks.speed.our_runs import build_run, time_harness_run
from benchmarks.speed.timing import measure_seconds, print_comparison, run_in_subprocess
from harness.data.directory import DataDirectory
from harness.gaze.requests import PathsRequest
from harness.gaze.view_cache import ViewCache
from harness.scanpath.config import (
    GeneratorJob,
    GeneratorRequest,
    GeneratorSettings,
    TrainedGenerator,
)
from harness.scanpath.training import train_generator
from harness.training.splits import draw_splits

STEP_COUNT, BATCH_SIZE, REPEAT_COUNT = 4, 32, 3
CELLS = {
    "baseline": {},
    "scanpath": {"method": "scanpath"},
    "scanpath, frozen": {"method": "scanpath", "generator": "frozen"},
}


def benchmark_steps(options: argparse.Namespace) -> None:
    shared = _build_shared_axes(options)
    peers = {"baseline": run_in_subprocess(time_peer_step, options.data, options.encoder, None)}
    if options.authors:
        peers["scanpath"] = run_in_subprocess(
            time_peer_step, options.data, options.encoder, options.authors
        )
    for name, arm in CELLS.items():
        for precision in ("float32", "bfloat16"):
            harness_seconds = run_in_subprocess(
                time_harness_step, options.data, precision=precision, **shared, **arm
            )
            print_comparison(
                f"Step, {name}, {precision}",
                harness_seconds,
                peers.get(name) if precision == "float32" else None,
            )


def benchmark_runs(options: argparse.Namespace) -> None:
    shared = _build_shared_axes(options) | {"k": K, "precision": options.precision}
    seconds = {
        name: run_in_subprocess(time_harness_run, options.data, **shared, **arm)[0]
        for name, arm in CELLS.items()
    }
    for name, run_seconds in seconds.items():
        ratio = f"{run_seconds / seconds['baseline']:.2f}x the baseline"
        print(f"Whole run, {name}, {options.precision}: {run_seconds:.1f} s, {ratio}", flush=True)


def _build_shared_axes(options: argparse.Namespace) -> dict[str, Any]:
    trained = run_in_subprocess(_train_generator, options.data, options.encoder)
    return {"task": "sst2", "encoder": options.encoder, "trained": trained}


def _train_generator(data: Path, encoder: str) -> TrainedGenerator:
    directory, paths = DataDirectory(data), PathsRequest("ucl")
    request = GeneratorRequest(paths, encoder, GeneratorSettings(generator_epochs=2), 0)
    return train_generator(
        GeneratorJob(request, ViewCache(directory).get_paths(paths), directory.get_encoder(encoder))
    )


def benchmark_baseline_step(options: argparse.Namespace) -> None:
    """Print the CPU time of a float32 step, from epochs that alternate with the stock model's."""
    epochs = (
        build_harness_epoch(
            options.data, task="sst2", encoder=options.encoder, precision="float32"
        ),
        build_peer_epoch(options.data, options.encoder, None),
    )
    for _ in range(REPEAT_COUNT):
        seconds = [measure_seconds(epoch, time.process_time) / STEP_COUNT for epoch in epochs]
        print_comparison("Step, baseline, float32, CPU time", *seconds)


def time_harness_step(data: Path, **axes: Any) -> float:
    return measure_seconds(build_harness_epoch(data, **axes)) / STEP_COUNT


def time_peer_step(data: Path, encoder: str, authors: Path | None) -> float:
    return measure_seconds(build_peer_epoch(data, encoder, authors)) / STEP_COUNT


def build_harness_epoch(data: Path, **axes: Any) -> Callable[[], object]:
    """Return a function that trains for an epoch of `STEP_COUNT` steps, after one to warm up."""
    validations = build_run(
        data, k=BATCH_SIZE * STEP_COUNT, dev_size=1, **axes
    ).iterate_validations()
    next(validations)
    return validations.__next__


def build_peer_epoch(data: Path, encoder: str, authors: Path | None) -> Callable[[], object]:
    """Return the same for the authors' or the stock model, with dynamic padding."""
    directory = DataDirectory(data)
    files, (train, _) = (
        directory.get_encoder(encoder).directory,
        draw_splits(directory.get_task("sst2"), BATCH_SIZE * STEP_COUNT, 1, 0),
    )
    tokenizer = AutoTokenizer.from_pretrained(files)
    load_hf_model = AutoModelForSequenceClassification.from_pretrained
    model = load_authors_model(authors, files) if authors else load_hf_model(files)
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, 2e-5, weight_decay=0, fused=True)
    batches = []
    for examples in np.split(np.random.default_rng(0).permutation(len(train)), STEP_COUNT):
        sentences = train.text.select(examples).to_sentences()
        tokens = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
        batch = {**tokens, "labels": torch.tensor(train.labels[examples])}
        batches.append(batch | (build_authors_inputs(tokens, sentences) if authors else {}))

    def run_epoch() -> None:
        for batch in batches:
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    run_epoch()
    return run_epoch


def build_authors_inputs(tokens: Any, sentences: list[list[str]]) -> dict[str, torch.Tensor]:
    word_ids = torch.full(tokens["input_ids"].shape, torch.nan)
    lengths = torch.zeros(word_ids.shape)
    for row, words in enumerate(sentences):
        ids = [0, *(n + 1 for n in tokens.word_ids(row) if n is not None), len(words) + 1]
        word_ids[row, : len(ids)] = torch.tensor(ids)
        lengths[row, 1 : len(words) + 1] = torch.tensor([1 / len(word) for word in words])
    for_generator = {**tokens, "word_ids": word_ids, "word_len": lengths}
    return {"word_ids": word_ids, **{f"ET_{k}": v[:, None] for k, v in for_generator.items()}}


def load_authors_model(clone: Path, directory: Path) -> Any:
    sys.path.insert(0, str(clone))
    # It imports docstring helpers that transformers no longer has, and downloads its generator.
    sys.modules["transformers.file_utils"] = mock.Mock()
    import Gazesup_bert_model as authors_module

    config = AutoConfig.from_pretrained(directory)
    config._name_or_path = "bert"
    frozen, tuned = (
        AutoModelForSequenceClassification.from_pretrained(directory).bert for _ in "12"
    )
    with (
        mock.patch.object(authors_module.model_zoo, "load_url"),
        mock.patch.object(authors_module.Eyettention, "load_state_dict"),
        mock.patch.object(authors_module.AutoConfig, "from_pretrained", return_value=config),
        mock.patch.object(authors_module.BertModel, "from_pretrained", return_value=frozen),
        mock.patch.object(authors_module.Gazesup_BERTForSequenceClassification, "init_weights"),
    ):
        model = authors_module.Gazesup_BERTForSequenceClassification(
            config, model_args=SimpleNamespace(augweight=1)
        )
        model.add_sp_func(config)
    model.bert = tuned
    return model
