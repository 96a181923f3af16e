"""A table of predictions for a task's sentences, and the lookup of any subset of them."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.gaze.layout import RowLayout
from harness.scanpath.punctuation import DisplayedWords

SENTENCES_PER_CHUNK = 20_000
MIN_SD = 1e-6
"""Predictions that vary less are constant, and are set to 0."""


def predict_tokens(predict: Callable[[Text], np.ndarray], text: Text) -> np.ndarray:
    """Apply `predict` to `text` as readers would see it, and return a row for each of its tokens.

    Punctuation and clitics are joined to their words, as in a gaze corpus, and share their rows.
    """
    words = DisplayedWords.from_tokens(Text.from_spaced_words(text.to_sentences()))
    return np.repeat(predict(words.text), words.token_counts, axis=0)


def build_table(
    predict: Callable[[Text], np.ndarray], texts: Sequence[Text], layout: RowLayout
) -> dict[str, np.ndarray]:
    """Return the arrays from which `look_up_rows` reads the predictions for `texts`.

    The predictions are centered on the first of `texts`, where each measure gets a total variance
    of 1. A control's predictions hardly vary, and would otherwise be a weaker input than gaze's.
    """
    keys, lengths, rows = [], [], []
    for text in texts:
        sentences = text.split_pairs(int(text.lengths.max()))
        distinct_keys, distinct = np.unique(_hash_sentences(sentences), return_index=True)
        keys.append(distinct_keys)
        lengths.append(sentences.lengths[distinct])
        chunks = np.split(distinct, range(SENTENCES_PER_CHUNK, len(distinct), SENTENCES_PER_CHUNK))
        rows.append(np.concatenate([predict_tokens(predict, sentences.select(c)) for c in chunks]))
    mean, variances = rows[0].mean(axis=0, dtype=float), rows[0].var(axis=0, dtype=float)
    sd = np.sqrt(variances.reshape(layout.measure_count, -1).sum(axis=1))
    sd = np.repeat(np.where(sd > MIN_SD, sd, np.inf), len(mean) // layout.measure_count)
    sorted_keys, first = np.unique(np.concatenate(keys), return_index=True)
    return {
        "keys": sorted_keys,
        "starts": compute_offsets(np.concatenate(lengths))[first],
        "rows": np.concatenate([((part - mean) / sd).astype(np.float16) for part in rows]),
    }


def look_up_rows(table: dict[str, np.ndarray], text: Text) -> np.ndarray:
    """Return the float32 row of `table` for each token of `text`.

    Raises:
        KeyError: `text` has a sentence that `table` lacks.
    """
    keys = _hash_sentences(text)
    indices = table["keys"].searchsorted(keys).clip(max=len(table["keys"]) - 1)
    if missing_count := int((table["keys"][indices] != keys).sum()):
        raise KeyError(f"Sentences without predictions, as the task lacks them: {missing_count:,}")
    return table["rows"][concatenate_ranges(table["starts"][indices], text.lengths)].astype("f4")


def _hash_sentences(text: Text) -> np.ndarray:
    """Return a 64-bit hash of each sentence's words."""
    words = np.array([form.encode(errors="surrogatepass") for form in text.forms], object)
    tokens = words[text.tokens].tolist()
    spans = zip(text.starts.tolist(), (text.starts + text.lengths).tolist(), strict=True)
    # No UTF-8 text has the byte 0xff.
    digests = (hashlib.blake2b(b"\xff".join(tokens[i:j]), digest_size=8) for i, j in spans)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<i8")
