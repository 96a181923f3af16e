"""Permutation and surface controls: views with the same distribution but no gaze information."""

from collections import Counter
from functools import lru_cache

import numpy as np

from harness.data.text import Text
from harness.gaze.layout import RowLayout
from harness.gaze.views import (
    TokenView,
    View,
    get_row_weights,
    get_rows,
    list_lowercase_forms,
    replace_rows,
)

MIN_BAND_SIZE = 10
"""A band with fewer types has too few permutations, so it is merged into the band below."""


def compute_surface_features(
    text: Text, corpus: Text, task: Text, *, leave_one_out: bool = False
) -> np.ndarray:
    """Return [types, 10]: a quadratic in each type's log length and two log frequencies.

    Types are those of `text`. Frequencies come from `corpus` and also from `task`, because a gaze
    corpus is too small to estimate them. `leave_one_out` subtracts one from each count in `corpus`.
    """
    return expand_quadratic(compute_surface_terms(text, corpus, task, leave_one_out=leave_one_out))


def compute_surface_terms(
    text: Text, corpus: Text, task: Text, *, leave_one_out: bool = False
) -> np.ndarray:
    """Return [types, 3]: the linear terms of `compute_surface_features`."""
    keys = list_lowercase_forms(text)
    counters = map(_count_lowercase_forms, (corpus, task))
    corpus_counts, task_counts = (np.array([counts[key] for key in keys]) for counts in counters)
    if leave_one_out:
        corpus_counts -= 1
    frequencies = np.log1p([corpus_counts, task_counts])
    lengths = np.log1p([len(form) for form in text.forms])
    return np.column_stack([lengths, *frequencies])


def expand_quadratic(terms: np.ndarray) -> np.ndarray:
    """Return a constant, each column of `terms`, and each product of two of them."""
    terms = np.column_stack([np.ones(len(terms)), terms])
    first, second = np.triu_indices(terms.shape[1])
    return terms[:, first] * terms[:, second]


def predict_least_squares(
    features: np.ndarray,
    targets: np.ndarray,
    new_features: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Regress `targets` [n, m] on `features`, and return the predictions for `new_features`.

    They are rounded, so that equal features give equal predictions on any machine. `weights` are
    the rows' frequencies.
    """
    if weights is not None:
        scale = np.sqrt(weights)[:, None]
        features, targets = features * scale, targets * scale
    return (new_features @ np.linalg.lstsq(features, targets.astype(float))[0]).round(8)


@lru_cache(maxsize=32)
def _count_lowercase_forms(text: Text) -> Counter[str]:
    counts: Counter[str] = Counter()
    for form, count in zip(text.bare_forms, text.type_counts.tolist(), strict=True):
        counts[form.lower()] += count
    return counts


def permute_view(view: View, rng: np.random.Generator) -> View:
    """Return `view` with its rows shuffled by `rng`. A word's measures move together.

    Types are shuffled within frequency bands, because a rare type's sample size affects its values.
    """
    if isinstance(view, TokenView):
        return replace_rows(view, rng.permutation(view.counts))
    bands = compute_frequency_bands(view.text.type_counts)
    slots = view.slots.copy()
    for band in np.unique(bands):
        slots[bands == band] = rng.permutation(view.slots[bands == band])
    return replace_rows(view, slots)


def build_surface_control(view: View, task_text: Text, rng: np.random.Generator) -> View:
    """Return `view` with its rows reassigned in the order that length and frequency predict.

    `task_text` supplies additional word frequencies, and `rng` breaks ties.
    """
    features = compute_surface_features(view.text, view.text, task_text)
    if isinstance(view, TokenView):
        features = features[view.text.tokens]
    return build_regression_control(view, features, rng)


def build_regression_control(view: View, features: np.ndarray, rng: np.random.Generator) -> View:
    """Return `view` with each measure's blocks reassigned in the order that `features` predict.

    `features` has a row for each training token or type, and `rng` breaks ties.
    """
    rows, weights = get_rows(view), get_row_weights(view)
    magnitudes = view.layout.compute_magnitudes(rows).round(6)
    predicted = predict_least_squares(features, magnitudes, features, weights)
    return replace_rows(view, assign_by_rank(rows, view.layout, predicted, weights, rng))


def assign_by_rank(
    rows: np.ndarray,
    layout: RowLayout,
    keys: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Reassign each measure's blocks of `rows`, so that their magnitudes are ordered as `keys`.

    `keys` is [rows, measures], and `rng` breaks ties. The distribution of each measure's blocks,
    weighted by `weights`, is preserved.
    """
    blocks, magnitudes = layout.split_blocks(rows), layout.compute_magnitudes(rows).round(6)
    assigned = []
    for measure in range(layout.measure_count):
        sources, targets = (
            np.lexsort([rng.random(len(rows)), key[:, measure]]) for key in (magnitudes, keys)
        )
        midpoints = np.cumsum(weights[targets]) - weights[targets] / 2
        chosen = sources[np.searchsorted(np.cumsum(weights[sources]), midpoints)]
        assigned.append(blocks[chosen[targets.argsort()], measure])
    return np.hstack(assigned)


def compute_frequency_bands(counts: np.ndarray) -> np.ndarray:
    """Return the log2 frequency band of each of `counts`: 1, 2 to 3, 4 to 7 and so on."""
    bands = np.log2(counts).astype(int)
    for band in range(bands.max(), 0, -1):
        if (bands == band).sum() < MIN_BAND_SIZE:
            bands[bands == band] = band - 1
    return bands
