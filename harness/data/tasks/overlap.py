"""Data leakage checks: duplicates and overlaps that inflate a score or narrow its interval."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from harness.data.tasks.task import Split, Task


def describe_overlaps(task: Task) -> list[str]:
    """Return a note with a count for each kind of duplicate, overlap or unseen label in `task`."""
    return [f"{count:,} {description}" for description, count in _count_overlaps(task) if count]


def normalize_sentence(words: Iterable[str]) -> str:
    """Return a key that is equal for `words` that differ only in case and spacing."""
    return unicodedata.normalize("NFKC", "".join(words)).casefold()


def _count_overlaps(task: Task) -> Iterator[tuple[str, int]]:
    train, test = _build_keys(task.train), _build_keys(task.test)
    dev = [] if task.dev is None else _build_keys(task.dev)
    in_train = set(train)
    yield f"of {len(test):,} test examples also in train", sum(key in in_train for key in test)
    yield f"of {len(dev):,} dev examples also in train", sum(key in in_train for key in dev)
    in_dev = set(dev)
    yield f"of {len(test):,} test examples also in dev", sum(key in in_dev for key in test)
    yield "repeated examples in train", len(train) - len(in_train)
    yield "repeated examples in test", len(test) - len(set(test))
    if task.test.text.parts == 2 and task.test.gold.unit_count == len(test):
        first_sentences = Counter(key[0] for key in test)
        yield (
            "test pairs that share a first sentence and count as independent",
            sum(count for count in first_sentences.values() if count > 1),
        )
    if task.kind != "regression":
        unseen = ~np.isin(task.test.labels, task.train.labels)
        yield "test labels that train never has", int(unseen.sum())


def _build_keys(split: Split) -> list[tuple[str, ...]]:
    """Return a key for each example that ignores case and spacing."""
    sentences = list(map(normalize_sentence, split.text.to_sentences()))
    parts = split.text.parts
    return list(zip(*(sentences[part::parts] for part in range(parts)), strict=True))
