"""Merge the layouts of a text: readings that number its words differently, or split some."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import TIME_COLUMNS
from harness.data.corpora.extra_measures import (
    MEASURE_PREFIX,
    list_optional_columns,
    parse_measure_column,
)
from harness.data.corpora.letters import extract_letters
from harness.data.corpora.recordings import Recordings
from harness.data.tables.table import Table

MAX_REFERENCE_CANDIDATES = 3
"""Bounds the alignment time if a wrong `text` column gives every reader another layout."""
KEY_COLUMNS = ["reader", "text", "position"]
PART_REDUCTIONS = {
    "first_fixation": "first",
    "go_past": "sum",
    "selective_go_past": "sum",
    "fixation_count": "sum",
    "skip": "min",
    "regression_in": "max",
    "surprisal": "sum",
}
"""How the values of a word's parts give the word's. A custom measure's value is missing."""


@dataclass
class _Layout:
    letters: dict[float, str]
    """The normalized word at each position for which one of `readers` has a row."""
    readers: list[str]


@dataclass(frozen=True)
class _Alignment:
    layout: _Layout
    indices: dict[float, int]
    """For each position of `layout`, the index of the reference word in which its word starts."""
    continuations: set[int]
    """The indices of the reference words that start inside a word of `layout`."""


def merge_layouts(recordings: Recordings) -> Recordings:
    """Return `recordings` with one numbering of each text's words for all readers.

    The parts of a word that some layout splits, as at a line break, are joined and their times
    summed. A reading with other words is left unchanged, for repair or validation. Both tables
    must have the same numbering within a reading.
    """
    texts, measures, fixations = recordings
    if texts is not None or measures is None:
        return recordings
    rows = measures.cells[["reader", "text", "word"]].assign(
        position=measures.parse_numbers("position")
    )
    rows = rows[(rows["word"] != "") & rows["position"].notna()]
    spellings = rows.drop_duplicates(["text", "position", "word"])
    rows = rows[rows["text"].isin(spellings["text"][spellings.duplicated(["text", "position"])])]
    rows = rows.assign(letters=extract_letters(rows["word"]))
    parts = [_map_positions(text_rows) for _, text_rows in rows.groupby("text")]
    if not (parts := [part for part in parts if part is not None]):
        return recordings
    mapping = pd.concat(parts).set_index(KEY_COLUMNS)
    return Recordings(
        None, _merge_measures(measures, mapping), fixations and _move_fixations(fixations, mapping)
    )


