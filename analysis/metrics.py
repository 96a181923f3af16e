"""Evaluation metrics with jackknife estimates, shared by model selection and significance tests."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

BEGIN, INSIDE = 0, 1
"""The labels that span F1 reads."""


@dataclass(frozen=True)
class GoldLabels:
    """The gold labels of a split. Every field has shape [items]."""

    labels: np.ndarray
    starts: np.ndarray
    """True at the first item of each example."""
    units: np.ndarray
    """The item's independent unit, a document or a sentence, numbered from 0 with no gaps."""

    @cached_property
    def unit_count(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        return np.bincount(self.units)

    def count(self, *masks: np.ndarray) -> np.ndarray:
        """Return the sum of each of `masks` [items] within each unit: [units, masks]."""
        return np.stack([np.bincount(self.units, mask, self.unit_count) for mask in masks], -1)


@dataclass(frozen=True)
class JackknifeScores:
    """One run's score (x 100) on the whole split, and its leave-one-out scores [units]."""

    full_score: float
    leave_one_out: np.ndarray


@dataclass(frozen=True)
class Metric(ABC):
    title: str

    def score(self, gold: GoldLabels, predicted: np.ndarray) -> float:
        """Return the score (x 100) of `predicted` [items] against `gold`."""
        return self.jackknife(gold, predicted).full_score

    @abstractmethod
    def jackknife(self, gold: GoldLabels, predicted: np.ndarray) -> JackknifeScores:
        """Return the full and leave-one-out scores of `predicted` [items] against `gold`."""


@dataclass(frozen=True)
class CountedMetric(Metric):
    """A metric of additive per-unit counts, so that leaving out a unit is a subtraction."""

    counts: Callable[[GoldLabels, np.ndarray], np.ndarray]
    from_counts: Callable[[np.ndarray], np.ndarray]

    def jackknife(self, gold: GoldLabels, predicted: np.ndarray) -> JackknifeScores:
        return self.from_units(self.counts(gold, predicted))

    def from_units(self, counts: np.ndarray) -> JackknifeScores:
        """Return the jackknife scores for `counts` [units, columns]."""
        total = counts.sum(axis=0)
        return JackknifeScores(
            100 * float(self.from_counts(total)), 100 * self.from_counts(total - counts)
        )


@dataclass(frozen=True)
class MacroF1(Metric):
    """The unweighted mean of the F1 of each class that occurs in the gold labels.

    A class that is only predicted adds no term, so that all runs average over the same classes.
    """

    def jackknife(self, gold: GoldLabels, predicted: np.ndarray) -> JackknifeScores:
        # Counts are kept per (unit, class) pair that occurs, as [units, classes] can be too large.
        both = np.stack([predicted, gold.labels]).astype(np.int64)
        class_count = int(both.max()) + 1
        pairs, indices = np.unique(gold.units * class_count + both, return_inverse=True)
        predicted_pairs, gold_pairs = indices.reshape(both.shape)
        units, classes = np.divmod(pairs, class_count)
        columns = gold_pairs[predicted == gold.labels], predicted_pairs, gold_pairs
        counts = np.stack([np.bincount(c, minlength=len(pairs)) for c in columns], -1)
        totals = np.stack([np.bincount(classes[c], minlength=class_count) for c in columns], -1)

        scores, is_present = _compute_f1(totals), totals[:, 2] > 0
        remaining = totals[classes] - counts
        changes = np.bincount(units, _compute_f1(remaining) - scores[classes])
        vanished_counts = np.bincount(units, is_present[classes] & (remaining[:, 2] == 0))
        return JackknifeScores(
            100 * float(scores.sum() / is_present.sum()),
            100 * _divide_safely(scores.sum() + changes, is_present.sum() - vanished_counts),
        )


@dataclass(frozen=True)
class Spearman(Metric):
    """Spearman correlation, with a grouped jackknife because removing a unit changes all ranks.

    A prediction that is constant or not finite scores 0.
    """

    groups: int = 30

    def jackknife(self, gold: GoldLabels, predicted: np.ndarray) -> JackknifeScores:
        # The first row leaves out no group.
        included = (
            gold.units % self.groups != np.arange(-1, min(self.groups, gold.unit_count))[:, None]
        )
        first, second = (
            _compute_centered_ranks(gold.labels, included),
            _compute_centered_ranks(np.nan_to_num(predicted), included),
        )
        norms = np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1))
        scores = 100 * _divide_safely((first * second).sum(axis=1), norms)
        return JackknifeScores(float(scores[0]), scores[1:])


