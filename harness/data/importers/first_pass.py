"""Decide whether an imported column is strict first pass, or the first run whenever it came."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import is_strict_first_pass
from harness.data.corpora.fixation_times import sum_fixations
from harness.data.corpora.recordings import mask_skipped_first_pass
from harness.data.importers.corpus_columns import COLUMN_ALIASES, STRICT_FIRST_PASS
from harness.data.tables.header import normalize_column_name
from harness.data.tables.selection import Selection
from harness.data.tables.table import Table
from harness.errors import InputError

FLAG_COLUMNS = ("skip", "progressive")


@dataclass(frozen=True)
class FirstPass:
    table: Table
    """The word table, with `first_pass` if it has one."""
    columns: tuple[str, ...] = ()
    """The canonical columns from which `first_pass` was derived."""
    is_defined: bool = True
    """Whether a flag or the column's name determines what `first_pass` means."""


def derive_first_pass(table: Table, selection: Selection, *, as_given: bool) -> FirstPass:
    """Return the first pass of the word table `table`.

    A detected flag zeroes a detected `first_pass` or a `first_run`. It changes no `first_pass` that
    `selection` maps, nor any if `as_given` is set.
    """
    names = ["first_pass", "first_run"]
    if "first_run" in selection.columns and "first_pass" not in selection.columns:
        names.remove("first_pass")
    column = next(filter(table.__contains__, names), None)
    flags = sorted(
        filter(table.__contains__, FLAG_COLUMNS), key=lambda n: n not in selection.columns
    )
    if column is None:
        return FirstPass(table)
    if column == "first_run" and flags[:1] == ["skip"] and _marks_only_unfixated(table, selection):
        flags.remove("skip")
    if column == "first_run" and not flags:
        note = "first-run times left out, as no skip flag shows which are first passes"
        table = table.add_note(note, (table.parse_numbers("first_run") > 0).sum())
        return FirstPass(table.drop_columns("first_pass"))

    is_strict = _has_source(table.sources, column, STRICT_FIRST_PASS)
    if not flags or (is_strict and flags[0] not in selection.columns):
        return FirstPass(table, (column,), is_strict)
    flag = flags[0]
    if flag == "progressive":
        table = table.assign(skip=np.where(table.parse_flags("progressive"), "0", "1"))
    table = table.assign(first_pass=table.cells[column])
    flagged_count = (table.parse_flags("skip") & (table.parse_numbers(column) > 0)).sum()
    # A column that is named just 'skip' may mark only the words that were never fixated.
    is_defined = (
        column == "first_run" or flagged_count > 0 or not _has_source(table.sources, flag, "skip")
    )
    is_explicit = as_given or "first_pass" in selection.columns
    if column == "first_pass" and is_explicit and flag not in selection.columns:
        note = f"first-pass times that the flag '{table.sources[flag]}' marks, not zeroed by it"
        is_first_run = _has_source(table.sources, column, *COLUMN_ALIASES["first_run"])
        return FirstPass(
            table.add_note(note, flagged_count), (column,), is_defined and not is_first_run
        )
    return FirstPass(mask_skipped_first_pass(table), (column, flag), is_defined)


def validate_first_pass(corpus: Corpus, table: Table) -> None:
    """Raise `InputError` if the first pass of `corpus`, read from `table`, may be the first run.

    That is so if no fixated word lacks a first pass, and some reading has no fixations to check it.
    """
    measures, fixations = corpus.measures, corpus.fixations
    if measures is None or "first_pass" not in measures:
        return
    if is_strict_first_pass(measures):
        return
    if fixations is not None:
        timed = measures[measures["first_pass"] > 0]
        texts = corpus.words["text"].to_numpy()[timed["word"]]
        trials = pd.MultiIndex.from_arrays([timed["reader"], texts]).unique()
        if trials.isin(pd.MultiIndex.from_frame(fixations[["reader", "text"]]).unique()).all():
            return
    source = table.sources["first_pass"]
    raise InputError(
        f"{table.path}: every fixated word has a time in '{source}', so it may be the first run, "
        "which includes a first visit after a later word. Strict first pass is empty there. If it "
        f"is the first run, map it with --column first_run={source}, not as first_pass; Early "
        "then needs a skip flag or the fixations. To use it as Early unchanged, pass "
        "--first-pass-as-given."
    )


def add_unverified_note(corpus: Corpus) -> Corpus:
    """Return `corpus`, with a note if it has no `total` or fixations to check `first_pass`."""
    measures = corpus.measures
    if measures is None or "first_pass" not in measures:
        return corpus
    if "total" in measures or corpus.fixations is not None:
        return corpus
    note = "first-pass times taken as given, with no total or fixations to rule out the first run"
    return replace(corpus, notes=corpus.notes | {note: int((measures["first_pass"] > 0).sum())})


def agrees_with_fixations(corpus: Corpus) -> bool:
    """Return whether no first pass of `corpus`, which has fixations, follows a later word."""
    assert corpus.measures is not None and corpus.fixations is not None
    computed = sum_fixations(corpus.fixations)
    skipped = computed.loc[computed["first_pass"] == 0, ["reader", "word"]]
    return not corpus.measures.merge(skipped)["first_pass"].any()


def _marks_only_unfixated(table: Table, selection: Selection) -> bool:
    """Return whether a detected column named just 'skip' marks no word with a `first_run`."""
    if "skip" in selection.columns or not _has_source(table.sources, "skip", "skip"):
        return False
    return not (table.parse_flags("skip") & (table.parse_numbers("first_run") > 0)).any()


def _has_source(sources: Mapping[str, str], column: str, *names: str) -> bool:
    return normalize_column_name(sources[column]) in map(normalize_column_name, names)
