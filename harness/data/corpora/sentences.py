"""Sentence segmentation for gaze corpora."""

import numpy as np
import pandas as pd

MAX_SENTENCE_WORDS = 200
"""Longer sentences, as in a text with no punctuation, are split to keep batches small."""
_SENTENCE_END = r".*[.!?…。！？।؟][\"'”’»)\]]*"  # noqa: RUF001
_ABBREVIATION = r"\W*(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|[A-HJ-Z](?:\.[A-Z])*)\."


def find_sentence_starts(words: pd.DataFrame) -> np.ndarray:
    """Return `find_uncut_starts`, with another start after every `MAX_SENTENCE_WORDS` words."""
    offsets = words.groupby(find_uncut_starts(words).cumsum()).cumcount()
    return np.asarray(offsets % MAX_SENTENCE_WORDS == 0)


def find_uncut_starts(words: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows of `words`, in reading order, that start a sentence.

    Uses the `sentence` column if present, or else punctuation.
    """
    if "sentence" in words:
        starts = words["sentence"] != words["sentence"].shift()
    else:
        word = words["word"]
        ends = word.str.fullmatch(_SENTENCE_END) & ~word.str.fullmatch(_ABBREVIATION)
        continues_sentence = word.str[0].str.islower() & word.str[0].str.isupper().any()
        starts = ends.shift(fill_value=True) & ~continues_sentence
    starts |= words["text"] != words["text"].shift()
    return np.asarray(starts, bool)
