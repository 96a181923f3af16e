"""The resemblance of generated scanpaths to readers', on texts held out from training."""

from collections.abc import Callable

import numpy as np

from harness.analysis.scanpath_metrics import compute_mean_nld, sample_other_readers
from harness.gaze.paths import Paths, build_linear_paths, shuffle_within_segments
from harness.gaze.recorded_paths import RecordedPaths

PAIRING_COUNT = 10
"""Random pairings of each sentence's paths, over which distances are averaged."""


def compute_path_similarity(
    recorded: RecordedPaths, sample: Callable[[np.ndarray], Paths], rng: np.random.Generator
) -> float | None:
    """Return 1 - D(sampled, readers) / D(trivial, readers) on the dev and test texts.

    D is the energy distance under the normalized Levenshtein distance. The mean distance alone
    would rank a fixed left-to-right path above another reader's. The trivial paths fixate each word
    once, left to right or in random order, whichever is closer to the readers'.

    Args:
        recorded: The readers' paths.
        sample: Returns one independent path for each given sentence index of `recorded`.
        rng: Pairs the readers of a sentence, and draws the random order.

    Returns:
        0 for the trivial paths, and 1 in expectation for other readers'. None if no held-out
        sentence has two readers, or if readers are indistinguishable from the trivial paths.
    """
    held_out = np.flatnonzero(recorded.splits[recorded.sentences] != "train")
    sentences = recorded.sentences[held_out]
    others = np.concatenate([sample_other_readers(sentences, rng) for _ in range(PAIRING_COUNT)])
    paired = np.flatnonzero(others >= 0)
    if not len(paired):
        return None
    readers = recorded.paths.select(held_out)

    def compute_distance(first: Paths, second: Paths) -> float:
        return compute_mean_nld(
            first.select(paired % len(sentences)).to_lists(),
            second.select(others[paired]).to_lists(),
        )

    def compute_energy_distance(paths: Paths) -> float:
        within = compute_distance(paths, paths) + compute_distance(readers, readers)
        return 2 * compute_distance(paths, readers) - within

    linear = build_linear_paths(recorded.text.lengths[sentences])
    shuffled = Paths(linear.positions[shuffle_within_segments(linear.lengths, rng)], linear.lengths)
    reference = min(map(compute_energy_distance, (linear, shuffled)))
    return 1 - compute_energy_distance(sample(sentences)) / reference if reference > 0 else None
