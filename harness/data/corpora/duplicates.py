"""Detect duplicate recordings in two corpora, regardless of reader and text names."""

import numpy as np
import pandas as pd

from harness.data.cache import load_or_compute
from harness.data.corpora.corpus import Corpus
from harness.data.corpora.fixation_times import sum_fixations
from harness.data.shared_sentences import normalize_word

CONTEXT_WORDS = 4
TOLERANCE_MS = 2
MIN_EQUAL_TIMES, MIN_EQUAL_FRACTION = 20, 0.7
"""Of the words that two readers both fixated. Different readers match on a few percent."""
MIN_MEAN_WORDS, MAX_VARIANCE_RATIO = 100, 0.6


def have_common_recordings(first: Corpus, second: Corpus) -> bool:
    """Return whether some recordings are in both corpora, reader by reader or as means.

    Different readers of the same texts share no recordings.
    """
    if first.checksum == second.checksum:
        return True
    key = ["share recordings", *sorted([first.checksum, second.checksum])]
    return load_or_compute(key, lambda: _compare_times(first, second))


def _compare_times(first: Corpus, second: Corpus) -> bool:
    words = _index_contexts(first).merge(_index_contexts(second), on="context")
    if len(words) < MIN_EQUAL_TIMES:
        return False
    for measure in ("total", "first_pass"):
        left = _build_time_matrix(first, measure, words["word_x"].to_numpy())
        right = _build_time_matrix(second, measure, words["word_y"].to_numpy())
        if left is None or right is None:
            continue
        if _have_common_reader(left, right):
            return True
        # Published means count a skipped word either as zero or as missing.
        for a, b in ((left, right), (left.where(left > 0), right.where(right > 0))):
            if _predicts_sampling_error(a.mean(), b) or _predicts_sampling_error(b.mean(), a):
                return True
    return False


def _index_contexts(corpus: Corpus) -> pd.DataFrame:
    """Identify words by the n-gram that they start, which no sentence boundary or id affects."""
    forms = np.array([normalize_word(form) for form in corpus.text.forms], dtype=object)
    words = pd.Series(forms[corpus.text.tokens])
    words = words[words != ""]
    following = [words.shift(-offset, fill_value="") for offset in range(1, CONTEXT_WORDS)]
    contexts = words.str.cat(following, sep=" ").drop_duplicates()
    return pd.DataFrame({"context": contexts, "word": contexts.index})


def _build_time_matrix(corpus: Corpus, measure: str, words: np.ndarray) -> pd.DataFrame | None:
    """Return [readers, words] in milliseconds: 0 if skipped, NaN if the text was not read."""
    if corpus.measures is not None and measure in corpus.measures:
        rows = corpus.measures
    elif corpus.fixations is not None:
        rows = sum_fixations(corpus.fixations)
    else:
        return None
    texts = corpus.words["text"].to_numpy()
    reader, word = rows["reader"].to_numpy(), rows["word"].to_numpy()
    was_read = np.zeros((reader.max() + 1, texts.max() + 1), dtype=bool)
    was_read[reader, texts[word]] = True
    times = np.where(was_read[:, texts[words]], 0.0, np.nan)
    column = pd.Index(words).get_indexer(pd.Index(word))
    shared = column >= 0
    times[reader[shared], column[shared]] = np.nan_to_num(rows[measure].to_numpy()[shared])
    return pd.DataFrame(times)


def _have_common_reader(left: pd.DataFrame, right: pd.DataFrame) -> bool:
    candidates = right.to_numpy()
    for times in left.to_numpy():
        fixated = times > 0
        others = candidates[:, fixated]
        compared = (others > 0).sum(axis=1)
        equal = (np.abs(others - times[fixated]) <= TOLERANCE_MS).sum(axis=1)
        if (equal >= np.maximum(MIN_EQUAL_TIMES, MIN_EQUAL_FRACTION * compared)).any():
            return True
    return False


def _predicts_sampling_error(predictor: pd.Series, times: pd.DataFrame) -> bool:
    """Return whether `predictor` fits the word means of `times` closer than their standard error.

    Means of other readers cannot: their residual variance is at least the sampling variance.
    """
    usable = predictor.notna() & (times.count() >= 2)
    if usable.sum() < MIN_MEAN_WORDS:
        return False
    times, predictor = times.loc[:, usable], predictor[usable]
    means = times.mean()
    # A reader's overall speed shifts all word means alike, so it is no part of their error.
    centered = times.sub((times - means).mean(axis=1), axis=0)
    sampling_variance = (centered.var() / times.count()).mean()
    design = np.column_stack([np.ones(len(predictor)), predictor])
    residuals = means - design @ np.linalg.lstsq(design, means)[0]
    return bool(residuals.var() < MAX_VARIANCE_RATIO * sampling_variance)
