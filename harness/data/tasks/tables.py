"""Custom tasks in tables: one row per sentence, sentence pair or tagged word."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.data.tables.header import normalize_column_name
from harness.data.tables.selection import Selection
from harness.data.tables.table import Table
from harness.data.tables.typed import format_cell
from harness.data.tasks.examples import Example, Examples
from harness.data.text import split_words
from harness.errors import InputError

PAIRS = (
    ("sentence1", "sentence2"),
    ("sentence", "sentence2"),
    ("text1", "text2"),
    ("text", "text2"),
    ("text_a", "text_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
)
SINGLES = (("sentence",), ("text",))
LABELS = ("label", "score")
SENTENCE_COLUMNS = tuple(dict.fromkeys(name for names in PAIRS for name in names))
SUMMARY_ROW_PATTERN = r"(grand )?(total|sum|mean|average):?"
LIST_PATTERN = r"(?s)\[\s*(?:(?:[\"'\[{]|-?[\d.]+[\s,]).*|-?[\d.]+)?\]"
WORD_COLUMNS = ("sentence", "word", "tag")


def find_sentence_columns(
    path: Path, header: Sequence[str], selection: Selection
) -> tuple[str, ...] | None:
    """Return the canonical names of the text and label columns in `header`, or None if absent.

    Raises InputError, which names `path`, if `selection` leaves the text columns ambiguous.
    """
    requested = set(selection.columns)
    present = set(map(normalize_column_name, [*header, *requested]))
    labels = [name for names in (requested, present) for name in LABELS if name in names]
    for layouts in (PAIRS, SINGLES) if labels else ():
        matches = [
            names
            for names in layouts
            if requested & set(SENTENCE_COLUMNS) <= set(names)
            and present.issuperset(map(normalize_column_name, names))
        ]
        if len(matches) > 1:
            choices = " or ".join(" with ".join(map(repr, names)) for names in matches)
            raise InputError(
                f"{path}: the text could be in {choices}. Choose with --column "
                f"{matches[0][0]}=HEADER."
            )
        if matches:
            _reject_unpaired_column(path, matches[0], header, requested)
            return (*matches[0], labels[0])
    return None


def _reject_unpaired_column(
    path: Path, selected: Sequence[str], header: Sequence[str], requested: set[str]
) -> None:
    """A pair task read as single sentences would train without error and give invalid results."""
    second_columns = {"sentenceb", "textpair", *(normalize_column_name(name) for _, name in PAIRS)}
    second_columns -= set(map(normalize_column_name, selected))
    others = [name for name in header if normalize_column_name(name) in second_columns]
    is_inferred_single = len(selected) == 1 and selected[0] not in requested
    if is_inferred_single and others and normalize_column_name(others[0]) != "sentence":
        raise InputError(
            f"{path}: '{others[0]}' may be the second sentence of a pair. Choose with --column "
            f"sentence={selected[0]}, and for pairs also --column sentence2={others[0]}."
        )


def read_sentence_table(path: Path, selection: Selection, columns: Sequence[str]) -> Examples:
    """Read one example per row of `path`. `columns` are the text columns, then the label's."""
    table = selection.read(path, columns, ["unit"])
    *texts, label = columns
    labels = table.parse_names(label)
    header = selection.columns.get(label, [label])[0]
    table.raise_on_invalid_rows(
        # A column number may equal a label.
        (labels.str.casefold() == header.casefold()) & (not header.isdecimal()),
        lambda row: "this row repeats the header. Remove it.",
    )
    table.raise_on_invalid_rows(
        labels.str.fullmatch(LIST_PATTERN) & is_list_column(labels),
        lambda row: (
            f"'{header}' is a list, and an example needs one label. For a tag on each word, name "
            "the lists with --column word=HEADER and --column tag=HEADER."
        ),
    )
    if not selection.has_header and len(table.cells[texts[0]].iloc[0].split()) <= 2:
        _reject_header_row(table, label)
    last_rows = table.filter_rows(np.arange(len(labels)) >= len(labels) - 2)
    last_rows.raise_on_invalid_rows(
        last_rows.cells[texts[0]].str.fullmatch(SUMMARY_ROW_PATTERN, case=False)
        & last_rows.cells[label].str.fullmatch(r"-?[\d.,]+")
        & ~labels.duplicated(keep=False).loc[last_rows.cells.index],
        lambda row: f"'{row[texts[0]]}' looks like a summary row. Remove it.",
    )
    for name in texts:
        if table.parse_names(name).str.fullmatch(r"[\d.,]+").mean() > 0.9:
            raise InputError(
                f"{path}: '{name}' contains numbers, not sentences. Name the column of the text "
                f"with --column {name}=HEADER."
            )
    sentences = table.cells[texts].to_numpy().tolist()
    words = zip(*(_split_sentences(table, name) for name in texts), strict=True)
    rows = [
        Example(list(parts), [raw_label], [line], unit)
        for parts, raw_label, line, unit in zip(
            words, labels, table.cells.index.tolist(), _read_units(table), strict=True
        )
    ]
    # An opening quote that is part of a word can merge all rows up to the next quote.
    multiline_count = sum(any("\n" in text for text in parts) for parts in sentences)
    notes = {**table.notes, "examples with a line break, read as a space": multiline_count}
    return Examples(path, rows, _describe_layout(table, selection), notes, header)


