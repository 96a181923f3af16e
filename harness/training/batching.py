"""Length bucketing: batches of sentences of similar length, which minimize padding."""

import math

import numpy as np

LENGTH_JITTER = 0.1
"""The relative noise on lengths before sorting, so that batches differ between epochs."""
WORDS_PER_EVALUATION_BATCH = 2048


def count_batches(sentence_count: int, batch_size: int) -> int:
    return math.ceil(sentence_count / batch_size)


def sample_training_batches(
    lengths: np.ndarray,
    batch_size: int,
    steps: int,
    rng: np.random.Generator,
    by_length: bool = True,
) -> list[np.ndarray]:
    """Return `steps` shuffled batches of indices into `lengths`, one full pass after another."""
    batches: list[np.ndarray] = []
    while len(batches) < steps:
        jittered = lengths * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(lengths))
        order = np.argsort(jittered) if by_length else rng.permutation(len(lengths))
        one_pass = np.array_split(order, count_batches(len(lengths), batch_size))
        batches.extend(one_pass[index] for index in rng.permutation(len(one_pass)))
    return batches[:steps]


def build_evaluation_batches(lengths: np.ndarray) -> list[np.ndarray]:
    """Return batches of indices, sorted by `lengths`, with about equal word counts."""
    order = np.argsort(lengths, kind="stable")
    batch_indices = np.cumsum(lengths[order]) // WORDS_PER_EVALUATION_BATCH
    return np.split(order, np.flatnonzero(np.diff(batch_indices)) + 1)
