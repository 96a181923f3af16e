"""Klerke & Plank's binary chunking task: CoNLL-2000, with punctuation attached to words."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.analysis.metrics import BEGIN, INSIDE
from harness.data.downloads.sources import SOURCES
from harness.data.files import read_lines, require_file
from harness.data.tasks.task import Split, Task, describe_size_mismatch
from harness.data.text import Text
from harness.errors import InputError

PUNCTUATION_TAGS = {",", ".", ":", "``", "''", "(", ")"}
SOURCE = SOURCES["conll2000"].download_instructions
OFFICIAL_SIZES = (8_204, 1_881)


@dataclass
class _Word:
    form: str
    bare_form: str
    chunk: str


def read_chunk(directory: Path) -> Task:
    """Read the task in `directory`. The last tenth of train.txt is the dev split."""
    labeled, test = (
        read_conll2000(require_file(directory, f"{name}.txt", source=SOURCE))
        for name in ("train", "test")
    )
    if len(labeled) < 10:
        raise InputError(
            f"{directory}: train.txt has {len(labeled)} usable sentences, and needs at least 10."
        )
    train, dev = np.split(np.arange(len(labeled)), [len(labeled) - len(labeled) // 10])
    credit = "CoNLL-2000 (Tjong Kim Sang & Buchholz 2000), no licence stated"
    return Task(
        "Binary chunking",
        "tagging",
        "span_f1",
        ("B", "I"),
        labeled.select(train),
        labeled.select(dev),
        test,
        credit,
        describe_size_mismatch((labeled, test), OFFICIAL_SIZES, "sentences"),
    )


def read_conll2000(path: Path) -> Split:
    """Read the sentences of `path` whose words are all in chunks, with chunk types as `details`."""
    sentences = [
        words for words in _parse_sentences(path) if all(word.chunk != "O" for word in words)
    ]
    if not sentences:
        raise InputError(f"{path} has no usable sentences. Replace it with the CoNLL-2000 file.")
    chunks = [word.chunk for words in sentences for word in words]
    return Split(
        Text.from_tokens(
            [[word.form for word in words] for words in sentences],
            [[word.bare_form for word in words] for words in sentences],
        ),
        np.array([BEGIN if chunk.startswith("B") else INSIDE for chunk in chunks]),
        np.arange(len(sentences)),
        np.array([chunk[2:] for chunk in chunks]),
    )


def _parse_sentences(path: Path) -> Iterator[list[_Word]]:
    words: list[_Word] = []
    previous_chunk = "O"
    for line_number, line in enumerate([*read_lines(path), ""], start=1):
        fields = line.split()
        if len(fields) == 3 and fields[2].startswith("I-") and fields[2][2:] != previous_chunk[2:]:
            raise InputError(
                f"{path}, line {line_number}: a chunk starts with {fields[2]}. Start it with B-."
            )
        previous_chunk = fields[-1] if fields else "O"
        match fields:
            case []:
                if words:
                    yield words
                words = []
            case [form, tag, "O"] if tag in PUNCTUATION_TAGS:
                if words:
                    words[-1].form += form
            case [form, "CC", "O"]:
                words.append(_Word(form, form, "B-CC"))
            case [form, _, chunk] if chunk == "O" or chunk.startswith(("B-", "I-")):
                words.append(_Word(form, form, chunk))
            case _:
                raise InputError(
                    f"{path}, line {line_number}: found '{line[:60]}'. Expected a word, "
                    "its POS tag and its chunk tag, such as 'pound NN I-NP'."
                )
