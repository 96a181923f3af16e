"""Recorded scanpaths: one per reader and sentence, extracted from a corpus's fixations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.data.corpora.corpus import OFF_WORD, Corpus
from harness.data.text import Text
from harness.gaze.paths import Paths, compute_jump_histogram, concatenate_paths
from harness.gaze.reading_times import can_trim_starts, trim_trial_starts
from harness.gaze.requests import ViewUnavailableError
from harness.gaze.splits import EXCLUDED
from harness.hashing import compute_checksum

MIN_FIXATION_DURATION = 50  # milliseconds


@dataclass(frozen=True, eq=False)
class RecordedPaths:
    text: Text
    splits: np.ndarray
    """For each sentence: `train`, `dev` or `test`."""
    paths: Paths
    sentences: np.ndarray
    """The sentence index of each path."""

    def get_split_indices(self, split: str) -> np.ndarray:
        """Return the indices of the paths in `split`."""
        return np.flatnonzero(self.splits[self.sentences] == split)

    @cached_property
    def histogram(self) -> np.ndarray:
        return compute_jump_histogram(self.paths.select(self.get_split_indices("train")))

    def compute_histogram_bits(self, split: str) -> np.ndarray:
        """Return the histogram baseline's negative log-likelihood per step, by path of `split`."""
        paths = self.paths.select(self.get_split_indices(split))
        return paths.average_per_path(-np.log2(self.histogram[paths.get_step_classes()]))

    def average_over_steps(self, path_means: np.ndarray, split: str) -> float:
        """Return the mean over all steps of `split`, from the mean within each of its paths."""
        step_counts = self.paths.lengths[self.get_split_indices(split)] + 1
        return float(np.average(path_means, weights=step_counts))

    @cached_property
    def checksum(self) -> str:
        paths = self.paths.positions, self.paths.lengths, self.sentences
        return compute_checksum(self.text.checksum, self.splits.tolist(), *paths)


def extract_recorded_paths(
    corpus: Corpus, *, trim_start: bool = True, reader_indices: np.ndarray | None = None
) -> RecordedPaths:
    """Return each reader's fixations on each sentence of `corpus`, in time order.

    `trim_start` applies `trim_trial_starts` if `can_trim_starts` allows it. `reader_indices`
    selects readers. Raises ViewUnavailableError without fixations, or without train or dev paths.
    """
    fixations = corpus.fixations
    if fixations is None:
        raise ViewUnavailableError("has no fixations")
    if reader_indices is not None:
        fixations = fixations[fixations["reader"].isin(reader_indices)]
    if trim_start and can_trim_starts(corpus):
        fixations = trim_trial_starts(fixations)
    # Merging a short fixation into a neighbour on the same word gives the same path as dropping it.
    is_long_enough = fixations["duration"] >= MIN_FIXATION_DURATION
    fixations = fixations[(fixations["word"] != OFF_WORD) & is_long_enough]
    word, text = fixations["word"].to_numpy(), corpus.text
    sentence = corpus.words["sentence"].to_numpy()[word]
    trial = fixations["reader"].to_numpy() * len(text) + sentence
    trials, lengths = np.unique(trial, return_counts=True)
    positions = (word - text.starts[sentence] + 1)[np.argsort(trial, kind="stable")]
    recorded = RecordedPaths(
        text, corpus.sentence_splits, Paths(positions, lengths), trials % len(text)
    )
    if not (len(recorded.get_split_indices("train")) and len(recorded.get_split_indices("dev"))):
        raise ViewUnavailableError("has too few texts for a generator, which needs ten")
    return recorded


def reassign_splits(recorded: RecordedPaths, splits: np.ndarray) -> RecordedPaths:
    """Return `recorded` with the given split of each sentence, less those that are `EXCLUDED`."""
    is_included = splits != EXCLUDED
    path_indices = np.flatnonzero(is_included[recorded.sentences])
    return RecordedPaths(
        recorded.text.select(np.flatnonzero(is_included)),
        splits[is_included],
        recorded.paths.select(path_indices),
        (is_included.cumsum() - 1)[recorded.sentences[path_indices]],
    )


def pool_paths(parts: Sequence[RecordedPaths]) -> RecordedPaths:
    """Concatenate `parts`, preserving each sentence's split."""
    offsets = np.cumsum([0, *(len(part.text) for part in parts)])
    sentences = [sentence for part in parts for sentence in part.text.to_sentences()]
    return RecordedPaths(
        Text.from_spaced_words(sentences),
        np.concatenate([part.splits for part in parts]),
        concatenate_paths([part.paths for part in parts]),
        np.concatenate([part.sentences + offsets[index] for index, part in enumerate(parts)]),
    )
