"""Scanpath metrics. A scanpath is a sequence of 1-based word positions."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

Scanpath = Sequence[int]
SCANPATH_METRICS = ("fixations_a_word", "skip_rate", "regression_rate")
READER_SCANPATH_METRICS = tuple(f"readers_{name}" for name in SCANPATH_METRICS)


def compute_scanpath_metrics(paths: Sequence[Scanpath], sizes: np.ndarray) -> dict[str, float]:
    """Return `SCANPATH_METRICS` for `paths`, whose sentences have `sizes` [paths] words."""
    fixations = sum(map(len, paths)) / int(sizes.sum())
    values = fixations, compute_skip_rate(paths, sizes), compute_regression_rate(paths)
    return dict(zip(SCANPATH_METRICS, values, strict=True))


def compute_skip_rate(paths: Sequence[Scanpath], sizes: np.ndarray) -> float:
    """Return the fraction of words that `paths` never fixate, given sentence `sizes` [paths]."""
    return 1 - sum(len(set(path)) for path in paths) / int(sizes.sum())


def compute_regression_rate(paths: Sequence[Scanpath]) -> float:
    """Return the fraction of saccades in `paths` that go to an earlier word."""
    saccades = np.concatenate([np.diff(path) for path in paths])
    return float((saccades < 0).sum() / max(len(saccades), 1))


def compute_mean_nld(first: Sequence[Scanpath], second: Sequence[Scanpath]) -> float:
    """Return the mean normalized Levenshtein distance between paired `first` and `second` paths."""
    pairs = zip(first, second, strict=True)
    return float(np.mean([Levenshtein.normalized_distance(*pair) for pair in pairs]))


def sample_other_readers(sentences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return [paths]: the index of another path with the same id in `sentences`, or -1 if none."""
    others = np.full(len(sentences), -1)
    for sentence in np.unique(sentences):
        paths = rng.permutation(np.flatnonzero(sentences == sentence))
        if len(paths) > 1:
            others[paths] = np.roll(paths, 1)
    return others
