"""Assign the sentences of pooled corpora to splits, so that no split leaks into another."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.data.corpora.corpus import Corpus
from harness.data.shared_sentences import find_shared_sentences
from harness.data.tasks.task import Task

EXCLUDED = "none"
"""The split of a sentence that is in no view and no recorded path."""


def find_test_sentences(corpus: Corpus, task: Task) -> list[int]:
    """Return the indices of the sentences of `corpus` that occur in the test set of `task`."""
    return sorted({index for index, _ in find_shared_sentences(corpus.text, task.test.text)})


def align_splits(corpora: Sequence[Corpus]) -> list[np.ndarray]:
    """Return the split of each sentence, for each corpus of a pool.

    A sentence takes the split that it has in an earlier corpus, or `EXCLUDED` if it has several.
    """
    aligned: list[np.ndarray] = []
    for corpus in corpora:
        inherited = defaultdict(set)
        for earlier, earlier_splits in zip(corpora, aligned, strict=False):
            for index, earlier_index in find_shared_sentences(corpus.text, earlier.text):
                inherited[index].add(earlier_splits[earlier_index])
        splits = corpus.sentence_splits.copy()
        for index, names in inherited.items():
            splits[index] = names.pop() if len(names) == 1 else EXCLUDED
        aligned.append(splits)
    return aligned
