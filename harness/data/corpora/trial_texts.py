"""Infer the text of each trial, for reports with no text column."""

import hashlib

import pandas as pd

from harness.data.corpora.recordings import index_trials
from harness.data.tables.selection import Selection
from harness.data.tables.table import Table
from harness.errors import InputError


def count_position_gaps(words: Table, group_columns: list[str]) -> int:
    """Return the number of positions missing within the groups of `words` by `group_columns`."""
    rows = words.cells[group_columns].assign(position=words.parse_numbers("position"))
    positions = rows.groupby(group_columns)["position"]
    return int((positions.max() - positions.min() + 1 - positions.nunique()).sum())


def infer_texts(tables: dict[str, Table], selection: Selection) -> dict[str, Table]:
    """Return `tables`, keyed by kind, with a `text` column in each.

    If no table has one, trials with the same words get the same text. Raises `InputError`, naming
    any column to add to `selection`, if the texts cannot be inferred.
    """
    words = tables.get("measures") or tables.get("texts")
    if words is None:
        raise InputError(
            f"{tables['fixations'].path} has fixations, but not the words that were skipped. Also "
            "give the word report, or a table of text, position and word."
        )
    if "measures" not in tables and "fixations" not in tables:
        selection.require_columns(words, ["reader", "total"])
    if all("text" in table for table in tables.values()):
        return tables
    has_trials = all("trial" in table and "reader" in table for table in tables.values())
    # With rows only for fixated words, no two trials would have the same words.
    lacks_skips = "total" in words and (words.parse_numbers("total") > 0).all()
    if not has_trials or (
        lacks_skips and "text" not in words and count_position_gaps(words, ["reader", "trial"])
    ):
        for table in tables.values():
            selection.require_columns(table, ["text"])
    sorted_words = words.cells.assign(number=words.parse_numbers("position")).sort_values("number")
    trials = sorted_words.groupby(["reader", "trial"])
    if "text" in words:
        text_by_trial = trials["text"].first()
    else:
        # Trials that split the same characters into other words are layouts of one text.
        characters = trials["word"].agg("".join).str.replace(r"[\s-]", "", regex=True)
        text_by_trial = trials["word"].agg(_build_text_name).groupby(characters).transform("min")

    def assign_texts(table: Table) -> Table:
        texts = text_by_trial.reindex(index_trials(table, "trial")).to_numpy()
        is_known = pd.notna(texts)
        if not selection.conditions:
            table.raise_on_invalid_rows(
                ~is_known,
                lambda row: (
                    f"{words.path.name} has no words for trial {row['trial']} of reader "
                    f"'{row['reader']}'. Export both reports from the same trials."
                ),
            )
        table = table.filter_rows(is_known, "rows of trials with no words, dropped")
        return table.assign(text=pd.array(texts[is_known], "str"))

    return {
        kind: table if "text" in table and "text" in words else assign_texts(table)
        for kind, table in tables.items()
    }


def _build_text_name(words: pd.Series) -> str:
    """Derive a name from `words` alone, so that it is independent of row and reader order."""
    digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
    return f"{' '.join(words[:4])} #{digest[:8]}"
