"""The positive control: a view whose bins encode the labels of a task's training split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.data.tasks.task import Task
from harness.data.text import Text
from harness.gaze.bins import BIN_COUNT
from harness.gaze.layout import RowLayout, build_continuous_rows
from harness.gaze.views import TokenView, View, get_row_weights, list_lowercase_forms

PLANTED = "planted"
"""The positive control's value of the axis `signal`."""
PRIOR_COUNT = 10
"""Pseudo-occurrences with the mean label, which shrink a rare word's association to zero."""
VALUE_OF_BIN = np.array([0.0, -1, -2, 1, 2, 3])
"""For a continuous target. With two classes, the sign is the class that a word favors."""


def plant_view(
    view: View, task: Task, excluded: np.ndarray, strength: float, rng: np.random.Generator
) -> View:
    """Return a view of the same words as `view`, with label information in place of gaze.

    Args:
        view: The real view. Only its texts and target are read. The result has one measure.
        task: The task. Only its training split is read.
        excluded: The indices of the training examples to ignore: those used for development.
        strength: The probability that a type, or a token of a `TokenView`, gets the bin that its
            word's labels determine. The others, and words with no label, get a uniform random bin.
        rng: Selects those rows. Equal states give nested selections for increasing `strength`.
    """
    bins_by_word = _assign_label_bins(view.text, task, excluded)

    def draw_bins(text: Text, types: np.ndarray) -> np.ndarray:
        label_bins = np.array([bins_by_word.get(word, -1) for word in list_lowercase_forms(text)])[
            types
        ]
        is_planted = (rng.random(len(types)) < strength) & (label_bins >= 0)
        return np.where(is_planted, label_bins, rng.integers(BIN_COUNT, size=len(types)))

    layout, weights = RowLayout(view.layout.target), get_row_weights(view)
    if isinstance(view, TokenView):
        texts = view.text, view.held_out_text
        bins = np.concatenate([draw_bins(text, text.tokens) for text in texts])
    else:
        bins = draw_bins(view.text, np.arange(len(view.text.forms)))
    if layout.is_continuous:
        padded_weights = np.pad(weights, (0, len(bins) - len(weights)))
        rows = build_continuous_rows(VALUE_OF_BIN[bins, None], padded_weights)
    else:
        rows = np.eye(BIN_COUNT, dtype=np.float32)[bins]
    if isinstance(view, TokenView):
        counts, held_out_counts = np.split(rows, [len(weights)])
        return replace(view, counts=counts, held_out_counts=held_out_counts, layout=layout)
    return replace(view, slots=rows, layout=layout)


def _assign_label_bins(corpus: Text, task: Task, excluded: np.ndarray) -> Mapping[str, int]:
    """Return the bin of each word of the training split. `corpus` calibrates the bins."""
    text, labels = task.train.text, task.train.labels
    is_included = np.ones(len(text), dtype=bool)
    is_included[excluded] = False
    is_token_included = np.repeat(is_included, text.example_lengths)
    vocabulary, word_of_type = np.unique(
        np.array(list_lowercase_forms(text), object), return_inverse=True
    )
    words = word_of_type[text.tokens[is_token_included]]
    counts = np.bincount(words, minlength=len(vocabulary))
    corpus_words = set(list_lowercase_forms(corpus))
    is_shared = (counts > 0) & np.array([word in corpus_words for word in vocabulary])
    if not is_shared.any():
        return {}

    if task.kind != "tagging":
        labels = np.repeat(labels, text.example_lengths)
    labels = labels[is_token_included]
    if task.kind == "regression":
        sums = np.bincount(words, labels - labels.mean(dtype=float), len(vocabulary))
        bins = _bin_by_association(np.column_stack([-sums, sums]), counts, is_shared)
    else:
        shape = len(vocabulary), len(task.label_names)
        table = np.bincount(words * shape[1] + labels, minlength=np.prod(shape)).reshape(shape)
        if task.kind == "tagging":
            bins = _bin_by_majority_tag(table, is_shared)
        else:
            expected = np.outer(counts, table.sum(axis=0) / len(words))
            bins = _bin_by_association(table - expected, counts, is_shared)
    return dict(zip(vocabulary[counts > 0], bins[counts > 0].tolist(), strict=True))


def _bin_by_majority_tag(table: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return the bin of each word's most frequent tag in `table` [words, tags].

    Tags are assigned to bins round-robin, by their number of `is_shared` words. That separates the
    open classes, which are the ambiguous ones for a word that a small training set lacks.
    """
    tags = table.argmax(axis=1)
    type_counts = np.bincount(tags[is_shared], minlength=table.shape[1])
    ranks = np.argsort(-type_counts, kind="stable").argsort()
    return ranks[tags] % BIN_COUNT


def _bin_by_association(
    excess: np.ndarray, counts: np.ndarray, is_shared: np.ndarray
) -> np.ndarray:
    """Return a bin for the class that each word favors, and for the size of that association.

    `excess` [words, classes] is observed minus expected, over each word's `counts` occurrences. The
    `is_shared` words form equal-sized groups by size, and the weakest group has bin 0.
    """
    # Rounded, so that summation order cannot change a bin.
    associations = (excess / (counts + PRIOR_COUNT)[:, None]).round(8)
    level_count = max(1, (BIN_COUNT - 1) // excess.shape[1])
    sizes = associations.max(axis=1)
    cuts = np.quantile(sizes[is_shared], np.arange(1, level_count + 1) / (level_count + 1))
    levels = np.searchsorted(cuts, sizes, side="right")
    class_bins = (associations.argmax(axis=1) * level_count + levels - 1) % (BIN_COUNT - 1)
    return np.where((levels > 0) & (sizes > 0), 1 + class_bins, 0)
