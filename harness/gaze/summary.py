"""Summary statistics of gaze views and recorded scanpaths."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.scanpath_metrics import READER_SCANPATH_METRICS, compute_scanpath_metrics
from harness.data.tasks.task import Task
from harness.gaze.bins import BIN_COUNT, assign_bins
from harness.gaze.controls import compute_surface_features, predict_least_squares
from harness.gaze.layout import compute_accuracy, normalize_rows
from harness.gaze.recorded_paths import RecordedPaths
from harness.gaze.requests import EarlyDefinition, ViewRequest, ViewUnavailableError
from harness.gaze.view_cache import ViewCache
from harness.gaze.views import TokenView, View

NEAR_CONSTANT_FRACTION = 0.9
EXAMPLE_WORD_COUNT = 12
EXAMPLE_MEASURES = ("early", "late", "total")


def summarize_view(view: View, task: Task) -> dict[str, Any]:
    """Return the bin occupancy of `view`, and its coverage or baseline accuracies, in percent.

    A type view is summarized over the test words of `task`, and a token view over its own words.
    Each figure is a mean over the measures. A continuous view has no accuracies, and its occupancy
    is that of the bins of `bins: paper`.
    """
    layout, summary = view.layout, {}
    if isinstance(view, TokenView):
        rows = layout.normalize(view.counts)
        if not layout.is_continuous:
            summary = _compute_baseline_accuracies(view, task)
    else:
        rows = view.look_up(task.test.text)
        summary = {"coverage": compute_coverage(rows)}
        rows = rows[rows.any(axis=1)]
    if layout.is_continuous:
        values = layout.compute_magnitudes(rows)
        bins = assign_bins(values, "paper", np.ones(values.shape, dtype=int))
        rows = np.eye(BIN_COUNT)[bins].reshape(len(rows), layout.measure_count * BIN_COUNT)
    return summary | summarize_bin_occupancy(rows)


def adapt_summary_to_residual(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the figures of a view's `summary` that hold for its residual too.

    The others need surprisal, which planning does not compute.
    """
    kept = {name: summary[name] for name in ("coverage", "majority_accuracy") if name in summary}
    return kept | {"occupancy": [None] * BIN_COUNT, "near_constant": False}


def _compute_baseline_accuracies(view: TokenView, task: Task) -> dict[str, float]:
    """Return the held-out accuracy of the majority bin, and of a guess from surface features."""
    layout = view.layout
    rows = layout.normalize(view.counts)
    train_features, held_out_features = (
        compute_surface_features(text, view.text, task.train.text)[text.tokens]
        for text in (view.text, view.held_out_text)
    )
    scores = {
        "majority": rows.sum(axis=0, keepdims=True),
        "surface": predict_least_squares(train_features, rows, held_out_features),
    }
    return {
        f"{name}_accuracy": compute_accuracy(predicted, view.held_out_counts, layout)
        for name, predicted in scores.items()
    }


def summarize_paths(recorded: RecordedPaths) -> dict[str, float]:
    """Return scanpath metrics of the dev split of `recorded`, on which generators are evaluated."""
    dev = recorded.get_split_indices("dev")
    sizes = recorded.text.lengths[recorded.sentences[dev]]
    metrics = compute_scanpath_metrics(recorded.paths.select(dev).to_lists(), sizes)
    bits = recorded.compute_histogram_bits("dev")
    return {
        "histogram_bits": recorded.average_over_steps(bits, "dev"),
        **dict(zip(READER_SCANPATH_METRICS, metrics.values(), strict=True)),
    }


def compute_coverage(slots: np.ndarray) -> float:
    """Return the percentage of the rows of `slots` that have a lexicon entry."""
    return 100 * float(slots.any(axis=1).mean())


def summarize_bin_occupancy(rows: np.ndarray) -> dict[str, Any]:
    """Return the percentage of `rows` [words, 6 * measures] in each bin, and if near constant."""
    mode_count = pd.DataFrame(rows).value_counts().to_numpy().max(initial=0)
    blocks = normalize_rows(rows.reshape(-1, BIN_COUNT))
    occupancy = 100 * blocks.sum(axis=0, dtype=float) / max(len(blocks), 1)
    return {
        "occupancy": occupancy.tolist(),
        "near_constant": bool(mode_count >= NEAR_CONSTANT_FRACTION * len(rows)),
    }


def build_example_sentence(
    view_cache: ViewCache, corpus: str, early: EarlyDefinition = "first_pass"
) -> dict[str, Any]:
    """Return a sentence of `corpus` with, by measure, each word's readers per bin and mean bin.

    It uses `bins: paper`, the definition `early`, and the first two available `EXAMPLE_MEASURES`.
    """

    def get_token_view(measure: str, view: str) -> TokenView:
        request = ViewRequest(corpus, measure, view, "token", "paper", early=early)
        token_view = view_cache.get_view(request)
        assert isinstance(token_view, TokenView)
        return token_view

    example: dict[str, Any] = {"corpus": corpus, "measures": {}}
    for measure in EXAMPLE_MEASURES:
        with suppress(ViewUnavailableError):
            readers, mean = get_token_view(measure, "union"), get_token_view(measure, "mean")
            sentence = np.abs(readers.text.lengths - EXAMPLE_WORD_COUNT).argmin(keepdims=True)
            words = readers.text.get_word_indices(sentence)[: 2 * EXAMPLE_WORD_COUNT]
            example["words"] = [readers.text.forms[token] for token in readers.text.tokens[words]]
            example["measures"][measure] = {
                "readers": readers.counts[words].tolist(),
                "mean": mean.counts[words].argmax(1).tolist(),
            }
        if len(example["measures"]) == 2:
            break
    return example