def _map_positions(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Return the `target` position and any `joined_word` for one text's `KEY_COLUMNS`.

    Returns None if no two layouts align.
    """
    layouts = _group_readings(rows)
    alignments = max(
        (
            [alignment for layout in layouts if (alignment := _align_layout(layout, reference))]
            for reference in layouts[:MAX_REFERENCE_CANDIDATES]
        ),
        key=lambda found: sum(len(alignment.layout.readers) for alignment in found),
    )
    if len(alignments) < 2:
        return None
    continuations = sorted(set().union(*(alignment.continuations for alignment in alignments)))
    mapping = pd.DataFrame(
        [
            (reader, position, index + 1 - bisect_right(continuations, index), number)
            for number, alignment in enumerate(alignments)
            for reader in alignment.layout.readers
            for position, index in alignment.indices.items()
        ],
        columns=["reader", "position", "target", "layout"],
    )
    words = rows.merge(mapping).drop_duplicates(["layout", "position"]).sort_values("position")
    parts = words.groupby(["target", "layout"])["word"].agg(["sum", "size"])
    parts = parts[parts["size"].groupby("target").transform("max") > 1].sort_values(["size", "sum"])
    # The layout with the fewest parts has no hyphen that a line break added.
    joined_words = parts["sum"].groupby("target").first()
    return mapping.assign(
        text=rows["text"].iloc[0], joined_word=mapping["target"].map(joined_words)
    )


def _group_readings(rows: pd.DataFrame) -> list[_Layout]:
    """Return the layouts of one text, the most frequent first. Readings may lack rows."""
    readings = [
        _Layout(dict(zip(group["position"], group["letters"], strict=True)), [reader])
        for reader, group in rows.groupby("reader")
    ]
    layouts: list[_Layout] = []
    for reading in sorted(readings, key=lambda reading: -len(reading.letters)):
        for layout in layouts:
            if all(layout.letters.get(key, word) == word for key, word in reading.letters.items()):
                layout.letters |= reading.letters
                layout.readers += reading.readers
                break
        else:
            layouts.append(reading)
    return sorted(layouts, key=lambda layout: -len(layout.readers))


def _align_layout(layout: _Layout, reference: _Layout) -> _Alignment | None:
    """Align `layout` with `reference`, or return None if it has other words."""
    positions = sorted(layout.letters)
    words = [layout.letters[position] for position in positions]
    expected = [reference.letters[position] for position in sorted(reference.letters)]
    indices: list[int] = []
    continuations: set[int] = set()
    matcher = SequenceMatcher(None, expected, words, autojunk=False)
    for operation, start, end, first, last in matcher.get_opcodes():
        if operation == "equal":
            indices += range(start, end)
        elif "".join(expected[start:end]) == "".join(words[first:last]):
            # A part of punctuation alone has no letters, and joins the preceding word.
            starts = list(accumulate(map(len, expected[start:end]), initial=0))[:-1]
            offsets = list(accumulate(map(len, words[first:last]), initial=0))[:-1]
            found = [max(0, start + bisect_right(starts, offset) - 1) for offset in offsets]
            indices += found
            continuations |= set(range(max(1, start), end)) - set(found)
        elif operation != "delete" or not _has_gap_before(positions, first):
            return None
    return _Alignment(layout, dict(zip(positions, indices, strict=True)), continuations)


def _has_gap_before(positions: list[float], index: int) -> bool:
    """Return whether rows may be missing before `positions[index]`, or after the last position."""
    return index == len(positions) or positions[index] - (positions[index - 1] if index else 0) > 1


def _look_up_rows(table: Table, mapping: pd.DataFrame) -> pd.DataFrame:
    keys = table.cells[["reader", "text"]].assign(position=table.parse_numbers("position"))
    return keys.join(mapping, on=KEY_COLUMNS)


def _format_positions(targets: pd.Series) -> pd.Series:
    return targets.astype("Int64").astype("str").fillna("")


def _merge_measures(measures: Table, mapping: pd.DataFrame) -> Table:
    found = _look_up_rows(measures, mapping)
    is_joined = found["joined_word"].notna()
    cells = measures.cells.assign(
        position=measures.cells["position"].mask(
            found["target"].notna(), _format_positions(found["target"])
        ),
        word=measures.cells["word"].mask(is_joined, found["joined_word"]),
    )
    parts = found[is_joined]
    # A duplicate row is no further part, and must remain for validation.
    keys = [parts["reader"], parts["text"], parts["target"], parts.groupby(KEY_COLUMNS).cumcount()]
    for column in filter(measures.__contains__, TIME_COLUMNS):
        times = pd.Series(measures.parse_numbers(column), cells.index)[is_joined]
        cells.loc[is_joined, column] = times.groupby(keys).transform("sum").map("{:.12g}".format)
    for column in list_optional_columns(measures):
        cells.loc[is_joined, column] = _reduce_parts(measures, column, is_joined, keys)
    is_later_part = parts["position"] > parts["position"].groupby(keys).transform("min")
    merged = replace(measures, cells=cells).filter_rows(
        ~is_later_part.reindex(cells.index, fill_value=False),
        "parts of words that a layout splits, joined to the part before",
    )
    note = "texts that readers saw in several layouts, each kept as one text"
    return merged.add_note(note, mapping.index.get_level_values("text").nunique())


def _reduce_parts(
    measures: Table, column: str, is_joined: pd.Series, keys: list[pd.Series]
) -> pd.Series:
    """Return the cell of the optional `column` for each row that `is_joined`, grouped by `keys`."""
    values = pd.Series(parse_measure_column(measures, column), measures.cells.index)[is_joined]
    reduction = PART_REDUCTIONS.get(column.removeprefix(MEASURE_PREFIX))
    if reduction is None:
        return measures.cells[column][is_joined].where(
            values.groupby(keys).transform("size") == 1, ""
        )
    if reduction == "first":
        values = values.where(values > 0)
    groups = values.groupby(keys)
    return groups.transform(reduction).where(groups.transform("count") > 0).map("{:.12g}".format)


def _move_fixations(fixations: Table, mapping: pd.DataFrame) -> Table:
    found = _look_up_rows(fixations, mapping)
    is_merged = pd.MultiIndex.from_frame(found[["reader", "text"]]).isin(
        mapping.index.droplevel("position").unique()
    )
    moved = fixations.assign(
        position=fixations.cells["position"].mask(is_merged, _format_positions(found["target"]))
    )
    if "word" in moved:
        moved = moved.assign(word=moved.cells["word"].mask(found["joined_word"].notna(), ""))
    is_lost = is_merged & found["position"].notna() & found["target"].isna()
    return moved.add_note("fixations on no word of their layout, off any", np.sum(is_lost))
