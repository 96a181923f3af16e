"""Normalize word indices that are zero-based, or offset between word and fixation reports."""

import numpy as np
import pandas as pd

from harness.data.corpora.labels import (
    compute_word_keys,
    find_mislabeled_rows,
    get_words_at,
    is_labeled,
)
from harness.data.corpora.recordings import Recordings
from harness.data.tables.table import Table
from harness.errors import InputError

MIN_AGREEMENT_MARGIN = 0.3
"""The margin by which a shift's agreement (a fraction) must exceed the others' to be decisive."""


def normalize_word_indices(recordings: Recordings) -> Recordings:
    """Return `recordings` with one-based positions.

    Only a table that contains position 0 justifies a shift. Any other mismatch raises `InputError`,
    here or in `assemble_corpus`.
    """
    texts, measures, fixations = recordings
    starts_at_0 = any(_is_zero_based(table) for table in (texts, measures))
    texts, measures = (
        _increment_positions(table, "words") if _is_zero_based(table) else table
        for table in (texts, measures)
    )
    words = texts or measures
    if fixations is None or words is None:
        return Recordings(texts, measures, fixations)

    fixations = _clear_positions(fixations, below=0)
    scores = {shift: _compute_agreement(words, measures, fixations, shift) for shift in (-1, 0, 1)}
    best_shift = max(scores, key=lambda shift: (np.nan_to_num(scores[shift]), not shift))
    runner_up = max(score for shift, score in scores.items() if shift != best_shift)
    is_decisive = scores[best_shift] >= MIN_AGREEMENT_MARGIN + runner_up
    if starts_at_0 and not is_decisive:
        best_shift = _infer_shift_from_bounds(words, fixations)
    if best_shift == 1 and (starts_at_0 or (is_decisive and _is_zero_based(fixations))):
        return Recordings(texts, measures, _increment_positions(fixations, "fixations"))
    is_mismatch = scores[best_shift] < MIN_AGREEMENT_MARGIN or (best_shift and is_decisive)
    if "word" not in fixations and is_mismatch:
        direction = "after" if best_shift > 0 else "before"
        matched_words = f"the words {direction}" if is_decisive else "other words than"
        raise InputError(
            f"{fixations.path}: its fixations add up to the total times of {matched_words} "
            "those that it names. Use the same reader names, text names and word numbering in "
            "both files."
        )
    if is_decisive:
        fixations = _clear_positions(fixations, below=1)
    return Recordings(texts, measures, fixations)


def _clear_positions(fixations: Table, below: int) -> Table:
    """Blank the positions less than `below`: some programs write -1 or 0 for off any word."""
    is_off = fixations.parse_numbers("position") < below
    cleared = fixations.assign(position=fixations.cells["position"].mask(is_off, ""))
    return cleared.add_note("fixations at a position below the first word's, off any", is_off.sum())


def _is_zero_based(table: Table | None) -> bool:
    return table is not None and bool((table.parse_numbers("position") == 0).any())


def _increment_positions(table: Table | None, noun: str) -> Table:
    assert table is not None
    numbers = table.parse_numbers("position")
    is_index = (numbers >= 0) & (numbers == np.floor(numbers))
    incremented = pd.Series(np.where(is_index, numbers + 1, 0).astype(np.int64), table.cells.index)
    result = table.assign(position=table.cells["position"].mask(is_index, incremented.astype(str)))
    return result.add_note(f"rows of {noun} that counted from 0, numbered from 1", is_index.sum())


def _compute_agreement(words: Table, measures: Table | None, fixations: Table, shift: int) -> float:
    """Return the fraction of `fixations` that match the word table at position + `shift`.

    Compares labels if present, or else summed durations with total times. NaN if neither exists.
    """
    if "word" in fixations:
        expected_words = get_words_at(words, fixations, shift)
        if words is measures:
            # The reader's own rows take precedence, as readers may have different layouts.
            own_words = get_words_at(words, fixations, shift, ("reader", "text"))
            expected_words = own_words.fillna(expected_words)
        is_match = expected_words.notna() & ~find_mislabeled_rows(fixations, expected_words)
        matches = is_match[is_labeled(fixations)]
    elif measures is not None and "total" in measures:
        sums = _sum_by_word(fixations, "duration", shift)
        totals = _sum_by_word(measures, "total", 0)
        matches = (sums - totals.reindex(sums.index)).abs() <= 0.05 * sums
    else:
        return np.nan
    return float(matches.mean()) if len(matches) else np.nan


def _sum_by_word(table: Table, column: str, shift: int) -> pd.Series:
    keys = compute_word_keys(table, shift)
    group_keys = [table.cells["reader"].array, keys.get_level_values(0), keys.get_level_values(1)]
    return pd.Series(table.parse_numbers(column)).groupby(group_keys).sum()


def _infer_shift_from_bounds(words: Table, fixations: Table) -> int:
    on_words = ~np.isnan(fixations.parse_numbers("position"))
    valid_shifts = [
        shift for shift in (0, 1) if get_words_at(words, fixations, shift)[on_words].notna().all()
    ]
    if len(valid_shifts) != 1:
        raise InputError(
            f"{fixations.path}: some positions count from 0, and the fixations' numbering is "
            "ambiguous. Add the fixated word's label, or number words from 1 in both files."
        )
    return valid_shifts[0]