def _reject_header_row(table: Table, label: str) -> None:
    """Raise InputError if column `label` starts with a unique word, as it does with a header."""
    first, labels = table.cells.iloc[0], table.cells[label]
    is_word = pd.isna(pd.to_numeric(first[label].replace(",", "."), errors="coerce"))
    if is_word and (labels == first[label]).sum() == 1:
        options = " ".join(f"--column '{name}={first[name]}'" for name in table.cells)
        raise InputError(
            f"{table.format_location(first.name)} looks like a header, and column numbers are "
            f"for a file without one. Pass {options}."
        )


def _split_sentences(table: Table, column: str) -> list[list[str]]:
    """Return the words of each cell of `column`, which has either text or lists of strings."""
    if is_list_column(table.cells[column]):
        return [split_words(" ".join(items)) for items in _parse_lists(table, column)]
    return list(map(split_words, table.cells[column].tolist()))


def is_list_column(cells: pd.Series) -> bool:
    """Return whether most of the nonempty `cells` are lists."""
    return cells[cells != ""].str.fullmatch(LIST_PATTERN).mean() > 0.9


def _parse_lists(table: Table, column: str) -> list[list[str]]:
    lists = []
    for line, cell in zip(table.cells.index, table.parse_names(column).tolist(), strict=True):
        items = _parse_literal(cell)
        if not isinstance(items, list) or not {*map(type, items)} <= {str, int, float, bool}:
            raise InputError(
                f"{table.format_location(line)}: '{column}' is {cell[:60]}, not a JSON list of "
                "strings or numbers. Correct it, or save the table as JSON Lines or Parquet."
            )
        lists.append([format_cell(item).strip() for item in items])
    return lists


def _parse_literal(cell: str) -> Any:
    """Return the value of `cell`, in JSON or as pandas writes a list, or None if it is neither."""
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(cell)
        # Python would concatenate the items of NumPy's ['a' 'b'].
        if repr(value).replace(" ", "") == cell.replace(" ", ""):
            return value
    return None


def read_list_table(path: Path, selection: Selection) -> Examples:
    """Read tagged sentences from `path`, whose rows have a list of words and a list of tags."""
    table = selection.read(path, ["word", "tag"], ["unit"])
    layout, tag_column = _describe_layout(table, selection), selection.columns["tag"][0]
    examples, empty_word_count = Examples(path, [], layout, dict(table.notes), tag_column), 0
    columns = _parse_lists(table, "word"), _parse_lists(table, "tag"), _read_units(table)
    for line, words, tags, unit in zip(table.cells.index.tolist(), *columns, strict=True):
        if len(words) != len(tags) or not all(tags):
            cause = f"{len(words)} words have {sum(map(bool, tags))} tags. Give each word one tag."
            raise examples.build_error(line, cause)
        empty_word_count += words.count("")
        if tags := [tag for word, tag in zip(words, tags, strict=True) if word]:
            words = list(filter(None, words))
            examples.rows.append(Example([words], tags, [line] * len(tags), unit))
    examples.notes["blank words dropped"] = empty_word_count
    examples.notes["examples with no words, dropped"] = len(table.cells) - len(examples.rows)
    return examples


def read_word_table(path: Path, selection: Selection) -> Examples:
    """Read tagged sentences from `path`, a table with one row per word, filtered by `selection`."""
    table = selection.read(path, WORD_COLUMNS, ["position", "unit"])
    words, tags = table.parse_names("word").tolist(), table.parse_names("tag").tolist()
    lines, units = table.cells.index.tolist(), _read_units(table)
    # Often only a sentence's first word has its number.
    ids = table.cells["sentence"].replace("", None).ffill()
    table.raise_on_invalid_rows(ids.isna(), lambda row: "'sentence' is empty. Fill it in.")
    if not selection.has_header and (ids == ids.iloc[0]).sum() == 1 and not ids.iloc[0].isdecimal():
        _reject_header_row(table, "tag")
    sentence = pd.MultiIndex.from_arrays([units, ids]).factorize()[0]
    if "position" in table:
        position = table.parse_numbers("position")
        table.raise_on_invalid_rows(
            np.isnan(position) | pd.MultiIndex.from_arrays([sentence, position]).duplicated(),
            lambda row: f"position '{row['position']}' is missing or repeated in its sentence.",
        )
        # Where positions start again in each sentence, one that starts late has lost a word.
        first_positions = pd.Series(position).groupby(sentence).transform("min").to_numpy()
        starts_late = first_positions != position.min()
        table.raise_on_invalid_rows(
            starts_late & (2 * len(set(sentence[starts_late])) < sentence.max()),
            lambda row: f"sentence '{row['sentence']}' lacks its first word. Check its rows' ids.",
        )
    else:
        position = np.arange(len(words))
        table.raise_on_invalid_rows(
            np.diff(sentence, prepend=0) < 0,
            lambda row: (
                f"sentence '{row['sentence']}' began earlier, with others between. Keep its words "
                "together, or give their order with --column position=HEADER."
            ),
        )
    order = np.lexsort((position, sentence))
    rows = [
        Example(
            [[words[index] for index in indices]],
            [tags[index] for index in indices],
            [lines[index] for index in indices],
            units[indices[0]],
        )
        for indices in np.split(order, np.flatnonzero(np.diff(sentence[order])) + 1)
    ]
    tag_column = selection.columns.get("tag", ["tag"])[0]
    return Examples(path, rows, _describe_layout(table, selection), dict(table.notes), tag_column)


def _read_units(table: Table) -> list[str]:
    return table.parse_names("unit").tolist() if "unit" in table else [""] * len(table.cells)


def _describe_layout(table: Table, selection: Selection) -> str:
    source_columns = (selection.columns.get(name, [name]) for name in table.cells)
    return "columns " + ", ".join(" or ".join(names) for names in source_columns)
