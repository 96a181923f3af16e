"""Error analysis after Klerke & Plank: the gain by tag, chunk length and chunk label."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from harness.analysis.metrics import (
    METRICS,
    CountedMetric,
    GoldLabels,
    find_span_starts,
    find_typed_span_ends,
    find_typed_span_starts,
)
from harness.analysis.significance import Differences, estimate_gain

MAX_CHUNK_LENGTH = 6
MIN_GROUP_SIZE = 20
SPAN_START_FINDERS = {"span_f1": find_span_starts, "typed_span_f1": find_typed_span_starts}
COLUMNS = ["by", "group", "share", "gain", "low", "high"]


def compute_gain_breakdown(
    metric: str,
    gold: GoldLabels,
    names: np.ndarray,
    arm: Sequence[np.ndarray],
    reference: Sequence[np.ndarray],
    alpha: float,
) -> pd.DataFrame:
    """Return `COLUMNS` for each group of `MIN_GROUP_SIZE` items or more, with 1 - `alpha` CIs.

    `names` [items] is each word's gold tag or chunk label. `arm` and `reference` hold predictions
    [items] for each seed. Tags and chunk labels are scored by recall, and chunk lengths by F1.
    """
    sides = [
        [list(_count_by_group(metric, gold, names, predicted)) for predicted in side]
        for side in (arm, reference)
    ]
    rows = []
    for index, (by, group, scorer, counts) in enumerate(sides[0][0]):
        item_count = counts[:, -1].sum()
        if item_count >= MIN_GROUP_SIZE:
            scores = ([scorer.from_units(run[index][3]) for run in side] for side in sides)
            estimate = estimate_gain(Differences.from_scores(*scores))
            half_width = estimate.compute_half_width(alpha)
            low, high = estimate.gain - half_width, estimate.gain + half_width
            rows.append((by, group, item_count, estimate.gain, low, high))
    frame = pd.DataFrame(rows, columns=COLUMNS)
    total_count = len(gold.labels)
    if metric in SPAN_START_FINDERS:
        total_count = SPAN_START_FINDERS[metric](gold, gold.labels)[2].sum()
    return frame.assign(share=frame["share"] / total_count)


def _count_by_group(
    metric: str, gold: GoldLabels, names: np.ndarray, predicted: np.ndarray
) -> Iterator[tuple[str, str, CountedMetric, np.ndarray]]:
    """Yield (grouping, group, metric, counts [units, columns]). The last column is gold items."""
    recall, f1 = METRICS["accuracy"], METRICS["span_f1"]
    assert isinstance(recall, CountedMetric) and isinstance(f1, CountedMetric)
    if metric not in SPAN_START_FINDERS:
        for name in np.unique(names):
            in_group = names == name
            yield "tag", name, recall, gold.count((predicted == gold.labels) & in_group, in_group)
        return
    matched, predicted_starts, true = SPAN_START_FINDERS[metric](gold, predicted)
    if metric == "span_f1":
        predicted_length, true_length = map(_compute_span_lengths, (predicted_starts, true))
    else:
        predicted_length = _compute_typed_lengths(gold, predicted)
        true_length = _compute_typed_lengths(gold, gold.labels)
    for length in range(1, MAX_CHUNK_LENGTH + 1):
        masks = matched & (true_length == length), predicted_length == length, true_length == length
        group = f"{length}+" if length == MAX_CHUNK_LENGTH else str(length)
        yield "chunk length", group, f1, gold.count(*masks)
    for name in np.unique(names):
        in_group = names == name
        yield "chunk label", name, recall, gold.count(matched & in_group, true & in_group)


def _compute_span_lengths(starts: np.ndarray) -> np.ndarray:
    """Return [items]: the clipped length at each span's first word, and 0 elsewhere."""
    lengths = np.zeros(len(starts), dtype=int)
    lengths[starts] = np.diff(np.flatnonzero(starts), append=len(starts))
    return np.minimum(lengths, MAX_CHUNK_LENGTH)


def _compute_typed_lengths(gold: GoldLabels, tags: np.ndarray) -> np.ndarray:
    lengths = find_typed_span_ends(gold.starts, tags) - np.arange(len(tags))
    return np.clip(lengths, 0, MAX_CHUNK_LENGTH)
