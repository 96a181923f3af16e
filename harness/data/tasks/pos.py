"""Part-of-speech tagging, on the English Web Treebank or on other CoNLL-U files."""

from pathlib import Path

import numpy as np

from harness.data.downloads.sources import SOURCES
from harness.data.files import read_credit, require_file
from harness.data.tasks.column_files import read_upos
from harness.data.tasks.task import Split, Task, describe_size_mismatch
from harness.data.text import Text
from harness.errors import InputError

TAGS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
SOURCE = SOURCES["ud_ewt"].download_instructions
FILE_NAMES = ("train.conllu", "dev.conllu", "test.conllu")
SPLITS_HELP = "A task needs all three splits."
OFFICIAL_SIZES = (12_543, 2_077)


def read_pos(directory: Path) -> Task:
    """Read the English Web Treebank in `directory`."""
    train, dev, test = (
        read_conllu(require_file(directory, f"en-ud-{name}", f"en_ewt-ud-{name}", source=SOURCE))
        for name in FILE_NAMES
    )
    credit = "Universal Dependencies English Web Treebank, CC BY-SA 4.0"
    caveat = describe_size_mismatch((train, test), OFFICIAL_SIZES, "sentences")
    return Task(
        "Part-of-speech tagging", "tagging", "accuracy", TAGS, train, dev, test, credit, caveat
    )


def read_conllu_task(directory: Path) -> Task:
    """Read train.conllu, dev.conllu and test.conllu in `directory` as a universal POS task."""
    paths = (require_file(directory, name, source=SPLITS_HELP) for name in FILE_NAMES)
    train, dev, test = map(read_conllu, paths)
    credit = read_credit(directory)
    return Task(directory.name, "tagging", "accuracy", TAGS, train, dev, test, credit)


def read_conllu(path: Path) -> Split:
    """Read the words and universal tags of `path`. Units are documents, if the file marks any."""
    examples = read_upos(path)
    if not examples.rows:
        raise InputError(f"{path} has no sentences. Replace it with the CoNLL-U file.")
    if unknown_tag := next((tag for tag in examples.list_labels() if tag not in TAGS), None):
        cause = f"the tag is '{unknown_tag[:40]}'. Column 4 must contain a universal POS tag."
        raise examples.build_label_error(unknown_tag, cause)
    starts_document = np.diff([int(row.unit) for row in examples.rows], prepend=0) > 0
    units = starts_document.cumsum() if starts_document[1:].any() else np.arange(len(examples.rows))
    labels = np.array([TAGS.index(tag) for tag in examples.list_labels()])
    return Split(Text.from_tokens([row.sentences[0] for row in examples.rows]), labels, units)
