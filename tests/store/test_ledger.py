import pytest

from harness.errors import InputError
from harness.store.filesystem import FileSystem
from harness.store.ledger import Ledger

FIRST = {"runs.csv": b"1", "errors.csv": b"1", "tables/01-a.tex": b"1"}
SECOND = {"runs.csv": b"2", "variance.csv": b"2", "tables/01-a.tex": b"2"}


def write_files(directory, contents, files_class=FileSystem, **options):
    warnings = []
    ledger = Ledger(files_class(directory))
    ledger.write_files(contents, warnings.append, remove_others=True, **options)
    return warnings


def read_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", ["variance.csv", "runs.csv", "tables/01-a.tex"])
def test_user_or_edited_file_is_preserved(tmp_path, name):
    write_files(tmp_path, FIRST)
    (tmp_path / name).write_bytes(b"user")
    with pytest.raises(InputError, match=f"holds a {name}"):
        write_files(tmp_path, SECOND)
    assert read_files(tmp_path) == FIRST | {name: b"user"}

    (warning,) = write_files(tmp_path, SECOND, rename_conflicts=True)
    assert f"harness-{name}" in warning
    assert read_files(tmp_path) == SECOND | {name: b"user", f"harness-{name}": b"2"}

    (tmp_path / name).unlink()
    write_files(tmp_path, SECOND)
    assert read_files(tmp_path) == SECOND


def test_obsolete_file_is_preserved_if_edited(tmp_path):
    write_files(tmp_path, FIRST)
    user_files = {"errors.csv": b"edited", "tables/02-user.tex": b"user"}
    for name, content in user_files.items():
        (tmp_path / name).write_bytes(content)
    assert write_files(tmp_path, SECOND) == []
    assert read_files(tmp_path) == SECOND | user_files


@pytest.mark.parametrize("target", ["errors.csv", "missing.csv"])
def test_symlink_is_preserved(tmp_path, target):
    write_files(tmp_path, FIRST)
    (tmp_path / "runs.csv").unlink()
    (tmp_path / "runs.csv").symlink_to(target)
    with pytest.raises(InputError, match=r"holds a runs\.csv"):
        write_files(tmp_path, SECOND)
    assert (tmp_path / "runs.csv").readlink().name == target


def test_file_with_directory_name_is_preserved(tmp_path):
    (tmp_path / "tables").write_bytes(b"user")
    write_files(tmp_path, {"tables/01-a.tex": b"1"}, rename_conflicts=True)
    assert read_files(tmp_path) == {"tables": b"user", "harness-tables/01-a.tex": b"1"}


@pytest.mark.parametrize("completed_writes", range(5))
def test_files_stay_owned_after_interruption(tmp_path, completed_writes):
    remaining = iter(range(completed_writes))

    class InterruptedFiles(FileSystem):
        def write(self, name, content):
            if next(remaining, None) is None:
                raise KeyboardInterrupt
            super().write(name, content)

    write_files(tmp_path, FIRST)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, SECOND, InterruptedFiles)
    assert write_files(tmp_path, {"runs.csv": b"3"}) == []
    assert read_files(tmp_path) == {"runs.csv": b"3"}


def test_ledger_without_checksums_is_upgraded_with_backup(tmp_path):
    for name, content in (FIRST | {"views.csv": b"user"}).items():
        FileSystem(tmp_path).write(name, content)
    (tmp_path / ".written").write_text("\n".join(FIRST))
    with pytest.raises(InputError, match=r"holds a views\.csv"):
        write_files(tmp_path, {"views.csv": b"2"})
    (warning,) = write_files(tmp_path, SECOND)
    (backup,) = (tmp_path / ".replaced").iterdir()
    assert str(backup) in warning
    assert read_files(backup) == FIRST
    assert sorted(Ledger(FileSystem(tmp_path)).list_owned()) == sorted(SECOND)
    assert not (tmp_path / "errors.csv").exists()


def test_missing_ledger_is_restored_for_identical_files(tmp_path):
    write_files(tmp_path, FIRST)
    (tmp_path / ".written").unlink()
    write_files(tmp_path, FIRST)
    write_files(tmp_path, SECOND)
    assert read_files(tmp_path) == SECOND


@pytest.mark.parametrize("content", [b"my notes", b"[1]", b"\xff", b'{"files": 3}'])
def test_invalid_ledger_is_rejected(tmp_path, content):
    (tmp_path / ".written").write_bytes(content)
    with pytest.raises(InputError, match="not a valid ledger"):
        write_files(tmp_path, FIRST)
