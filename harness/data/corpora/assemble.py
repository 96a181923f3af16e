"""Validate a corpus's tables and assemble them into a `Corpus`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import OFF_WORD, TIME_COLUMNS, Corpus
from harness.data.corpora.extra_measures import build_extra_measures, list_measure_columns
from harness.data.corpora.labels import find_mislabeled_rows
from harness.data.corpora.names import validate_reader_names
from harness.data.corpora.recordings import Recordings, index_trials, sort_naturally
from harness.data.corpora.sentences import (
    MAX_SENTENCE_WORDS,
    find_sentence_starts,
    find_uncut_starts,
)
from harness.data.tables.limits import MAX_ROWS
from harness.data.tables.table import Table, merge_notes
from harness.errors import InputError


def assemble_corpus(tables: Recordings, credit: str) -> Corpus:
    """Build a `Corpus` from `tables`, with `credit` as its attribution.

    Raises `InputError`, with the file and line, for an invalid or inconsistent row.
    """
    texts, measures, fixations = tables.texts or tables.measures, tables.measures, tables.fixations
    assert texts is not None
    notes = [table.notes for table in tables if table is not None]
    recordings = [table for table in (measures, fixations) if table is not None]
    validate_reader_names(recordings)
    readers = pd.Index(
        sort_naturally(
            name for table in recordings for name in table.parse_names("reader").unique()
        )
    )
    recorded_texts = {name for table in recordings for name in table.parse_names("text").unique()}
    words = _build_words(texts)
    unread_texts = set(words["text"].unique()) - recorded_texts
    words = words[~words["text"].isin(unread_texts)].reset_index(drop=True)
    text_names = pd.Index(words["text"].unique())
    tokens = pd.DataFrame({"word": words["word"], "text": text_names.get_indexer(words["text"])})
    starts = find_sentence_starts(words)
    tokens["sentence"] = np.cumsum(starts) - 1
    cut_count = int(starts.sum() - find_uncut_starts(words).sum())
    notes.append({f"cuts in sentences of over {MAX_SENTENCE_WORDS} words": cut_count})
    word_keys = pd.Index(tokens["text"] * 2**31 + words["position"])

    def resolve_indices(table: Table, positions: np.ndarray) -> pd.DataFrame:
        text = text_names.get_indexer(table.cells["text"])
        word = word_keys.get_indexer(text * 2**31 + positions)
        table.raise_on_invalid_rows(
            (text < 0) | ((word < 0) & (positions > 0)),
            lambda row: (
                f"{texts.path.name} has no word at position '{row['position']}' of text "
                f"'{row['text']}'. Match text names in both files, and number words from 1."
            ),
        )
        reader = readers.get_indexer(table.cells["reader"])
        word = np.where(positions > 0, word, OFF_WORD)
        texts_read = pd.unique(reader * len(text_names) + text) % len(text_names)
        if np.bincount(tokens["text"])[texts_read].sum() > MAX_ROWS:
            raise InputError(
                f"{table.path}: the trials total more than the limit of {MAX_ROWS:,} words. "
                "Check that 'reader' and 'text' are the right columns."
            )
        return pd.DataFrame({"reader": reader, "text": text, "word": word})

    if source := next(
        (table for table in (texts, measures) if table and "surprisal" in table), None
    ):
        keys = text_names.get_indexer(source.cells["text"]) * 2**31
        indices = word_keys.get_indexer(keys + source.parse_positions("position"))
        by_word = pd.Series(source.parse_numbers("surprisal")).groupby(indices)
        tokens["surprisal"] = by_word.median()
        differing_count = int((by_word.nunique().drop(-1, errors="ignore") > 1).sum())
        notes.append({"words with several surprisal values, given the median": differing_count})

    measured = fixated = extra = None
    if measures is not None:
        rows = resolve_indices(measures, measures.parse_positions("position"))
        measured, extra = (
            _build_measures(measures, rows, words),
            build_extra_measures(measures, rows),
        )
        empty_count = sum(name in measures and name not in measured for name in TIME_COLUMNS)
        if measured.columns.drop(["reader", "word"]).empty:
            measured = None
        notes.append({"columns of times with no value, left out": empty_count})
    if fixations is not None:
        _validate_single_recording(fixations)
        fixations = _sort_fixations(fixations)
        fixated = resolve_indices(fixations, fixations.parse_positions("position", optional=True))
        _validate_labels(fixations, fixated, words)
        _validate_no_rereading(fixations, fixated)
        fixated["duration"] = fixations.parse_durations("duration")
        if "screen" in fixations:
            fixated["screen"] = fixations.parse_positions("screen", optional=True)
        fixated = fixated[fixated["duration"] > 0]
        notes.append({"fixations with no duration, dropped": len(fixations.cells) - len(fixated)})
        fixated = fixated.sort_values(["reader", "text"], kind="stable", ignore_index=True)
        if not (fixated["word"] != OFF_WORD).any():
            raise InputError(f"{fixations.path} has no fixation with a position and a duration.")
    notes.append({"texts that nobody read, dropped": len(unread_texts)})
    if measured is not None:
        notes.append(_count_incomplete_trials(measured, fixated, tokens["text"].to_numpy()))
    elif measures is not None and fixated is not None:
        fixated_trials = pd.MultiIndex.from_frame(fixated[["reader", "text"]])
        unmatched = pd.MultiIndex.from_frame(rows[["reader", "text"]]).difference(fixated_trials)
        notes.append({"readings with neither times nor fixations, left out": len(unmatched)})
    return Corpus(
        tokens,
        measured,
        fixated,
        credit,
        merge_notes(notes),
        list(text_names),
        list(readers),
        extra_measures=extra,
    )


def _count_incomplete_trials(
    measures: pd.DataFrame, fixations: pd.DataFrame | None, texts: np.ndarray
) -> dict[str, int]:
    has_time = measures.drop(columns=["reader", "word"]).any(axis=1)
    timed = has_time.groupby([measures["reader"], texts[measures["word"]]]).any()
    notes = {}
    if "total" in measures:
        notes["readings with no time on any word, taken as skipped"] = int((~timed).sum())
    if fixations is not None:
        trials = fixations.groupby(["reader", "text"]).size().index
        notes["readings with measures and no fixations"] = int(
            (~timed.index.isin(trials) & timed).sum()
        )
        notes["readings with fixations and no measures"] = int((~trials.isin(timed.index)).sum())
    return notes


def _validate_single_recording(table: Table) -> None:
    """Reject a second trial or eye for a reader and text, which would be merged with the first."""
    for column in filter(table.__contains__, ("trial", "eye")):
        cells = table.cells
        table.raise_on_invalid_rows(
            cells[column] != cells.groupby(["reader", "text"])[column].transform("first"),
            lambda row, column=column: (  # type: ignore[misc]
                f"a second {column}, '{row[column]}', for reader '{row['reader']}' and text "
                f"'{row['text']}'. Keep one reading of each text by each reader."
            ),
        )


def _sort_fixations(table: Table) -> Table:
    """Sort each trial by the `fixation` column, if there is one."""
    if "fixation" not in table:
        return table
    numbers = table.parse_numbers("fixation", may_be_thousands=False)
    table.raise_on_invalid_rows(
        np.isnan(numbers), lambda row: "'fixation' is empty. Enter the fixation's number."
    )
    trial = index_trials(table).factorize()[0]
    table.raise_on_invalid_rows(
        pd.DataFrame({"trial": trial, "number": numbers}).duplicated(),
        lambda row: (
            f"a second fixation {row['fixation']} for reader '{row['reader']}' and text "
            f"'{row['text']}'. Keep one reading of each text by each reader."
        ),
    )
    return replace(table, cells=table.cells.iloc[np.lexsort([numbers, trial])])


def _validate_labels(table: Table, rows: pd.DataFrame, words: pd.DataFrame) -> None:
    expected_words = words["word"].reindex(rows["word"]).set_axis(table.cells.index)
    table.raise_on_invalid_rows(
        find_mislabeled_rows(table, expected_words),
        lambda row: (
            f"the fixation is labelled '{row['word']}', but position {row['position']} of text "
            f"'{row['text']}' is '{expected_words[row.name]}'. The ids may be off by one: use the "
            "same word numbering in both files."
        ),
    )


def _validate_no_rereading(table: Table, rows: pd.DataFrame) -> None:
    starts_trial = rows["text"] != rows.groupby("reader")["text"].shift()
    table.raise_on_invalid_rows(
        starts_trial & rows.duplicated(["reader", "text"]),
        lambda row: (
            f"reader '{row['reader']}' returns to text '{row['text']}' after another text. "
            "Keep the fixations in time order, and only the first reading of each text."
        ),
    )


def _build_words(table: Table) -> pd.DataFrame:
    """Return one row per text and position, in reading order."""
    names = table.parse_names("text")
    order = pd.Index(sort_naturally(names.unique())).get_indexer(names)
    positions = table.parse_positions("position")
    _, first, inverse = np.unique(order * 2**31 + positions, return_index=True, return_inverse=True)
    columns = ["word", "sentence"] if "sentence" in table else ["word"]
    for column in columns:
        codes = pd.factorize(table.parse_names(column))[0]
        table.raise_on_invalid_rows(
            codes != codes[first][inverse],
            lambda row, column=column: (  # type: ignore[misc]
                f"position {row['position']} of text '{row['text']}' has the {column} "
                f"'{row[column]}', but another on an earlier line. Give each version of a text "
                "a unique name."
            ),
        )
    words = table.cells[["text", *columns]].iloc[first]
    return words.assign(position=positions[first]).reset_index(drop=True)


def _build_measures(table: Table, rows: pd.DataFrame, words: pd.DataFrame) -> pd.DataFrame:
    columns = [column for column in TIME_COLUMNS if column in table]
    durations = {name: values for name in columns if (values := table.parse_durations(name)).any()}
    has_only_other_measures = not columns and list_measure_columns(table.cells)
    if not (durations.keys() & {"first_pass", "total"} or has_only_other_measures):
        raise InputError(f"{table.path} needs a 'first_pass' or a 'total' column, with values.")
    expected = words["word"].array.take(rows["word"].to_numpy())
    table.raise_on_invalid_rows(
        table.cells["word"].array != expected,
        lambda row: (
            f"'{row['word']}' is not the word that the texts have at position {row['position']} "
            f"of '{row['text']}'. Check that both files number words from 1."
        ),
    )
    table.raise_on_invalid_rows(
        rows.duplicated(["reader", "word"]),
        lambda row: (
            f"a second row for reader '{row['reader']}', text '{row['text']}', position "
            f"{row['position']}. Keep one reading of each text by each reader."
        ),
    )
    rows = rows[["reader", "word"]].assign(**durations)
    if durations.keys() >= {"first_pass", "total"}:
        table.raise_on_invalid_rows(
            rows["first_pass"] > rows["total"],
            lambda row: (
                f"the first pass ({row['first_pass']}) is longer than the total "
                f"({row['total'] or 'empty'}). Check that the two columns are not swapped."
            ),
        )
    return rows.sort_values(["reader", "word"], ignore_index=True)
