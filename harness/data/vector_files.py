"""Word vectors from a GloVe or word2vec text file, or a word2vec binary file."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from harness.data.tables.text_stream import get_format_suffix, open_streams, read_blocks
from harness.data.vectors import WordVectors
from harness.errors import InputError

BLOCK_BYTES, MAX_WORD_BYTES = 2**23, 2**12
_HEADER = re.compile(rb"(\d{1,12}) ([1-9]\d{0,5})[ \r]*\n")
_NUMBER = re.compile(rb"[-+.,\deE]+")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def read_vectors(path: Path, words: Iterable[str] | None) -> WordVectors:
    """Return the vectors in `path` for `words` or their lower-case forms, sorted by word.

    If `words` is None, every vector is returned. Raises InputError if the file is truncated or
    malformed, or has none of the words.
    """
    vocabulary = None
    if words is not None:
        vocabulary = {form for word in words for form in (word, word.lower())}
    with open_streams(path) as (_, data):
        start = data.read(2**16)
        # Both word2vec formats have this header, and either may have any suffix.
        header = _HEADER.match(start)
        if header and _is_binary(start[header.end() :], int(header[2])):
            data.seek(header.end())
            vectors = _read_binary(path, data, int(header[1]), int(header[2]), vocabulary)
        elif not header and get_format_suffix(path) == ".bin" and _CONTROL_BYTE.search(start):
            raise InputError(
                f"{path} is not in word2vec's binary format. For a fastText model, use the .vec "
                "file of its vectors."
            )
        else:
            vectors = _read_text(path, vocabulary)
    if not vectors:
        raise InputError(f"{path} has no vector for any word of the task. Use another file.")
    keys = sorted(vectors)
    return WordVectors(
        {key: row for row, key in enumerate(keys)}, np.stack([vectors[key] for key in keys])
    )


def _is_binary(body: bytes, width: int) -> bool:
    """Return whether `body` starts with a word and `width` floats that are not text."""
    numbers = body.partition(b"\n")[0].split()[1:]
    is_text = len(numbers) == width and all(map(_NUMBER.fullmatch, numbers))
    return not is_text and bool(_CONTROL_BYTE.search(body))


def _read_binary(
    path: Path, data: IO[bytes], count: int, width: int, vocabulary: set[str] | None
) -> dict[str, np.ndarray]:
    """Read `count` records: a word, a space, `width` float32 values, and an optional newline."""
    vectors: dict[str, np.ndarray] = {}
    buffer, offset, vector_bytes = b"", 0, 4 * width
    for index in range(count):
        if len(buffer) - offset < MAX_WORD_BYTES + vector_bytes:
            buffer, offset = buffer[offset:] + data.read(BLOCK_BYTES), 0
        space = buffer.find(b" ", offset, offset + MAX_WORD_BYTES)
        if space < 0 or space + 1 + vector_bytes > len(buffer):
            raise InputError(
                f"{path} has {index:,} of the {count:,} vectors it states. Copy it again."
            )
        # word2vec cuts a long word in the middle of a character, and no token matches that.
        word = buffer[offset:space].lstrip(b"\n").decode(errors="surrogateescape")
        if (vocabulary is None or word in vocabulary) and word not in vectors:
            vectors[word] = np.frombuffer(buffer, "<f4", width, space + 1).astype(np.float32)
            if not np.isfinite(vectors[word]).all():
                raise InputError(f"{path}: the vector of '{word}' is not finite. Copy it again.")
        offset = space + 1 + vector_bytes
    if (buffer[offset:] + data.read(16)).strip():
        raise InputError(
            f"{path} has data after the {count:,} vectors of {width} float32 values that it "
            "states. Copy it again."
        )
    return vectors


def _read_text(path: Path, vocabulary: set[str] | None) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    width, stated_count, count = 0, 0, 0
    for line_number, line in enumerate(chain.from_iterable(read_blocks(path)), start=1):
        word, _, numbers = line.replace("\t", " ").partition(" ")
        is_header = line_number == 1 and word.isdigit() and numbers.strip().isdigit()
        if is_header:
            stated_count = int(word)
        if is_header or not line.strip():
            continue
        count += 1
        width = width or len(numbers.split())
        if word in vectors or (vocabulary is not None and word not in vocabulary):
            continue
        fields = numbers.split()
        if len(fields) > width and not _is_number(fields[-width - 1]):
            continue  # an entry of several words, as in GloVe 840B, which no token can use
        try:
            vectors[word] = np.array(fields, dtype=np.float32)
            is_vector = len(fields) == width > 0 and np.isfinite(vectors[word]).all()
        except ValueError:
            is_vector = False
        if not is_vector:
            raise InputError(
                f"{path}, line {line_number}: expected a word and {width or 'its'} numbers, "
                "with spaces between them and a point as the decimal mark."
            )
    if count < stated_count:
        raise InputError(
            f"{path} has fewer than the {stated_count} vectors it states. Copy it again."
        )
    return vectors


def _is_number(field: str) -> bool:
    return field.lstrip("-")[:1].isdigit()
