"""Standardization of reading times to per-reader z-scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.tables.table import merge_notes
from harness.data.text import Text
from harness.gaze.bins import BIN_COUNT
from harness.gaze.reading_times import ReadingTimes
from harness.gaze.requests import ViewUnavailableError
from harness.gaze.splits import EXCLUDED
from harness.registries.measures import DURATION_TOLERANCE, SOURCE_COLUMNS, MeasureKind, get_measure

RELATIVE_TOLERANCE = 1e-12
"""Of a custom measure's largest training magnitude. Its unit is unknown, and may be volts."""


@dataclass(frozen=True)
class Observations:
    """One measure of one corpus, or of several pooled."""

    text: Text
    training_sentences: np.ndarray
    word: np.ndarray
    """For each observation, the index of its token in `text`."""
    z: np.ndarray
    """NaN for null."""
    notes: dict[str, int]
    local_bins: np.ndarray | None = None
    """For a count or a binary measure, whose ties cuts would merge: each observation's bin."""
    is_source_word: np.ndarray | None = None
    """For each row of `Corpus.words`, concatenated in pool order, whether `text` has it."""
    surprisal: np.ndarray | None = None
    """For each token of `text`, if every pooled corpus has its own column. NaN where missing."""

    @property
    def source_words(self) -> np.ndarray:
        """For each token of `text`, its row in the concatenated `Corpus.words`."""
        assert self.is_source_word is not None
        return np.flatnonzero(self.is_source_word)


def standardize_measure(
    corpus: Corpus, times: ReadingTimes, measure: str, splits: np.ndarray | None = None
) -> Observations:
    """Return z-scores of `measure` in `times`, by each reader's non-null training mean and SD.

    A binary measure has one mean and SD for all readers, so that its mean is linear in its rate.
    `splits` overrides the split of each sentence of `corpus`; `EXCLUDED` sentences are dropped.
    Raises ViewUnavailableError if the measure is missing or has too few training values.
    """
    if splits is None:
        splits = corpus.sentence_splits
    if measure not in times.rows:
        columns = get_measure(measure).required_columns
        missing = next(name for name in columns if name not in times.rows)
        raise ViewUnavailableError(f"has no {SOURCE_COLUMNS.get(missing, f'measure {missing}')}")
    is_included = np.repeat(splits != EXCLUDED, corpus.text.lengths)
    rows = times.rows[["word", "reader", measure]]
    if measure in times.unrecorded:
        rows = rows[~times.unrecorded[measure]]
        if is_included[np.setdiff1d(times.rows["word"], rows["word"])].any():
            raise ViewUnavailableError(f"has texts with no fixations, which {measure} needs")
    word, reader, value = (rows[name] for name in rows)
    in_training = np.repeat(splits == "train", corpus.text.lengths)[word]
    if not in_training.any():
        raise ViewUnavailableError("has too few texts: the first of every ten is held out")
    if value[in_training].count() < 2:
        raise ViewUnavailableError(f"has too few {measure} values")
    kind = _detect_kind(measure, value)
    if kind == "binary":
        reader = reader * 0
    by_reader = value.where(in_training).groupby(reader).agg(["mean", "std"])
    mean, sd = by_reader.reindex(range(reader.max() + 1)).to_numpy().T
    tolerance = DURATION_TOLERANCE
    if kind == "custom":
        tolerance = RELATIVE_TOLERANCE * value[in_training].abs().max()
    # For a reader with zero variance, only a value equal to their mean has a z-score.
    has_variance, readers = sd > tolerance, reader.to_numpy()
    deviation = value.to_numpy() - mean[readers]
    z = deviation / np.where(has_variance, sd, np.inf)[readers]
    no_mean = value.notna().to_numpy() & np.isnan(deviation)
    no_sd = ~has_variance[readers] & ~in_training & (np.abs(deviation) > tolerance)
    notes = {
        "values of readers with none in the training texts, dropped": int(no_mean.sum()),
        "held-out values of readers whose training values do not vary, dropped": int(no_sd.sum()),
    }
    if unrecorded_count := len(times.rows) - len(rows):
        notes[f"words of readings with no fixations, left out of {measure}"] = unrecorded_count
    sentences = np.flatnonzero(splits != EXCLUDED)
    is_usable = ~(no_mean | no_sd) & is_included[word]
    word_indices = (is_included.cumsum() - 1)[word.to_numpy()[is_usable]]
    text = corpus.text.select(sentences)
    surprisal = corpus.words.get("surprisal")
    return Observations(
        text,
        splits[sentences] == "train",
        word_indices,
        z[is_usable],
        notes,
        local_bins=_assign_local_bins(value[is_usable], kind),
        is_source_word=is_included,
        surprisal=None if surprisal is None else surprisal.to_numpy()[is_included],
    )


def _detect_kind(measure: str, values: pd.Series) -> MeasureKind:
    kind = get_measure(measure).kind
    return "binary" if kind == "custom" and values.dropna().isin([0, 1]).all() else kind


def _assign_local_bins(values: pd.Series, kind: MeasureKind) -> np.ndarray | None:
    """Return a count as its own bin, up to the last, and a binary value as the first or last."""
    last_bin = BIN_COUNT - 1
    if kind == "count":
        return values.round().clip(upper=last_bin).fillna(0).to_numpy(np.int8)
    if kind == "binary":
        return (1 + (last_bin - 1) * values).round().fillna(0).to_numpy(np.int8)
    return None


def pool_observations(parts: Sequence[Observations]) -> Observations:
    """Concatenate `parts`. Each corpus keeps its per-reader scales and its held-out texts."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum([0, *(len(part.text.tokens) for part in parts)])
    sentences = [sentence for part in parts for sentence in part.text.to_sentences()]
    return Observations(
        Text.from_spaced_words(sentences),
        np.concatenate([part.training_sentences for part in parts]),
        np.concatenate([part.word + offset for part, offset in zip(parts, offsets, strict=False)]),
        np.concatenate([part.z for part in parts]),
        merge_notes([part.notes for part in parts]),
        local_bins=_concatenate_optional([part.local_bins for part in parts]),
        is_source_word=_concatenate_optional([part.is_source_word for part in parts]),
        surprisal=_concatenate_optional([part.surprisal for part in parts]),
    )


def _concatenate_optional(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None
