"""The surface features that the predictor reads beside its encoder's own input."""

from collections import Counter

import numpy as np

from harness.data.text import Text, compute_segment_positions
from harness.gaze.views import list_lowercase_forms

MIN_SD = 1e-6
"""A feature that varies less in the corpus is constant, and is set to 0."""


class SurfaceFeatures:
    """Each word's length, frequency, shape and position, and its neighbors' length and frequency.

    A gaze corpus is too small for an encoder to learn them. They are standardized on `corpus`, and
    clipped to their range there, so that a URL gets no extrapolated prediction.
    """

    def __init__(self, corpus: Text) -> None:
        self._counts: Counter[str] = Counter()
        for form, count in zip(list_lowercase_forms(corpus), corpus.type_counts, strict=True):
            self._counts[form] += int(count)
        raw = self._compute_raw(corpus, is_counted=True)
        self._range = raw.min(axis=0), raw.max(axis=0)
        self._mean, sd = raw.mean(axis=0), raw.std(axis=0)
        self._sd = np.where(sd > MIN_SD, sd, np.inf)
        self.width = raw.shape[1]

    def compute(self, text: Text, *, is_counted: bool = False) -> np.ndarray:
        """Return the features [words, width] of `text`.

        `is_counted` says that `text` is part of the corpus. A word then does not count itself, so
        that its frequency is distributed as that of a word in a new text.
        """
        raw = self._compute_raw(text, is_counted=is_counted).clip(*self._range)
        return ((raw - self._mean) / self._sd).astype(np.float32)

    def _compute_raw(self, text: Text, *, is_counted: bool) -> np.ndarray:
        counts = np.array([self._counts[form] for form in list_lowercase_forms(text)])
        frequency = np.log1p(counts - is_counted)[text.tokens]
        length = np.log1p([len(form) for form in text.forms])[text.tokens]
        shapes = np.array([_describe_shape(form) for form in text.forms])[text.tokens]
        position = compute_segment_positions(text.lengths)
        is_first, is_last = position == 0, position == np.repeat(text.lengths - 1, text.lengths)
        own = np.column_stack([length, frequency])
        previous = np.where(is_first[:, None], 0, np.roll(own, 1, axis=0))
        following = np.where(is_last[:, None], 0, np.roll(own, -1, axis=0))
        quadratic = [length**2, length * frequency, frequency**2]
        return np.column_stack(
            [own, *quadratic, shapes, previous, following, is_first, is_last, np.log1p(position)]
        )


def _describe_shape(form: str) -> tuple[bool, ...]:
    """Return whether `form` is capitalized, has a digit, and ends in punctuation."""
    return form[:1].isupper(), any(map(str.isdigit, form)), not form[-1:].isalnum()
