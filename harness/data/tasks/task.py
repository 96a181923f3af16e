"""A labeled task and its train, dev and test splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from harness.analysis.metrics import METRICS, GoldLabels
from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.hashing import compute_checksum

TaskKind = Literal["tagging", "classification", "regression"]
MAX_HELD_OUT_DEV_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Split:
    text: Text
    labels: np.ndarray
    """One for each item: each word in tagging, and otherwise each example."""
    units: np.ndarray
    """For each example, the document or premise that it is from, or else a unique id."""
    details: np.ndarray | None = None
    """A finer label for each item, kept for error analysis."""

    def __len__(self) -> int:
        return len(self.text)

    @cached_property
    def _item_counts(self) -> np.ndarray:
        has_one_label_per_example = len(self.labels) == len(self)
        return (
            np.ones(len(self), dtype=np.int64) if has_one_label_per_example else self.text.lengths
        )

    @cached_property
    def _item_starts(self) -> np.ndarray:
        return compute_offsets(self._item_counts)

    def get_item_indices(self, examples: np.ndarray) -> np.ndarray:
        """Return the indices into `labels` for the example indices `examples`."""
        return concatenate_ranges(self._item_starts[examples], self._item_counts[examples])

    def select(self, examples: np.ndarray) -> "Split":
        """Return a split of the examples at the indices `examples`."""
        items = self.get_item_indices(examples)
        details = None if self.details is None else self.details[items]
        return Split(self.text.select(examples), self.labels[items], self.units[examples], details)

    @cached_property
    def gold(self) -> GoldLabels:
        starts = np.zeros(len(self.labels), dtype=bool)
        starts[self._item_starts] = True
        units = np.unique(self.units, return_inverse=True)[1]
        return GoldLabels(self.labels, starts, np.repeat(units, self._item_counts))

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.text.checksum, self.labels, self.units)


@dataclass(frozen=True, eq=False)
class Task:
    title: str
    kind: TaskKind
    metric: str
    label_names: Sequence[str]
    """A regression has one: the name of its score."""
    train: Split
    dev: Split | None
    """None if each seed holds a dev set out of `train`."""
    test: Split
    credit: str
    caveat: str = ""
    """Differences from the official splits; for a custom task, dropped and duplicate examples."""
    language: str | None = None
    """Its ISO 639 code, if stated. It is not part of `checksum`."""

    @property
    def splits(self) -> list[Split]:
        return [split for split in (self.train, self.dev, self.test) if split is not None]

    @property
    def max_train_size(self) -> int:
        """The number of training examples with `k: full`."""
        held_out = min(MAX_HELD_OUT_DEV_SIZE, len(self.train) // 10) if self.dev is None else 0
        return len(self.train) - held_out

    def get_dev_size(self, k: int | None, dev_size: int | Literal["full"] = "full") -> int:
        """Return the number of dev examples, at most `dev_size`, for `k` training examples."""
        if self.dev is None:
            available = min(MAX_HELD_OUT_DEV_SIZE, len(self.train) - (k or self.max_train_size))
        else:
            available = len(self.dev)
        return available if dev_size == "full" else min(available, dev_size)

    @property
    def majority_score(self) -> float:
        """The test score of always predicting the most frequent training label."""
        labels, counts = np.unique(self.train.labels, return_counts=True)
        predictions = np.full(len(self.test.labels), labels[counts.argmax()])
        return METRICS[self.metric].score(self.test.gold, predictions)

    @cached_property
    def checksum(self) -> str:
        splits = [split.checksum for split in self.splits]
        return compute_checksum(self.kind, self.metric, self.label_names, splits)


def describe_size_mismatch(
    splits: tuple[Split, Split], official_sizes: tuple[int, int], noun: str
) -> str:
    """Describe how the train and test `splits` differ from `official_sizes`, counted in `noun`."""
    return " and ".join(
        f"{len(split):,} {name} {noun} in place of {size:,}"
        for name, split, size in zip(("training", "test"), splits, official_sizes, strict=True)
        if len(split) != size
    )
