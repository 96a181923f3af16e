"""Find the texts of a corpus that nearly repeat one another, which must share a split."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from harness.data.corpora.letters import extract_letters
from harness.data.shared_sentences import MIN_CONTAINED_LENGTH

NGRAM_LENGTH = 3
MIN_SHARED_FRACTION = 0.6
"""Of a text's distinct n-grams. One changed word in a sentence of ten leaves 5 of 8."""
MINIMAL_PAIR_LENGTHS = range(5, 13)
"""In words. A longer text keeps `MIN_SHARED_FRACTION` when one word changes."""


def find_original_texts(words: pd.DataFrame) -> np.ndarray:
    """Return for each text the index of the first text that it nearly repeats, or else its own.

    A text repeats an earlier one that has the same letters, or that is the first to have
    `MIN_SHARED_FRACTION` of its word n-grams, or that differs from it in one word. A very short
    text may be a phrase, and repeats none.

    Args:
        words: The `words` of a `Corpus`.
    """
    letters, texts = extract_letters(words["word"]), words["text"].to_numpy()
    ends = np.cumsum(np.bincount(texts))[:-1]
    text_words = [tuple(part) for part in np.split(letters.to_numpy(object), ends)]
    contents = pd.Series(["".join(part) for part in text_words])
    originals: np.ndarray = (
        contents.index.to_series().groupby(contents).transform("min").to_numpy(copy=True)
    )

    codes = pd.Series(pd.factorize(letters)[0])
    shifted = pd.DataFrame({n: codes.shift(-n, fill_value=-1) for n in range(NGRAM_LENGTH)})
    ngrams = pd.DataFrame({"text": texts, "hash": pd.util.hash_pandas_object(shifted, index=False)})
    ngrams = ngrams[ngrams["text"] == ngrams["text"].shift(1 - NGRAM_LENGTH)].drop_duplicates()
    first_texts = ngrams.groupby("hash")["text"].transform("min")
    fractions = first_texts.groupby(ngrams["text"]).value_counts(normalize=True)
    overlapping = fractions.index[fractions >= MIN_SHARED_FRACTION]
    for text, original in [*overlapping, *_find_minimal_pairs(text_words)]:
        originals[text] = min(originals[text], original)

    is_short = (contents.str.len() < MIN_CONTAINED_LENGTH).to_numpy()
    for text, original in enumerate(originals):
        originals[text] = text if is_short[text] else originals[original]
    # If all texts are copies of one, there is nothing else to hold out or to train on.
    return originals if originals.any() else np.arange(len(originals))


def _find_minimal_pairs(texts: Sequence[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
    """Yield the indices of a text and an earlier one with a word replaced, inserted or deleted."""
    first_texts: dict[tuple[tuple[str, ...], tuple[str, ...]], int] = {}
    for text, words in enumerate(texts):
        if len(words) not in MINIMAL_PAIR_LENGTHS:
            continue
        for index in range(len(words) + 1):
            # The words on each side of a gap, which is empty or one word wide.
            for suffix in (words[index:], words[index + 1 :]):
                if (original := first_texts.setdefault((words[:index], suffix), text)) != text:
                    yield text, original
