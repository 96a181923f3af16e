"""Install the files of `harness data add` without changing a file that it did not write."""

import filecmp
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.data.digests import compute_files_checksum
from harness.data.files import CREDIT_FILE, LANGUAGE_FILE, contains_files
from harness.errors import InputError

LEDGER_FILE = ".added"
"""Maps each written file to its checksum. Version 0.2.0 wrote a list of names."""
METADATA_FILES = (CREDIT_FILE, LANGUAGE_FILE)
"""Users may write these by hand. They are retained unless an option gives a new value."""


def check_target(target: Path, inputs: Sequence[Path], *, replace: bool) -> None:
    """Raise `InputError` unless a data set can be added in the directory `target`.

    Args:
        target: The data set's directory, which need not exist.
        inputs: The files that the data set is read from.
        replace: Whether files of an earlier `data add` may be replaced.
    """
    if target.is_symlink() or target.is_file():
        raise InputError(
            f"{target} is a file or a link that `harness data add` did not write. Use another name."
        )
    ledger = _read_ledger(target)
    for path in sorted(target.glob("[!.]*")):
        if path.name in METADATA_FILES:
            continue
        if path.name in ledger:
            _check_unmodified(path, ledger)
            if any(map(path.samefile, inputs)):
                raise InputError(f"{path} is an input, and would be replaced. Use another name.")
        elif path.is_file() or contains_files(path):
            raise InputError(
                f"{target} holds {path.name}, which `harness data add` did not write. Use another "
                "name."
            )
    if ledger and not replace:
        raise InputError(f"{target} exists. Pass --replace, or use another name.")


def install_files(staging: Path, target: Path) -> Path | None:
    """Move the files in `staging` to `target`, replacing those of an earlier `data add`.

    Args:
        staging: The new files, in a temporary directory that the caller deletes.
        target: A directory that has passed `check_target`. A failure restores its content.

    Returns:
        The backup directory of the replaced files, if their ledger has no checksums.

    Raises:
        InputError: A file that the user wrote or edited would be replaced.
    """
    ledger = _read_ledger(target)
    for name in METADATA_FILES:
        new, old = staging / name, target / name
        if new.exists() and old.is_file() and filecmp.cmp(new, old, shallow=False):
            new.unlink()
    checksums = {path.name: compute_files_checksum([path]) for path in sorted(staging.iterdir())}
    retained = {name: ledger[name] for name in METADATA_FILES if name in ledger}
    (staging / LEDGER_FILE).write_text(json.dumps(retained | checksums))
    if not target.exists():
        staging.rename(target)
        return None

    obsolete_names = ledger.keys() - retained.keys() | checksums.keys()
    obsolete = [path for path in sorted(target.iterdir()) if path.name in obsolete_names]
    for path in obsolete:
        _check_unmodified(path, ledger)
    needs_backup = any(ledger[path.name] is None for path in obsolete)
    if (target / LEDGER_FILE).exists():
        obsolete.append(target / LEDGER_FILE)
    backup = Path(
        tempfile.mkdtemp(prefix=".replaced-", dir=target if needs_backup else staging.parent)
    )
    _rename_all(
        [(path, backup / path.name) for path in obsolete]
        + [(staging / name, target / name) for name in (LEDGER_FILE, *checksums)]
    )
    return backup if needs_backup else None


def _read_ledger(target: Path) -> dict[str, str | None]:
    path = target / LEDGER_FILE
    if not path.exists(follow_symlinks=False):
        return {}
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict | list) and not path.is_symlink():
            return content if isinstance(content, dict) else dict.fromkeys(content)
    except (OSError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is a file that `harness data add` did not write. Use another name.")


def _check_unmodified(path: Path, ledger: dict[str, str | None]) -> None:
    was_written = path.name in ledger and path.is_file() and not path.is_symlink()
    if not was_written or ledger[path.name] not in (None, compute_files_checksum([path])):
        raise InputError(
            f"{path} has content that `harness data add` did not write, and would be replaced. "
            "Move it elsewhere, or use another name."
        )


def _rename_all(renames: Sequence[tuple[Path, Path]]) -> None:
    """Rename each source to its destination, and roll back if one fails."""
    completed = []
    try:
        for source, destination in renames:
            source.rename(destination)
            completed.append((source, destination))
    except BaseException:
        for source, destination in reversed(completed):
            destination.rename(source)
        raise
