"""Parser for CELER, restricted to native speakers of English as in Deng et al."""

from pathlib import Path

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.data_viewer import FIXATION_REPORT, WORD_REPORT
from harness.data.corpora.numbering import normalize_word_indices
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import (
    Recordings,
    mask_skipped_first_pass,
    read_renamed_columns,
)
from harness.data.files import find_file
from harness.data.tables.table import Table
from harness.errors import InputError

# The design has 5,460 sentences, but five native readers each lack one.
CELER = CorpusSpec(
    "celer", "CELER (Berzak et al. 2022), under LDC licences", 69, 5455, text_tolerance=5
)
KEYS = {"reader": "list", "text": "sentenceid"}


def read_celer(directory: Path) -> Corpus:
    """Read the word report and, if present, the fixation report in `directory`."""
    words_path = CELER.find_file(directory, "sent_ia.tsv")
    metadata = read_renamed_columns(
        CELER.find_file(directory, "metadata.tsv"), {"reader": "List", "language": "L1"}
    )
    natives = metadata.cells["reader"][metadata.cells["language"].str.lower() == "english"]

    def filter_native_readers(table: Table, noun: str) -> Table:
        table.raise_on_invalid_rows(
            ~table.cells["reader"].isin(metadata.cells["reader"]),
            lambda row: f"the reader '{row['reader']}' is not in {metadata.path}. Use one release.",
        )
        is_native = table.cells["reader"].isin(natives)
        if not is_native.any():
            raise InputError(f"{table.path} has no reader whose L1 is English. Use the full file.")
        return table.filter_rows(is_native, f"{noun} of readers whose L1 is not English, dropped")

    columns = WORD_REPORT | KEYS | {"sentence": KEYS["text"]}
    words = mask_skipped_first_pass(
        filter_native_readers(read_renamed_columns(words_path, columns), "words")
    )
    fixations = None
    if path := find_file(directory, "**/sent_fix.tsv"):
        table = read_renamed_columns(path, FIXATION_REPORT | KEYS, optional=["word", "fixation"])
        fixations = filter_native_readers(table, "fixations")
    return CELER.build_corpus(normalize_word_indices(Recordings(None, words, fixations)))
