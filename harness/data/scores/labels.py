"""Encoding of labels and predictions, with a check that every run spells the classes alike."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process
from scipy import stats

from harness.data.tables.table import Table
from harness.errors import InputError

INVALID_MARKER = "invalid"
"""A prediction that is scored as incorrect and never treated as a misspelled label."""
MAX_INVALID_FRACTION, MIN_INVALID_COUNT = 0.1, 5
MAX_MISSPELLED_FRACTION, MIN_MISSPELLED_COUNT = 0.02, 3
"""A run is rejected if it exceeds the best system by the fraction, and reaches the count."""
MIN_TAG_SET_SIZE = 20
"""From this many classes, rare labels that differ only in case, such as Nb and NB, are normal."""
_REMEDY = (
    "Write labels and predictions the same way, or write "
    f"'{INVALID_MARKER}' for a prediction that must count as incorrect."
)


@dataclass(frozen=True)
class EncodedLabels:
    """Labels and predictions as indices into `names`, with one entry for each row of a table."""

    labels: np.ndarray
    predictions: np.ndarray
    names: list[str]
    """The `class_count` classes, followed by the predictions that are not a class."""
    class_count: int

    def find_class(self, name: str) -> int | None:
        """Return the index of the class that `name` spells, or None."""
        classes = self.names[: self.class_count]
        for normalize in (_normalize_number, _normalize_spelling):
            if normalize(name) in (keys := list(map(normalize, classes))):
                return keys.index(normalize(name))
        return None


def encode_labels(labels: pd.Series, predictions: pd.Series) -> EncodedLabels:
    """Encode `labels` and `predictions`, merging spellings if the labels stay distinct."""
    label_codes, label_texts = pd.factorize(labels, sort=True)
    prediction_codes, prediction_texts = pd.factorize(predictions)
    names = list(dict.fromkeys(map(_normalize_number, label_texts)))
    class_count, indices = len(names), {name: index for index, name in enumerate(names)}
    key_counts = Counter(map(_normalize_spelling, names))
    by_spelling = {_normalize_spelling(name): index for name, index in indices.items()}

    def get_index(text: str) -> int:
        name, key = _normalize_number(text), _normalize_spelling(text)
        if name not in indices and key_counts[key] == 1:
            return by_spelling[key]
        return indices.setdefault(name, len(indices))

    encoded_labels = np.array([get_index(text) for text in label_texts])[label_codes]
    encoded = np.array([get_index(text) for text in prediction_texts])[prediction_codes]
    return EncodedLabels(encoded_labels, encoded, list(indices), class_count)


def _normalize_number(text: str) -> str:
    """Remove the plus sign and the zero fraction from an integer, such as +1 or -1.0."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^\+?(-?\d+)(?:[.,]0+)?$", r"\1", text)


def _normalize_spelling(text: str) -> str:
    """Remove differences in case, quoting, word separators and number format."""
    text = re.sub("[\u200b-\u200f\ufeff]", "", _normalize_number(text).casefold())
    text = re.sub(r"""^[\s'"\[(*\u2018\u201c]+|[\s'"\])*.\u2019\u201d]+$""", "", text) or text
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", text):
        return repr(float(text.replace(",", ".")) + 0.0)
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", text)


def check_label_spelling(table: Table, encoded: EncodedLabels, noun: str = "label") -> None:
    """Check each run for a label encoding that differs from the gold labels'.

    Args:
        table: The rows of one task, aligned with `encoded`.
        encoded: The task's labels and predictions.
        noun: The name of a class in error messages.

    Raises:
        InputError: If a class has two spellings, or a run misspells or permutes classes.
    """
    names, class_count = encoded.names, encoded.class_count
    _check_duplicate_spellings(table, encoded, noun)
    is_invalid = np.array(
        [i >= class_count and n.casefold() != INVALID_MARKER for i, n in enumerate(names)]
    )
    similar_class = np.full(len(names), -1)
    for index in np.flatnonzero(is_invalid) if class_count <= 1000 else ():
        similar_class[index] = _find_similar_class(names[index], names[:class_count])
    systems = pd.factorize(table.cells["system"])[0]
    limits = []
    for flags, fraction, count in (
        (similar_class >= 0, MAX_MISSPELLED_FRACTION, MIN_MISSPELLED_COUNT),
        (is_invalid, MAX_INVALID_FRACTION, MIN_INVALID_COUNT),
    ):
        # A class that the test set lacks is predicted by every system, and is not a misspelling.
        lowest = (np.bincount(systems, flags[encoded.predictions]) / np.bincount(systems)).min()
        limits.append((flags, lowest + fraction, count))

    runs = table.cells.groupby(["system", "seed"], sort=False).indices
    for rows in runs.values():
        labels, predictions = encoded.labels[rows], encoded.predictions[rows]
        suspects = _flag_replaced_classes(labels, predictions, is_invalid, similar_class)
        for flags, fraction, count in limits:
            flagged = flags[predictions]
            if flagged.mean() > fraction and flagged.sum() >= count:
                suspects |= flagged
        if suspects.any():
            counts = np.bincount(predictions[suspects])[predictions[suspects]]
            value = predictions[suspects][2 * counts >= counts.max()][0]
            row = table.cells.iloc[rows[predictions == value][0]]
            label = np.bincount(labels[predictions == value]).argmax()
            detail = "" if label in predictions else f", and '{names[label]}' is never predicted"
            raise InputError(
                f"{table.format_location(row.name)}: '{names[value]}' is no {noun}. System "
                f"'{row['system']}', seed {row['seed']}, predicts it in "
                f"{(predictions == value).sum():,} of {len(rows):,} rows{detail}. {_REMEDY}"
            )
        if swap := _find_permuted_class(labels, predictions, class_count):
            row = table.cells.iloc[rows[(labels == swap[0]) & (predictions == swap[1])][0]]
            raise InputError(
                f"{table.format_location(row.name)}: system '{row['system']}', seed {row['seed']}, "
                f"consistently predicts '{names[swap[1]]}' for the {noun} '{names[swap[0]]}', so "
                "its classes appear to be permuted. Correct its label mapping. If the predictions "
                "are correct as written, give a 'score' for each example instead."
            )


