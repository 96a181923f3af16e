"""`data add` and `data fetch` change only the files that they wrote."""

import json
from pathlib import Path

import pytest

from harness.data.corpora.registry import read_corpus
from harness.data.downloads.staging import fill_once
from harness.data.files import contains_files
from harness.data.importers.add import add_data
from harness.data.tables.selection import Selection
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_table(path, total=200):
    return write_file(path, f"reader,text,position,word,total\na,1,1,Go,{total}\na,1,2,on,300\n")


def add_corpus(target, source=None, total=200, replace=True, **options):
    source = source or write_table(target.parent.parent / "input.csv", total)
    options |= {"mend": False, "replace": replace, "check": compute_reading_times}
    add_data(target.parent, target.name, [source], Selection(), {}, **options)
    return read_corpus(target.parent, target.name)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "data/lab"


def test_replace_preserves_hidden_files(target):
    add_corpus(target)
    head = write_file(target / ".git/HEAD", "main")
    (target / "empty").mkdir()
    assert add_corpus(target, total=250).measures["total"][0] == 250
    assert head.read_text() == "main" and (target / "empty").is_dir()
    assert not list(target.glob(".replaced-*"))


def test_add_preserves_hidden_input(target):
    source = write_table(target / ".raw/input.csv")
    add_corpus(target, source, replace=False)
    assert source.is_file()


@pytest.mark.parametrize("name", ["measures.csv", "credit.txt", "language.txt", ".added"])
def test_edited_file_is_not_replaced(target, name):
    add_corpus(target, credit="first", language="en")
    write_file(target / name, "de")
    expected = read_files(target)
    with pytest.raises(InputError, match=f"{name} .* did not write"):
        add_corpus(target, credit="second", language="da")
    assert read_files(target) == expected


def test_user_credit_is_retained(target):
    write_file(target / "credit.txt", "mine")
    assert add_corpus(target, language="en-GB").credit == "mine"
    with pytest.raises(InputError, match=r"credit\.txt"):
        add_corpus(target, credit="other")
    corpus = add_corpus(target)
    assert (corpus.credit, corpus.language) == ("mine", "en")
    assert add_corpus(target, language="da").language == "da"


def test_stored_table_as_input_is_rejected(target):
    add_corpus(target)
    with pytest.raises(InputError, match="is an input"):
        add_corpus(target, target / "measures.csv")


def test_symlinks_are_rejected(target, tmp_path):
    add_corpus(target)
    (target.parent / "link").symlink_to(target)
    with pytest.raises(InputError, match="did not write"):
        add_corpus(target.parent / "link")
    (target / "texts.csv").symlink_to((target / "texts.csv").rename(tmp_path / "texts.csv"))
    with pytest.raises(InputError, match="did not write"):
        add_corpus(target)


def test_ledger_without_checksums_gets_backup(target):
    add_corpus(target)
    write_file(target / ".added", json.dumps(["added.json", "measures.csv", "texts.csv"]))
    expected = write_table(target / "measures.csv", 999).read_text()
    assert add_corpus(target, total=250).measures["total"][0] == 250
    assert [path.read_text() for path in target.glob(".replaced-*/measures.csv")] == [expected]


def test_failed_replace_rolls_back(target, monkeypatch):
    add_corpus(target)
    expected, rename = read_files(target), Path.rename

    def rename_or_fail(source, destination):
        if source.parts[-3:] == ("new", "lab", "texts.csv"):
            raise OSError("disk failure")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(InputError, match="Cannot write"):
        add_corpus(target, total=250)
    assert read_files(target) == expected


def test_fetch_preserves_existing_files(target):
    hidden = write_file(target / ".git/HEAD", "main")
    fill_once(target, contains_files, lambda staging: write_file(staging / "a.txt", "published"))
    assert (hidden.read_text(), (target / "a.txt").read_text()) == ("main", "published")
    with pytest.raises(FileExistsError, match=r"a\.txt differs"):
        fill_once(target, lambda _: False, lambda staging: write_file(staging / "a.txt", "other"))
    assert (target / "a.txt").read_text() == "published"
