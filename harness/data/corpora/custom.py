"""Read and write custom corpora: measures.csv, or fixations.csv with texts.csv, or all three."""

import csv
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.data.corpora.assemble import assemble_corpus
from harness.data.corpora.corpus import OFF_WORD, TIME_COLUMNS, Corpus
from harness.data.corpora.extra_measures import (
    MEASURE_PREFIX,
    PLAIN_COLUMNS,
    drop_unusable_measures,
    list_measure_columns,
    parse_column_measure,
)
from harness.data.corpora.names import validate_text_names
from harness.data.corpora.reader_groups import GROUP_COLUMNS, assign_reader_groups
from harness.data.corpora.recordings import Recordings, normalize_keys
from harness.data.files import find_file, read_credit
from harness.data.languages import read_language
from harness.data.tables.header import normalize_column_name
from harness.data.tables.table import Table, has_columns, read_table
from harness.errors import InputError

WORD_COLUMNS = ("text", "position", "word")
NOTES_FILE, NOTES_FORMAT = "added.json", 1
EXTENSIONS = ("csv", "tsv", "xlsx", "parquet")


def is_custom_corpus(directory: Path) -> bool:
    """Return whether `directory` contains a measures or fixations table."""
    return _detect_extension(directory) is not None


def read_custom_corpus(directory: Path) -> Corpus:
    """Read the corpus in `directory`, raising `InputError` for a missing or invalid table."""
    extension = _detect_extension(directory)

    def read_if_present(name: str, required: tuple[str, ...], *optional: str) -> Table | None:
        path = find_file(directory, f"{name}.{extension}")
        return normalize_keys(read_table(path, required, optional)) if path else None

    measures_path = find_file(directory, f"measures.{extension}")
    measures = _read_measures(measures_path) if measures_path else None
    fixations = read_if_present("fixations", ("reader", "text", "position", "duration"), "word")
    texts = read_if_present("texts", WORD_COLUMNS, "sentence", "surprisal")
    texts = texts and drop_unusable_measures(texts)
    if texts is None and measures is None:
        raise InputError(
            f"Missing data: put texts.csv, with columns text, position and word, in {directory}."
        )
    if measures and texts and "sentence" in measures and "sentence" not in texts:
        raise InputError(f"{measures.path} has a 'sentence' column. Add it to texts.csv too.")
    corpus = assemble_corpus(Recordings(texts, measures, fixations), read_credit(directory))
    if not (directory / NOTES_FILE).exists() and (words := texts or measures):
        validate_text_names(words)
    readers_path = find_file(directory, f"readers.{extension}")
    if readers_path and has_columns(readers_path, GROUP_COLUMNS):
        readers = normalize_keys(read_table(readers_path, GROUP_COLUMNS))
        corpus = assign_reader_groups(corpus, [readers])
    notes, checks_first_pass, unused = _read_import_record(directory / NOTES_FILE)
    for table in filter(None, (texts, measures)):
        read = {normalize_column_name(name.removeprefix(MEASURE_PREFIX)) for name in table.cells}
        unused += [
            name
            for name in table.numeric_columns
            if normalize_column_name(name.removeprefix(MEASURE_PREFIX)) not in read
        ]
    return replace(
        corpus,
        # Overwrite, not sum: anomalies that `add` left in the tables have just been recounted.
        notes=notes | corpus.notes,
        language=read_language(directory),
        checks_first_pass=checks_first_pass and corpus.has_first_pass_and_fixations,
        unused_columns=list(dict.fromkeys(unused)),
    )


def _read_measures(path: Path) -> Table:
    """Read measures.csv, with a prefixed column for each measure other than the times."""
    required = ("reader", *WORD_COLUMNS)
    optional = ("sentence", "surprisal", *TIME_COLUMNS, *PLAIN_COLUMNS)
    table = read_table(path, required, optional)
    if prefixed := list_measure_columns(table.header):
        for column in prefixed:
            _validate_measure_header(path, column)
        table = read_table(path, required, [*optional, *prefixed])
    renames = {n: MEASURE_PREFIX + n for n in PLAIN_COLUMNS if MEASURE_PREFIX + n not in prefixed}
    table = replace(table, cells=table.cells.rename(columns=renames))
    return drop_unusable_measures(normalize_keys(table), prefixed)


def _validate_measure_header(path: Path, column: str) -> None:
    name = column.removeprefix(MEASURE_PREFIX)
    try:
        if parse_column_measure(name) != name:
            raise ValueError("Write it in lower case, without spaces.")
    except ValueError as error:
        raise InputError(f"{path}: '{name}' in '{column}' cannot name a measure. {error}") from None


def write_custom_corpus(
    corpus: Corpus, directory: Path, provenance: Mapping[str, Any] | None = None
) -> None:
    """Write the CSV tables of `corpus` to the existing `directory`.

    `NOTES_FILE` gets its notes, and the JSON values in `provenance`.
    """
    words = corpus.words
    texts, readers = np.array(corpus.text_names, object), np.array(corpus.reader_names, object)
    word_rows = pd.DataFrame(
        {
            "text": texts[words["text"]],
            "position": words.groupby("text").cumcount() + 1,
            "word": words["word"],
        }
    )
    text_rows = word_rows.assign(sentence=words["sentence"] + 1).join(words.filter(["surprisal"]))
    tables = {"texts": text_rows}
    if corpus.reader_groups:
        tables["readers"] = pd.DataFrame(corpus.reader_groups.items(), columns=GROUP_COLUMNS)
    measures = corpus.measures
    if corpus.extra_measures is not None:
        extra = corpus.extra_measures.set_index(["reader", "word"]).add_prefix(MEASURE_PREFIX)
        measures = (
            extra.reset_index() if measures is None else measures.join(extra, on=["reader", "word"])
        )
    if measures is not None:
        measured_words = word_rows.iloc[measures["word"]].reset_index(drop=True)
        durations = measures.drop(columns=["reader", "word"])
        tables["measures"] = pd.DataFrame({"reader": readers[measures["reader"]]}).join(
            [measured_words, durations]
        )
    if (fixations := corpus.fixations) is not None:
        position = pd.array(word_rows["position"].to_numpy()[fixations["word"]], "Int64")
        tables["fixations"] = pd.DataFrame(
            {
                "reader": readers[fixations["reader"]],
                "text": texts[fixations["text"]],
                "position": pd.Series(position).mask(fixations["word"] == OFF_WORD),
                "duration": fixations["duration"],
            }
        )
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    record = {
        "format": NOTES_FORMAT,
        "notes": corpus.notes,
        "checks_first_pass": corpus.checks_first_pass,
        **(provenance or {}),
    }
    (directory / NOTES_FILE).write_text(json.dumps(record, indent=2))


def _detect_extension(directory: Path) -> str | None:
    """Return the extension shared by the corpus's tables. Files with another are ignored."""
    for extension in EXTENSIONS:
        if any(find_file(directory, f"{name}.{extension}") for name in ("measures", "fixations")):
            return extension
    return None


def _read_import_record(path: Path) -> tuple[dict[str, int], bool, list[str]]:
    """Return what `harness data add` stored: notes, `checks_first_pass` and the unused columns."""
    if not path.exists():
        return {}, False, []
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > NOTES_FORMAT:
            raise InputError(f"{path} is from a newer version. Upgrade gaze-harness.")
        notes = {str(note): int(count) for note, count in stored["notes"].items()}
        unused = list(map(str, stored.get("unused_columns", [])))
        return notes, stored.get("checks_first_pass") is True, unused
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is corrupt. Add the corpus again, or delete that file.") from None
