"""Compare the word labels in a fixation report with the words at the fixated positions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.data.corpora.letters import extract_letters
from harness.data.tables.table import Table


def compute_word_keys(
    table: Table, shift: int = 0, columns: Sequence[str] = ("text",)
) -> pd.MultiIndex:
    """Return the (*`columns`, position + `shift`) key of each row of `table`."""
    names = [table.cells[column] for column in columns]
    return pd.MultiIndex.from_arrays([*names, table.parse_numbers("position") + shift])


def get_words_at(
    texts: Table, fixations: Table, shift: int = 0, columns: Sequence[str] = ("text",)
) -> pd.Series:
    """Return the word of `texts` at each fixation's `columns` and position + `shift`, or NaN."""
    words = texts.cells["word"].set_axis(compute_word_keys(texts, 0, columns))
    matched = words[~words.index.duplicated()].reindex(compute_word_keys(fixations, shift, columns))
    return matched.set_axis(fixations.cells.index)


def is_labeled(fixations: Table) -> np.ndarray:
    """Return a mask of the `fixations` with a label. `.` and `NA` may denote a missing one."""
    return ~extract_letters(fixations.cells["word"]).isin(["", "na"]).to_numpy()


def find_mislabeled_rows(fixations: Table, words: pd.Series) -> np.ndarray:
    """Return a mask of the `fixations` whose label differs from the expected one in `words`."""
    if "word" not in fixations:
        return np.zeros(len(words), bool)
    differs = extract_letters(fixations.cells["word"]) != extract_letters(words.fillna(""))
    return (words.notna() & differs).to_numpy() & is_labeled(fixations)
