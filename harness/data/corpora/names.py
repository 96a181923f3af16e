"""Reject two spellings of one reader's or text's name."""

import unicodedata
from collections.abc import Iterator, Sequence

from harness.data.corpora.letters import extract_letters
from harness.data.tables.table import Table
from harness.data.text import strip_punctuation
from harness.errors import InputError


def validate_reader_names(tables: Sequence[Table]) -> None:
    """Raise `InputError` if `tables` spell a reader's name in two ways.

    A variant would count as a second reader, who skipped every word that the first read.
    """
    if variant := next(_find_variants(tables, "reader"), None):
        raise _build_variant_error("reader", *variant)


def validate_text_names(words: Table) -> None:
    """Raise `InputError` if `words` spells a text's name in two ways.

    A variant would count as a second text, with only some of the readers. Similar names are
    accepted for texts with different words.
    """
    for table, name, first in _find_variants([words], "text"):
        rows = table.cells[table.cells["text"].isin([name, first])]
        rows = rows.drop_duplicates(["text", "position"])
        spellings = extract_letters(rows["word"]).groupby(rows["position"])
        differs = spellings.nunique()[spellings.size() > 1] > 1
        if 2 * differs.sum() <= len(differs):
            raise _build_variant_error("text", table, name, first)


def _find_variants(tables: Sequence[Table], column: str) -> Iterator[tuple[Table, str, str]]:
    """Yield the table and name of each variant in `column`, with the earlier spelling."""
    spellings: dict[str, str] = {}
    for table in tables:
        for name in filter(None, table.cells[column].unique()):
            normalized = strip_punctuation(unicodedata.normalize("NFC", name)).casefold()
            if (first := spellings.setdefault(normalized.lstrip("0"), name)) != name:
                yield table, name, first


def _build_variant_error(column: str, table: Table, name: str, first: str) -> InputError:
    line = table.cells.index[table.cells[column] == name][0]
    return InputError(
        f"{table.format_location(line)}: the {column} '{name}' looks like '{first}'. Use one "
        f"spelling per {column}, and clearly distinct names for different {column}s."
    )
