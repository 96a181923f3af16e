"""The measures other than first-pass and total time, from given columns or from fixations."""

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import FIRST_PASS_MEASURES, is_strict_first_pass
from harness.data.corpora.fixation_times import compute_fixation_measures

FIXATION_MEASURES = (*FIRST_PASS_MEASURES, "fixation_count", "regression_in")


def compute_word_measures(
    corpus: Corpus, times: pd.DataFrame, fixations: pd.DataFrame | None
) -> pd.DataFrame:
    """Return those of `FIXATION_MEASURES`, `skip` and the custom measures that `corpus` allows.

    A given column has priority, except for the values that trimming the trials' starts changes.

    Args:
        corpus: The source of the given columns.
        times: `reader`, `word` and the corpus's time columns, as its fixations correct them.
        fixations: The corpus's fixations after trimming, if it has any.

    Returns:
        A row for each of `times`. A custom measure is NaN where it is missing. Any other is NaN
        only if it comes from the fixations, and the trial has times but no fixations.
    """
    keys = times[["reader", "word"]]
    given = times.filter(["selective_go_past"])
    if corpus.extra_measures is not None:
        given = given.assign(**_align_values(keys, corpus.extra_measures, np.nan))
    values = given.fillna(dict.fromkeys(FIXATION_MEASURES, 0)).drop(columns="skip", errors="ignore")
    computed = None
    if fixations is not None and corpus.fixations is not None:
        computed = _align_values(keys, compute_fixation_measures(fixations), 0)
        shared = values.columns.intersection(computed.columns)
        if len(shared) and len(fixations) < len(corpus.fixations):
            untrimmed = _align_values(keys, compute_fixation_measures(corpus.fixations), 0)
            is_moved = computed[shared] != untrimmed[shared]
            values[shared] = values[shared].mask(is_moved, computed[shared])
        computed.loc[_find_rows_without_fixations(corpus, times, computed)] = np.nan
        values = values.join(computed.drop(columns=shared))
    if (skip := _compute_skips(corpus, times, given, computed)) is not None:
        values["skip"] = skip
        # Most programs report a first visit even after a skip.
        for name in values.columns.intersection(FIRST_PASS_MEASURES):
            values[name] = values[name].mask((skip == 1) & values[name].notna(), 0)
    return values


def merge_word_values(rows: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Left-merge `values` into the sorted `rows` on `reader` and `word`, with 0 for no match."""
    return rows.assign(**_align_values(rows, values, 0))


def _align_values(rows: pd.DataFrame, values: pd.DataFrame, default: float) -> pd.DataFrame:
    """Return the columns of `values` for each of `rows`. A binary search is faster than a join."""
    stride = max(table["word"].to_numpy().max(initial=0) for table in (rows, values)) + 1
    keys, searched = (
        table["reader"].to_numpy() * stride + table["word"].to_numpy() for table in (rows, values)
    )
    indices = np.searchsorted(keys, searched).clip(max=len(keys) - 1)
    is_found = keys[indices] == searched
    columns = {}
    for name in values.columns.drop(["reader", "word"]):
        columns[name] = np.full(len(rows), float(default))
        columns[name][indices[is_found]] = values[name].to_numpy()[is_found]
    return pd.DataFrame(columns, rows.index)


def _find_rows_without_fixations(
    corpus: Corpus, times: pd.DataFrame, computed: pd.DataFrame
) -> pd.Series:
    """Return a mask of the rows whose trial has a time, but no fixation on a word."""
    texts = corpus.words["text"].to_numpy()[times["word"]]
    sums = (
        pd.DataFrame({"time": times["total"], "fixations": computed["fixation_count"]})
        .groupby(times["reader"] * len(corpus.text_names) + texts)
        .transform("sum")
    )
    return (sums["time"] > 0) & (sums["fixations"] == 0)


def _find_unfixated_rows(corpus: Corpus, times: pd.DataFrame, given: pd.DataFrame) -> pd.Series:
    """Return a mask of the words with no total time, or else with no row or a count of 0."""
    if "total" in times:
        return times["total"] == 0
    assert corpus.extra_measures is not None
    present = corpus.extra_measures[["reader", "word"]].assign(has_row=1)
    has_no_row = _align_values(times, present, 0)["has_row"] == 0
    return has_no_row | (given.filter(["fixation_count"]) == 0).any(axis=1)


def _compute_skips(
    corpus: Corpus, times: pd.DataFrame, given: pd.DataFrame, computed: pd.DataFrame | None
) -> pd.Series | None:
    """Return 1 for each word with no first pass and 0 for the others, or None if unknown."""
    has_no_time = (times.filter(["first_pass", "total"]) == 0).any(axis=1).astype(float)
    is_given_time = corpus.has_first_pass_and_fixations and not corpus.checks_first_pass
    if computed is not None and not is_given_time:
        return has_no_time
    if "skip" in given:
        return given["skip"].fillna(has_no_time).mask(_find_unfixated_rows(corpus, times, given), 1)
    if "first_pass" in times and not corpus.is_aggregated and is_strict_first_pass(times):
        return has_no_time
    return None if computed is None else 1 - np.sign(computed["first_fixation"])
