"""Seeded subsampling of the training and development splits."""

from typing import Literal

import numpy as np

from harness.data.tasks.task import Split, Task
from harness.training.rng import RngStreams


def draw_splits(
    task: Task, k: int | None, dev_size: int | Literal["full"], seed: int
) -> tuple[Split, Split]:
    """Return `k` training examples (None for all) and `dev_size` development examples.

    Both are prefixes of a shuffle by `seed`, so a seed's smaller subsets are nested in its larger.
    """
    train_size, dev_count = k or task.max_train_size, task.get_dev_size(k, dev_size)
    if task.dev is None:
        train = _shuffle_examples(task, seed)[:train_size]
        dev = find_dev_examples(task, k, dev_size, seed)
        return _select_examples(task.train, train), _select_examples(task.train, dev)
    streams = RngStreams(("data", seed))
    train = streams.numpy("train").permutation(len(task.train))[:train_size]
    dev = streams.numpy("dev").permutation(len(task.dev))[:dev_count]
    return _select_examples(task.train, train), _select_examples(task.dev, dev)


def find_dev_examples(
    task: Task, k: int | None, dev_size: int | Literal["full"], seed: int
) -> np.ndarray:
    """Return the indices in `task.train` that `draw_splits` uses for development, if any."""
    if task.dev is not None:
        return np.array([], dtype=np.int64)
    unused = _shuffle_examples(task, seed)[k or task.max_train_size :]
    return unused[: task.get_dev_size(k, dev_size)]


def _shuffle_examples(task: Task, seed: int) -> np.ndarray:
    """Shuffle as `datasets` does, so that Deng et al.'s seeds draw Deng et al.'s subsets."""
    return np.random.default_rng(seed).permutation(len(task.train))


def _select_examples(split: Split, examples: np.ndarray) -> Split:
    return split if len(examples) == len(split) else split.select(np.sort(examples))
