"""Unstandardized reading measures, as a prepared input for plug-in methods."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import Corpus, convert_to_hashable_array
from harness.data.text import Text
from harness.gaze.reading_times import ReadingTimes
from harness.gaze.splits import EXCLUDED
from harness.hashing import compute_checksum

NAME_COLUMNS = ["corpus", "reader", "group"]


@dataclass(frozen=True, eq=False)
class RawTimes:
    """The prepared input of a `ReadingTimesRequest`, without the task's test sentences."""

    text: Text
    splits: np.ndarray
    """For each sentence of `text`: `train`, `dev` or `test`."""
    rows: pd.DataFrame
    """A row for each reader and each token of the texts that they read.

    `corpus`, `reader` and `group` (empty if none) are names, and `token` indexes `text.tokens`.
    Each measure that all the pooled corpora have follows. A duration is in milliseconds, and NaN
    is null.
    """

    @cached_property
    def checksum(self) -> str:
        names = self.rows[NAME_COLUMNS]
        return compute_checksum(
            self.text.checksum,
            self.splits.tolist(),
            list(self.rows.columns),
            names.drop_duplicates().to_numpy().tolist(),
            names.groupby(NAME_COLUMNS, sort=False).ngroup().to_numpy(),
            convert_to_hashable_array(self.rows.drop(columns=NAME_COLUMNS)),
        )


def build_raw_times(parts: Mapping[str, tuple[Corpus, ReadingTimes, np.ndarray]]) -> RawTimes:
    """Pool `parts`, which has each corpus with its times and sentence splits, by name."""
    sentences: list[list[str]] = []
    tables, included_splits, token_count = [], [], 0
    for name, (corpus, times, splits) in parts.items():
        is_included = np.repeat(splits != EXCLUDED, corpus.text.lengths)
        rows = times.rows[is_included[times.rows["word"]]]
        groups = [corpus.reader_groups.get(reader, "") for reader in corpus.reader_names]
        keys = {
            "corpus": name,
            "reader": pd.Index(corpus.reader_names).take(rows["reader"]).array,
            "group": pd.Index(groups).take(rows["reader"]).array,
            "token": (token_count + is_included.cumsum() - 1)[rows["word"]],
        }
        tables.append(pd.DataFrame(keys, rows.index).join(rows[times.measures]))
        sentences += corpus.text.select(np.flatnonzero(splits != EXCLUDED)).to_sentences()
        included_splits.append(splits[splits != EXCLUDED])
        token_count += int(is_included.sum())
    return RawTimes(
        Text.from_spaced_words(sentences),
        np.concatenate(included_splits),
        pd.concat(tables, join="inner", ignore_index=True),
    )
