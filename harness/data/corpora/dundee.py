"""Parser for English Dundee: a fixation file per reader and text, and a word file per text."""

import re
from pathlib import Path

import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import Recordings
from harness.data.downloads.sources import SOURCES
from harness.data.files import read_lines
from harness.data.tables.table import Table
from harness.errors import InputError

DUNDEE = CorpusSpec("dundee", "Dundee Corpus (Kennedy et al. 2003), licensed", 10, 20, 51_502, 200)
FIXATION_FILE = re.compile(r"(s[a-z])(\d\d)ma1p\.dat(?:\.gz)?", re.IGNORECASE)
WORD_FILE = re.compile(r"tx(\d\d)wrdp\.dat(?:\.gz)?", re.IGNORECASE)
FIXATION_FIELDS, WORD_FIELDS = 12, 14
MISSING = "-99"


def read_dundee(directory: Path) -> Corpus:
    """Read the word and fixation files under `directory`, or raise `InputError` if absent."""
    texts, fixations = [], []
    for path in sorted(directory.glob("**/*")):
        if match := WORD_FILE.fullmatch(path.name):
            words = _read_fields(path, WORD_FIELDS, word=0, position=12)
            texts.append(words.assign(text=match[1]))
        elif match := FIXATION_FILE.fullmatch(path.name):
            fixations.append(_read_fixations(path).assign(reader=match[1].lower(), text=match[2]))
    if not (texts and fixations):
        raise InputError(f"Missing data: {SOURCES['dundee'].format_instructions(directory)}")
    return DUNDEE.build_corpus(
        Recordings(Table.concatenate(texts), None, Table.concatenate(fixations))
    )


def _read_fixations(path: Path) -> Table:
    table = _read_fields(path, FIXATION_FIELDS, word=0, screen=1, position=6, duration=7)
    # A blink is no fixation. Kept as off any word, it would end a first pass.
    table = table.filter_rows(table.cells["word"] != "*Blink", "blinks, dropped")
    cells = table.cells
    is_off_word = (cells["word"] == "*Off-screen") | cells["position"].isin(["0", MISSING])
    return table.assign(
        position=cells["position"].mask(is_off_word, ""),
        duration=cells["duration"].mask(cells["duration"] == MISSING, ""),
        screen=cells["screen"].mask(is_off_word, ""),
        fixation=cells.index.astype(str),
    )


def _read_fields(path: Path, field_count: int, **field_indices: int) -> Table:
    """Parse the fields at `field_indices`, splitting from the right.

    The first field is the word, which may be missing or contain a space.
    """
    rows = {}
    for line_number, line in enumerate(read_lines(path, "cp437"), start=1):
        # DOS ended its files with Ctrl-Z.
        fields = line.strip(" \t\x1a").rsplit(None, field_count - 1)
        if fields and fields[-1] != "TXFR":
            if len(fields) < field_count - 1:
                raise InputError(
                    f"{path}, line {line_number}: expected {field_count} fields, got "
                    f"{len(fields)}. Restore the original file."
                )
            padded = [""] * (field_count - len(fields)) + fields
            rows[line_number] = [padded[index] for index in field_indices.values()]
    return Table(path, pd.DataFrame(rows.values(), list(rows), list(field_indices), dtype="str"))
