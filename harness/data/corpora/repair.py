"""Repair the few invalid rows that real recordings have, and count the repairs.

A frequent error is left unrepaired, so that `assemble_corpus` rejects it with its line number.
"""

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import TIME_COLUMNS
from harness.data.corpora.labels import (
    compute_word_keys,
    find_mislabeled_rows,
    get_words_at,
)
from harness.data.corpora.letters import extract_letters
from harness.data.corpora.recordings import Recordings, index_trials, sort_naturally
from harness.data.tables.table import Table

MAX_REPAIR_FRACTION, ALWAYS_REPAIRABLE_COUNT = 0.2, 3


def repair_recordings(recordings: Recordings) -> Recordings:
    """Return `recordings` with infrequent errors repaired, and counted in each table's notes."""
    texts, measures, fixations = recordings
    if fixations is not None:
        fixations = _clear_negatives(_drop_empty_keys(fixations, "reader", "text"), "duration")
        fixations = _drop_repeated_trials(fixations, "fixations")
        fixations = _drop_duplicates(fixations, "fixation", "second rows for a fixation, dropped")
    if measures is not None:
        measures = _drop_empty_keys(measures, "reader", "text", "position", "word")
        measures = _drop_repeated_trials(measures, "words")
        note = "second rows for a reader and word, dropped"
        measures = _drop_duplicates(measures, "position", note)
        trials = index_trials(measures).unique()
        is_off_word = np.isnan(measures.parse_numbers("position"))
        measures = _drop_rows(measures, is_off_word, "rows off any word, dropped")
        measures = _clip_first_pass(_apply_majority_vote(_clear_negatives(measures, *TIME_COLUMNS)))
        if fixations is not None:
            dropped = trials.difference(index_trials(measures).unique())
            note = "fixations of those readings, dropped"
            fixations = fixations.filter_rows(~index_trials(fixations).isin(dropped), note)
    words = texts or measures
    if fixations is not None and words is not None:
        fixations = _align_fixations(fixations, words)
    return Recordings(texts, measures, fixations)


def _select_repairable(is_invalid: np.ndarray | pd.Series) -> np.ndarray:
    """Return the mask `is_invalid` if few enough rows are set, or else an all-False mask."""
    mask = np.asarray(is_invalid)
    limit = max(ALWAYS_REPAIRABLE_COUNT, MAX_REPAIR_FRACTION * len(mask))
    return mask if mask.sum() <= limit and not mask.all() else np.zeros_like(mask)


def _drop_rows(table: Table, is_invalid: np.ndarray | pd.Series, note: str) -> Table:
    return table.filter_rows(~_select_repairable(is_invalid), note)


def _clear_cells(table: Table, column: str, is_invalid: np.ndarray | pd.Series, note: str) -> Table:
    mask = _select_repairable(is_invalid)
    return table.assign(**{column: table.cells[column].mask(mask, "")}).add_note(note, mask.sum())


def _drop_empty_keys(table: Table, *columns: str) -> Table:
    is_empty = (table.cells[list(columns)] == "").any(axis=1)
    return _drop_rows(table, is_empty, "rows with no reader, text, position or word, dropped")


def _clear_negatives(table: Table, *columns: str) -> Table:
    for column in filter(table.__contains__, columns):
        negative = table.parse_numbers(column) < 0
        table = _clear_cells(table, column, negative, "negative durations, taken as missing")
    return table


def _drop_duplicates(table: Table, column: str, note: str) -> Table:
    if column not in table:
        return table
    return _drop_rows(table, table.cells.duplicated(["reader", "text", column]), note)


def _drop_repeated_trials(table: Table, noun: str) -> Table:
    if "trial" not in table:
        return table
    trials = table.cells["trial"]
    rank = pd.Series(pd.Index(sort_naturally(trials.unique())).get_indexer(trials))
    is_later = rank > rank.groupby(index_trials(table).factorize()[0]).transform("min")
    return _drop_rows(table, is_later, f"{noun} of a text's second reading, dropped")


def _clip_first_pass(table: Table) -> Table:
    if "first_pass" not in table or "total" not in table:
        return table
    total = np.nan_to_num(table.parse_numbers("total"))
    mask = _select_repairable(table.parse_numbers("first_pass") > total)
    clipped = table.assign(first_pass=table.cells["first_pass"].mask(mask, table.cells["total"]))
    return clipped.add_note("first passes longer than their total, cut to it", mask.sum())


def _apply_majority_vote(table: Table) -> Table:
    """Set each word and sentence by majority vote, and drop the trials with different words."""
    word_ids, trials = compute_word_keys(table).factorize()[0], index_trials(table).factorize()[0]
    letters = extract_letters(table.cells["word"])
    is_outlier = np.bincount(trials, letters != _compute_group_mode(letters, word_ids)) > 0
    if is_outlier.any() and not _select_repairable(is_outlier).any():
        return table
    table, word_ids = table.filter_rows(~is_outlier[trials]), word_ids[~is_outlier[trials]]
    note = "readings whose words differ from most readers', dropped"
    table = table.add_note(note, is_outlier.sum())
    for column, note in (("word", "words spelled"), ("sentence", "words put in a sentence")):
        if column in table:
            mode = _compute_group_mode(table.cells[column], word_ids)
            count = (mode != table.cells[column]).sum()
            table = table.assign(**{column: mode}).add_note(f"{note} as for most readers", count)
    return table


def _compute_group_mode(values: pd.Series, groups: np.ndarray) -> pd.Series:
    """Return each row's mode of `values` within `groups`. Ties go to the first in sorted order."""
    codes, forms = pd.factorize(values, sort=True)
    pairs, counts = np.unique(groups * len(forms) + codes, return_counts=True)
    group, code = np.divmod(pairs[np.lexsort([-pairs, counts])], len(forms))
    modes = pd.Series(code, group)
    modes = modes[~modes.index.duplicated(keep="last")]
    return pd.Series(forms.take(modes.reindex(groups).to_numpy()), values.index)


def _drop_misaligned_trials(fixations: Table, texts: Table) -> Table:
    """Drop trials in which most labels are wrong, which shows that the positions are invalid."""
    words, trials = get_words_at(texts, fixations), index_trials(fixations).factorize()[0]
    mislabeled_counts = np.bincount(trials, find_mislabeled_rows(fixations, words))
    is_outlier = _select_repairable(2 * mislabeled_counts > np.bincount(trials, words.notna()))
    return fixations.filter_rows(~is_outlier[trials], "fixations of readings out of step, dropped")


def _align_fixations(fixations: Table, texts: Table) -> Table:
    is_known = fixations.cells["text"].isin(texts.cells["text"].unique())
    fixations = _drop_rows(fixations, ~is_known, "fixations on a text with no words, dropped")
    fixations = _drop_misaligned_trials(fixations, texts)
    words = get_words_at(texts, fixations)
    is_out_of_range = words.isna() & ~np.isnan(fixations.parse_numbers("position"))
    note = "fixations past a text's words, off any"
    fixations = _clear_cells(fixations, "position", is_out_of_range, note)
    if "word" not in fixations:
        return fixations
    note = "fixations labelled with another word, kept at their position"
    return _clear_cells(fixations, "word", find_mislabeled_rows(fixations, words), note)
