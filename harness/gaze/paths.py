"""Scanpaths: the words of a sentence in the order that they were fixated.

Position 0 is the start, 1 to n are the words, and n + 1 is the end.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.data.text import compute_offsets, compute_segment_positions, concatenate_ranges

JUMPS = np.arange(-21, 24)
"""What each class of step adds to the position. The last class ends the path wherever it is."""
END = len(JUMPS) - 1


@dataclass(frozen=True, eq=False)
class Paths:
    positions: np.ndarray
    """The fixated positions, concatenated over paths."""
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return compute_offsets(self.lengths)

    @cached_property
    def path_indices(self) -> np.ndarray:
        """The path index of each fixation."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def select(self, paths: np.ndarray) -> "Paths":
        """Return the paths at the indices `paths`."""
        fixations = concatenate_ranges(self.starts[paths], self.lengths[paths])
        return Paths(self.positions[fixations], self.lengths[paths])

    def to_lists(self) -> list[list[int]]:
        return [path.tolist() for path in np.split(self.positions, self.starts[1:])]

    def get_step_origins(self) -> np.ndarray:
        """Return the start position of each step. A path has one more step than fixations."""
        return np.insert(self.positions, self.starts, 0)

    def get_step_classes(self) -> np.ndarray:
        """Return each step's index into `JUMPS`. An out-of-range jump is clipped."""
        ends = self.starts + self.lengths
        jumps = np.insert(self.positions, ends, 0) - self.get_step_origins()
        classes = np.clip(jumps - JUMPS[0], 0, END - 1)
        classes[ends + np.arange(len(self))] = END
        return classes

    def average_per_path(self, step_values: np.ndarray) -> np.ndarray:
        """Return each path's mean of `step_values`, which has one value per step."""
        return np.add.reduceat(step_values, self.starts + np.arange(len(self))) / (self.lengths + 1)


def concatenate_paths(parts: list[Paths]) -> Paths:
    return Paths(
        np.concatenate([part.positions for part in parts]),
        np.concatenate([part.lengths for part in parts]),
    )


def get_max_path_lengths(sizes: np.ndarray) -> np.ndarray:
    """Return the sampling limit for sentences of `sizes` words. It is independent of the batch."""
    return 2 * sizes + 8


def get_valid_steps(positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return [paths, classes]: the jumps that land on a word, and the end after any fixation."""
    targets = positions[:, None] + JUMPS
    is_valid = (targets >= 1) & (targets <= sizes[:, None])
    is_valid[:, END] = positions > 0
    return is_valid


def roll_out_paths(
    get_next_classes: Callable[[np.ndarray, int], np.ndarray], sizes: np.ndarray
) -> Paths:
    """Generate one path per sentence of `sizes` words, advancing all paths together.

    `get_next_classes` takes the current positions and the step index. A jump past the last word
    ends a path, and a jump before the first word is clamped.
    """
    max_lengths = get_max_path_lengths(sizes)
    position, is_active = np.zeros_like(sizes), np.ones(len(sizes), dtype=bool)
    visited: list[np.ndarray] = []
    while is_active.any():
        classes = get_next_classes(position, len(visited))
        target = np.maximum(position + JUMPS[classes], 1)
        is_active &= (classes != END) & (target <= sizes)
        position = np.where(is_active, target, position)
        visited.append(position * is_active)
        is_active &= len(visited) < max_lengths
    grid = np.stack(visited, axis=1)
    return Paths(grid[grid > 0], (grid > 0).sum(axis=1))


def compute_jump_histogram(paths: Paths) -> np.ndarray:
    """Return the probability of each step class in `paths`, with add-one smoothing."""
    counts = np.bincount(paths.get_step_classes(), minlength=len(JUMPS)) + 1
    return counts / counts.sum()


def sample_histogram_paths(
    histogram: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> Paths:
    """Sample one path per sentence of `sizes` words, with jumps drawn from `histogram`.

    A path ends only by leaving its sentence. Sampling the end class would truncate most paths.
    """
    probabilities = histogram[:END] / histogram[:END].sum()
    classes = rng.choice(END, (get_max_path_lengths(sizes).max(), len(sizes)), p=probabilities)
    # The first jump lands on a word, so that no path is empty.
    is_valid = get_valid_steps(np.zeros_like(sizes), sizes)
    first_probabilities = np.where(is_valid, histogram, 0).cumsum(axis=1)
    thresholds = rng.random((len(sizes), 1)) * first_probabilities[:, -1:]
    classes[0] = (first_probabilities > thresholds).argmax(axis=1)
    return roll_out_paths(lambda _, step: classes[step], sizes)


def build_linear_paths(sizes: np.ndarray) -> Paths:
    """Return left-to-right paths that fixate each word once, for sentences of `sizes` words."""
    return Paths(compute_segment_positions(sizes) + 1, sizes)


def shuffle_within_segments(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a permutation that shuffles within each consecutive segment of `lengths` items."""
    return np.lexsort([rng.random(lengths.sum()), np.repeat(np.arange(len(lengths)), lengths)])
