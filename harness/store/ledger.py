"""File ownership: a ledger of the checksums of the files that a command wrote to a directory."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from harness.errors import InputError
from harness.hashing import compute_checksum
from harness.store.filesystem import FileSystem

REPORT_LEDGER, TUNING_LEDGER, PICTURE_LEDGER = ".written", ".written-tune", ".written-scanpath"
BACKUP_DIRECTORY = ".replaced"
FALLBACK_PREFIX = "harness-"
"""Prepended to the name of an output whose usual name belongs to a user's file."""
_NOT_A_FILE = "not a regular file"
_NAME_WITHOUT_CHECKSUM = re.compile(r"(figures/|tables/)?[\w-]+\.\w+")

Origin = dict[str, str]
"""What the files were computed from, such as a plan id or the path of a table."""


class Ledger:
    """A file is owned only while it is a regular file with a checksum that the ledger lists.

    Any other file is the user's, including an output that was edited, and is never changed.

    Args:
        files: The directory or bucket prefix.
        name: The ledger's file name. Commands that can share a directory have one each.
        unverified: Outputs written without a checksum. Used only if there is no ledger file.

    Raises:
        InputError: The file `name` is not a ledger.
    """

    def __init__(
        self, files: FileSystem, name: str = REPORT_LEDGER, unverified: Iterable[str] = ()
    ) -> None:
        self._files, self._name = files, name
        self.origin: Origin = {}
        self._checksums: dict[str, list[str]] = {}
        self._unverified: list[str] = []
        try:
            self._parse_ledger(files.read(name).decode())
        except FileNotFoundError:
            self._unverified = list(unverified)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{files.get_path(name)} is not a valid ledger of output files. Move or delete it."
            ) from None

    def list_names(self) -> list[str]:
        """Return the recorded names, whether or not their files are unchanged."""
        return [*self._checksums, *self._unverified]

    def list_owned(self) -> list[str]:
        """Return the recorded names whose files exist and are unchanged."""
        return [name for name in self.list_names() if self._is_owned(name, self._hash_file(name))]

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise InputError if any of `names` is a user's file."""
        current = {name: self._hash_file(name) for name in names}
        self._reject_conflicts([name for name in current if self._is_foreign(name, current[name])])

    def write_files(
        self,
        contents: Mapping[str, bytes],
        warn: Callable[[str], None],
        *,
        origin: Origin | None = None,
        remove_others: bool = False,
        rename_conflicts: bool = False,
    ) -> dict[str, str]:
        """Write files and record their checksums.

        Args:
            contents: File content by relative name.
            warn: Receives a message for each renamed output, and for a backup.
            origin: Stored as `self.origin`.
            remove_others: Delete the owned files that are not in `contents`.
            rename_conflicts: Where a name is a user's file, prepend `FALLBACK_PREFIX` to it.

        Returns:
            The name written for each name in `contents`.

        Raises:
            InputError: A name is a user's file and `rename_conflicts` is false. Nothing is written.
        """
        current = {name: self._hash_file(name) for name in {*self.list_names(), *contents}}
        targets, expected = {}, {}
        for name, content in contents.items():
            target, digest = name, hashlib.sha256(content).hexdigest()
            while current[target] != digest and self._is_foreign(target, current[target]):
                target = FALLBACK_PREFIX + target
                current[target] = self._hash_file(target)
            targets[name], expected[target] = target, digest
        conflicts = [name for name, target in targets.items() if name != target]
        if not rename_conflicts:
            self._reject_conflicts(conflicts)

        owned = {
            name: digest
            for name, digest in current.items()
            if digest and self._is_owned(name, digest)
        }
        changed = {name for name, digest in owned.items() if digest != expected.get(name)}
        self._back_up_files([name for name in self._unverified if name in changed], warn)
        # Both versions are recorded first, so that every file is still owned after a kill.
        self._save_ledger(self.origin, owned, expected)
        for name, target in targets.items():
            if current[target] != expected[target]:
                self._files.write(target, contents[name])
        if remove_others:
            for name in owned.keys() - expected.keys():
                self._files.delete(name)
                del owned[name]
        self._save_ledger(origin or {}, owned | expected)
        for name in conflicts:
            warn(
                f"{self._files.get_path(name)} was edited or not written by harness, so it is "
                f"unchanged. The new version is {targets[name]}."
            )
        return targets

    def _parse_ledger(self, text: str) -> None:
        if all(map(_NAME_WITHOUT_CHECKSUM.fullmatch, text.split())):  # the format of version 0.2.0
            self._unverified = text.split()
            return
        content = json.loads(text)
        self.origin = dict(content["origin"])
        self._checksums = {
            name: list(digests)
            for name, digests in content["files"].items()
            if not {"", ".."} & set(name.split("/"))
        }

    def _save_ledger(self, origin: Origin, *versions: Mapping[str, str]) -> None:
        checksums: dict[str, list[str]] = {}
        for version in versions:
            for name, digest in version.items():
                checksums.setdefault(name, []).append(digest)
        content = json.dumps({"origin": origin, "files": checksums}, indent=1, sort_keys=True)
        self._files.write(self._name, content.encode())
        self.origin, self._checksums, self._unverified = origin, checksums, []

    def _back_up_files(self, names: list[str], warn: Callable[[str], None]) -> None:
        """Copy outputs that have no recorded checksum, because edits to them are undetectable."""
        if not names:
            return
        directory = f"{BACKUP_DIRECTORY}/{compute_checksum(list(map(self._hash_file, names)))[:12]}"
        for name in names:
            self._files.write(f"{directory}/{name}", self._files.read(name))
        warn(
            "The previous files have no recorded checksums and may have been edited. "
            f"Copies are in {self._files.get_path(directory)}."
        )

    def _hash_file(self, name: str) -> str | None:
        """Return the file's SHA-256, None if the name is unused, or `_NOT_A_FILE`."""
        if isinstance(self._files.location, Path):
            path = self._files.location / name
            if path.is_symlink() or (path.exists() and not path.is_file()):
                return _NOT_A_FILE
            if "/" in name and os.path.lexists(path.parent) and not path.parent.is_dir():
                return _NOT_A_FILE
        try:
            return hashlib.sha256(self._files.read(name)).hexdigest()
        except FileNotFoundError:
            return None

    def _is_owned(self, name: str, digest: str | None) -> bool:
        if digest in (None, _NOT_A_FILE):
            return False
        return name in self._unverified or digest in self._checksums.get(name, ())

    def _is_foreign(self, name: str, digest: str | None) -> bool:
        return digest is not None and not self._is_owned(name, digest)

    def _reject_conflicts(self, conflicts: list[str]) -> None:
        if conflicts:
            others = f" (also {', '.join(conflicts[1:])})" if conflicts[1:] else ""
            raise InputError(
                f"{self._files.location} holds a {conflicts[0]} that harness did not write, or "
                f"that was edited since{others}. Move or rename it, or choose another output path."
            )