def _compute_centered_ranks(values: np.ndarray, included: np.ndarray) -> np.ndarray:
    """Return centered midranks within each row of `included` [rows, items], and 0 elsewhere."""
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    counts = np.add.reduceat(
        included[:, tie.argsort()], np.cumsum(sizes) - sizes, axis=1, dtype=np.int32
    )
    ranks = counts.cumsum(axis=1) - (counts + included.sum(axis=1, keepdims=True)) / 2
    return ranks[:, tie] * included


def compute_mean_scores(gold: GoldLabels, values: np.ndarray) -> JackknifeScores:
    """Return the jackknife scores of the mean of `values` [items], without scaling by 100."""
    sums = gold.count(values, np.ones(len(values)))
    return JackknifeScores(float(values.mean()), _compute_accuracy(sums.sum(axis=0) - sums))


def _divide_safely(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, 1, denominator)


def _count_correct(gold: GoldLabels, predicted: np.ndarray) -> np.ndarray:
    return np.column_stack([gold.count(predicted == gold.labels), gold.unit_sizes])


def find_span_starts(
    gold: GoldLabels, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return masks [items] of matched, predicted and gold span starts (B, or an initial I)."""
    true_starts = (gold.labels == BEGIN) | gold.starts
    predicted_starts = (predicted == BEGIN) | gold.starts
    # A span matches when both sides start it, and the next start on either side is shared too.
    any_start = np.flatnonzero(true_starts | predicted_starts)
    shared = (true_starts & predicted_starts)[any_start]
    matched = np.zeros(len(predicted), dtype=bool)
    matched[any_start] = shared & np.append(shared[1:], True)
    return matched, predicted_starts, true_starts


def _count_spans(gold: GoldLabels, predicted: np.ndarray) -> np.ndarray:
    return gold.count(*find_span_starts(gold, predicted))


def find_typed_span_ends(starts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return [items]: the exclusive end index at each span's first item, and 0 elsewhere.

    Label 0 is O, and type t has 2t + 1 for B and 2t + 2 for I. As in conlleval and seqeval, an I
    that continues nothing starts a span.
    """
    types = _get_span_types(labels)
    breaks = np.flatnonzero(starts | (labels % 2 == 1) | (types != np.roll(types, 1)))
    ends = np.zeros(len(labels), dtype=np.int64)
    ends[breaks] = np.append(breaks[1:], len(labels))
    return ends * (labels > 0)


def _get_span_types(labels: np.ndarray) -> np.ndarray:
    return (labels.astype(np.int64) + 1) // 2


def find_typed_span_starts(
    gold: GoldLabels, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return masks [items] of matched (same type and extent), predicted and gold span starts."""
    predicted_ends, gold_ends = (
        find_typed_span_ends(gold.starts, labels) for labels in (predicted, gold.labels)
    )
    is_match = (predicted_ends == gold_ends) & (
        _get_span_types(predicted) == _get_span_types(gold.labels)
    )
    return is_match & (gold_ends > 0), predicted_ends > 0, gold_ends > 0


def _count_typed_spans(gold: GoldLabels, predicted: np.ndarray) -> np.ndarray:
    return gold.count(*find_typed_span_starts(gold, predicted))


def _count_binary(gold: GoldLabels, predicted: np.ndarray) -> np.ndarray:
    """Count true, predicted and gold positives (label 1), and all items: [units, 4]."""
    is_predicted, is_gold = predicted == 1, gold.labels == 1
    return gold.count(is_predicted & is_gold, is_predicted, is_gold, np.ones(len(predicted)))


def _compute_matthews(counts: np.ndarray) -> np.ndarray:
    correct, predicted, gold, total = np.moveaxis(counts, -1, 0)
    return _divide_safely(
        correct * total - predicted * gold,
        np.sqrt(predicted * gold * (total - predicted) * (total - gold)),
    )


def _compute_accuracy(counts: np.ndarray) -> np.ndarray:
    return _divide_safely(counts[..., 0], counts[..., 1])


def _compute_f1(counts: np.ndarray) -> np.ndarray:
    return _divide_safely(2 * counts[..., 0], counts[..., 1] + counts[..., 2])


METRICS: dict[str, Metric] = {
    "accuracy": CountedMetric("accuracy", _count_correct, _compute_accuracy),
    "span_f1": CountedMetric("span F1", _count_spans, _compute_f1),
    "typed_span_f1": CountedMetric("typed span F1", _count_typed_spans, _compute_f1),
    "f1": CountedMetric("F1", _count_binary, _compute_f1),
    "macro_f1": MacroF1("macro-F1"),
    "matthews": CountedMetric("Matthews correlation", _count_binary, _compute_matthews),
    "spearman": Spearman("Spearman correlation"),
}