def _check_duplicate_spellings(table: Table, encoded: EncodedLabels, noun: str) -> None:
    """Labels that differ only in spelling are two classes only if each system predicts both."""
    if encoded.class_count >= MIN_TAG_SET_SIZE:
        return
    first_spelling: dict[str, int] = {}
    for index, name in enumerate(encoded.names[: encoded.class_count]):
        other = first_spelling.setdefault(_normalize_spelling(name), index)
        if other == index:
            continue
        for system, rows in table.cells.groupby("system", sort=False).indices.items():
            unpredicted = np.setdiff1d([other, index], encoded.predictions[rows])
            if len(unpredicted) == 1 and unpredicted[0] in encoded.labels:
                line = table.cells.index[encoded.labels == unpredicted[0]][0]
                raise InputError(
                    f"{table.format_location(line)}: the {noun}s '{encoded.names[other]}' and "
                    f"'{name}' differ only in spelling, and system '{system}' predicts only one of "
                    "them. Use one spelling."
                )


def _find_similar_class(name: str, classes: list[str]) -> int:
    """Return the index of the class that `name` contains, abbreviates or misspells, or -1."""
    words = re.findall(r"[^\W_]+", name.casefold())
    for index, label in enumerate(map(str.casefold, classes)):
        if label in words or (len(name) >= 3 and label.startswith(name.casefold())):
            return index
    match = process.extractOne(
        name.casefold(), [label.casefold() for label in classes], scorer=fuzz.ratio, score_cutoff=75
    )
    return match[2] if match else -1


def _flag_replaced_classes(
    labels: np.ndarray, predictions: np.ndarray, is_invalid: np.ndarray, similar_class: np.ndarray
) -> np.ndarray:
    """Flag the invalid predictions that stand for a class which the run never predicts."""
    size = len(is_invalid)
    flagged = is_invalid[predictions] & (np.bincount(predictions, minlength=size) == 0)[labels]
    counts = np.bincount(labels, flagged, size)[labels]
    is_systematic = (counts >= MIN_MISSPELLED_COUNT) | (similar_class[predictions] == labels)
    return flagged & is_systematic & (2 * counts >= np.bincount(labels)[labels])


def _find_permuted_class(
    labels: np.ndarray, predictions: np.ndarray, class_count: int
) -> tuple[int, int] | None:
    """Return a label and a different class that the run predicts for it with high precision."""
    is_error = (predictions != labels) & (predictions < class_count)
    pairs, counts = np.unique((labels * class_count + predictions)[is_error], return_counts=True)
    label, predicted = np.divmod(pairs, class_count)
    label_counts, predicted_counts = np.bincount(labels)[label], np.bincount(predictions)[predicted]
    is_consistent = (
        (3 * counts >= 2 * label_counts)
        & (3 * counts >= 2 * predicted_counts)
        & (3 * (predicted_counts - counts) <= len(labels) - label_counts)
    )
    for index in np.flatnonzero(is_consistent):
        # One-sided Fisher test, with a Bonferroni correction for the pairs of classes. The row
        # count excludes a rare class that is confused with another rare class.
        p_value = stats.hypergeom.sf(
            counts[index] - 1, len(labels), label_counts[index], predicted_counts[index]
        )
        if counts[index] >= 10 and p_value * class_count * (class_count - 1) < 0.005:
            return int(label[index]), int(predicted[index])
    return None
