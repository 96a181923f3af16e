"""Write an imported corpus, and summarize what was read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from harness.data.corpora.custom import read_custom_corpus, write_custom_corpus
from harness.data.importers.corpus import ImportedCorpus
from harness.data.importers.reader_names import SOURCE_NAME
from harness.data.tables.selection import Selection
from harness.errors import InputError

MAX_LISTED_READERS, MAX_LISTED_COLUMNS = 5, 30


class Cleaned(Protocol):
    @property
    def measures(self) -> Sequence[str]:
        """The values of the `measure` axis that the corpus has."""

    @property
    def notes(self) -> Mapping[str, int]:
        """The counts of all that is dropped or changed between the files and a sweep."""


def write_corpus(
    directory: Path, imported: ImportedCorpus, selection: Selection, cleaned: Cleaned
) -> list[str]:
    """Write `imported` to `directory`, and return a summary with the notes of `cleaned`.

    Raises InputError if the written files do not give the same corpus.
    """
    corpus = imported.corpus
    provenance = {
        "columns": imported.columns,
        "unused_columns": imported.unused_columns,
        "where": [condition.option for condition in selection.conditions],
    }
    write_custom_corpus(corpus, directory, provenance)
    if read_custom_corpus(directory).content_checksum != corpus.content_checksum:
        raise InputError(
            "The corpus was not added: its checksum changes when written and read back."
        )
    sizes = [f"{noun} {count:,}" for noun, count in corpus.sizes.items() if count]
    mapping = [f"{name}={' or '.join(sources)}" for name, sources in imported.columns.items()]
    lines = [f"A gaze corpus: {', '.join(sizes)}.", f"Columns: {', '.join(mapping)}."]
    if SOURCE_NAME in imported.columns["reader"]:
        lines.append(f"Readers: {_format_names(corpus.reader_names, MAX_LISTED_READERS)}.")
    if unused := imported.unused_columns:
        lines += format_unused_columns(unused)
    tables = [table for table in (corpus.measures, corpus.extra_measures) if table is not None]
    if names := [name for table in tables for name in table.columns[2:]]:
        lines.append(f"Measures read: {', '.join(dict.fromkeys(names))}.")
    lines.append(f"A study can name: {', '.join(cleaned.measures)}.")
    if corpus.reader_groups:
        lines.append(format_reader_groups(corpus.group_sizes))
    return [*lines, *(f"  {count:,} {note}" for note, count in cleaned.notes.items())]


def format_unused_columns(names: Sequence[str]) -> list[str]:
    """Return the lines that list the unused numeric columns `names`."""
    return [
        f"Numeric columns not used: {_format_names(names, MAX_LISTED_COLUMNS)}.",
        "To make one a measure, add the corpus with --measure NAME=COLUMN.",
    ]


def format_reader_groups(sizes: Mapping[str, int]) -> str:
    """Return the line that lists the groups in `sizes`, with their reader counts."""
    groups = [f"{group} ({count:,})" for group, count in sizes.items()]
    return f"Reader groups: {_format_names(groups, MAX_LISTED_COLUMNS)}."


def _format_names(names: Sequence[str], limit: int) -> str:
    more = f", and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
