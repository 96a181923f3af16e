"""Surprisal against a published column, and how much gaze it explains on real corpora.

    python -m benchmarks.surprisal published IA_REPORT
    python -m benchmarks.surprisal fit DATA TASK CORPUS ...

`published` compares with the column `gpt2_surprisal` of OneStop's interest-area report, which is
in nats, and charges each word for the space after it instead of the one before. `fit` gives the
held-out R² of mean total time, and the largest correlation of the residual's bins with a predictor
on held-out words.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.directory import DataDirectory
from harness.data.encoder_search import find_encoder
from harness.gaze.controls import compute_surface_terms
from harness.gaze.signals import build_signal_view, compute_signal_diagnostics
from harness.gaze.surprisal_inputs import DEFAULT_SURPRISAL_MODEL, get_surprisal
from harness.methods.auxiliary import Auxiliary
from harness.models.surprisal import compute_word_surprisal
from harness.study.inputs import Inputs
from harness.sweep.prerequisites import resolve_input


def compare_with_published(report: Path) -> None:
    rows, keys = pd.read_csv(report, keep_default_na=False), ["unique_paragraph_id", "IA_ID"]
    # One trial a paragraph: line breaks split hyphenated words in some trials only.
    trials = rows.groupby(keys[0])["unique_trial_id"].transform("first")
    words = rows[rows["unique_trial_id"] == trials].sort_values(keys)
    passages = words.groupby(keys[0])["IA_LABEL"].agg(list).tolist()
    model = find_encoder(DEFAULT_SURPRISAL_MODEL, Path())
    nats = np.log(2) * compute_word_surprisal(passages, model, model.max_tokens)
    published = words["gpt2_surprisal"].to_numpy(float)
    print(f"{len(words)} words, r = {np.corrcoef(nats, published)[0, 1]:.4f}")
    quantiles = np.quantile(np.abs(nats - published), [0.5, 0.9, 0.99, 1])
    print("Absolute difference in nats (median, 90%, 99%, maximum):", quantiles.round(4))


def measure_fit(inputs: Inputs, task: str, corpus: str) -> dict[str, float | str]:
    requests = Auxiliary(corpus=corpus, measure="total", signal="residual").get_input_requests()
    loaded = {role: inputs.load_input(request, task) for role, request in requests.items()}
    started = time.process_time()
    loaded = {role: resolve_input(item) for role, item in loaded.items()}
    seconds = time.process_time() - started
    loaded["task"] = inputs.data.get_task(task)
    row: dict[str, float | str] = {"corpus": corpus, "surprisal_seconds": seconds}
    row |= compute_signal_diagnostics("residual", loaded)
    for signal in ("gaze", "residual"):
        view = build_signal_view(signal, loaded, np.random.default_rng(0))
        text = view.held_out_text
        terms = compute_surface_terms(text, view.text, loaded["task"].train.text)[text.tokens]
        bins = view.layout.compute_magnitudes(view.held_out_counts)
        columns = np.column_stack([bins, terms, get_surprisal(loaded).held_out])
        row[f"{signal}_max_correlation"] = np.abs(np.corrcoef(columns.T)[0, 1:]).max()
    return row


if __name__ == "__main__":
    command, path, *names = sys.argv[1:]
    if command == "published":
        compare_with_published(Path(path))
    else:
        inputs = Inputs(DataDirectory(Path(path)))
        rows = [measure_fit(inputs, names[0], corpus) for corpus in names[1:]]
        print(pd.DataFrame(rows).round(3).to_string(index=False))
