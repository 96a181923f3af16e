"""The column layout of a view's rows, for each target and any number of measures."""

from dataclasses import dataclass

import numpy as np

from harness.gaze.bins import BIN_COUNT, TIE_TOLERANCE
from harness.gaze.requests import Target

MAX_ABS_VALUE = 5
"""In SDs. Continuous values are clipped, so that one outlier cannot dominate a squared error."""
VALUE_DECIMALS = 4
"""Continuous values are rounded, so that summation order cannot change a view's checksum."""


@dataclass(frozen=True)
class RowLayout:
    """A row has one block of columns per measure.

    With `target` bins, a block has the weight of each bin. With `target` continuous it is
    (1, value), so that a lexicon can tell an average word from an unknown one, which has zeros.
    """

    target: Target = "bins"
    measure_count: int = 1

    @property
    def is_continuous(self) -> bool:
        return self.target == "continuous"

    @property
    def width(self) -> int:
        """The number of columns of a row."""
        return self.measure_count * (2 if self.is_continuous else BIN_COUNT)

    @property
    def output_width(self) -> int:
        """The number of outputs of a head that predicts a row: values, or logits."""
        return self.measure_count if self.is_continuous else self.width

    def get_checksum_parts(self) -> list[str | int]:
        """Return its part of a view's checksum, which is empty for one binned measure."""
        return [] if self == DEFAULT_LAYOUT else [self.target, self.measure_count]

    def split_blocks(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` [n, width] as [n, measures, block width]."""
        return rows.reshape(len(rows), self.measure_count, self.width // self.measure_count)

    def normalize(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` [n, width] with a total weight of at most 1 in each block."""
        if self.is_continuous:
            return rows
        return normalize_rows(self.split_blocks(rows)).reshape(rows.shape)

    def compute_weights(self, rows: np.ndarray) -> np.ndarray:
        """Return [n, measures]: the number of labels in each block of `rows`."""
        blocks = self.split_blocks(rows)
        return blocks[:, :, 0] if self.is_continuous else blocks.sum(axis=2)

    def compute_magnitudes(self, rows: np.ndarray) -> np.ndarray:
        """Return [n, measures]: the value or the mean bin of each block of `rows`, in float64."""
        if self.is_continuous:
            return self.split_blocks(rows)[:, :, 1].astype(float)
        magnitudes = normalize_rows(rows.reshape(-1, BIN_COUNT)) @ np.arange(BIN_COUNT)
        return magnitudes.reshape(len(rows), self.measure_count)


DEFAULT_LAYOUT = RowLayout()


def normalize_rows(counts: np.ndarray) -> np.ndarray:
    """Divide `counts` by their sums over the last axis, or by 1 if that is greater."""
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def build_continuous_rows(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return rows [n, 2 * measures] with `values` [n, measures] standardized.

    `weights` is each row's frequency in the training texts, over which a measure gets mean 0 and
    SD 1 before it is clipped. A constant measure is 0.
    """
    deviations = values - np.average(values, axis=0, weights=weights)
    sd = np.sqrt(np.average(deviations**2, axis=0, weights=weights))
    z = deviations / np.where(sd > TIE_TOLERANCE, sd, np.inf)
    # Adding 0 removes -0.0, which has another checksum.
    z = z.clip(-MAX_ABS_VALUE, MAX_ABS_VALUE).round(VALUE_DECIMALS) + 0.0
    rows = np.stack([np.ones_like(z), z], axis=2)
    return rows.reshape(len(z), 2 * z.shape[1]).astype(np.float32)


def compute_accuracy(scores: np.ndarray, rows: np.ndarray, layout: RowLayout) -> float:
    """Return the percentage of the labels in `rows` whose bin has the highest of `scores`.

    `scores` is [n, width], or [1, width] for a constant prediction.
    """
    predicted = layout.split_blocks(scores).argmax(axis=2, keepdims=True)
    labels = layout.split_blocks(layout.normalize(rows))
    return 100 * float(np.take_along_axis(labels, predicted, axis=2).mean())
