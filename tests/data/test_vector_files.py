"""Tests of the word2vec binary format."""

import gzip

import numpy as np
import pytest

from harness.data import vector_files
from harness.data.vector_files import read_vectors
from harness.errors import InputError

WORDS = ["</s>", "książka", *(f"w{n}" for n in range(1000))]
VALUES = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype("<f4")


def format_binary(terminator=b"\n", dtype="<f4"):
    words = [WORDS[0].encode() + b"\xc4", *(word.encode() for word in WORDS[1:])]
    records = (
        word + b" " + row.astype(dtype).tobytes() + terminator
        for word, row in zip(words, VALUES, strict=True)
    )
    return f"{len(WORDS)} 5\n".encode() + b"".join(records)


@pytest.mark.parametrize("terminator", [b"\n", b""], ids=["word2vec", "gensim"])
@pytest.mark.parametrize("name", ["v.bin", "v.bin.gz", "v.w2v"])
def test_binary_vectors_equal_text_vectors(tmp_path, monkeypatch, terminator, name):
    monkeypatch.setattr(vector_files, "BLOCK_BYTES", 5000)
    content = format_binary(terminator)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, VALUES, strict=True))
    (tmp_path / "text.bin").write_text("\n".join([f"{len(WORDS)} 5", *lines]))
    vectors = read_vectors(tmp_path / name, WORDS[1:])
    assert vectors.values[vectors.rows["książka"]].tolist() == VALUES[1].tolist()
    assert vectors.checksum == read_vectors(tmp_path / "text.bin", WORDS[1:]).checksum


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_binary()[:-5], "1,001 of the 1,002 vectors"),
        (format_binary(dtype="<f8"), "data after the 1,002 vectors"),
        ((793712314).to_bytes(4, "little") + bytes(50), "fastText model"),
    ],
    ids=["truncated", "float64", "fastText"],
)
def test_invalid_binary_file_is_rejected(tmp_path, content, message):
    (tmp_path / "v.bin").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "v.bin", ["w1"])
