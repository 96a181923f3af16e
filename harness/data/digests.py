"""File checksums. The digest of a large file is cached until the file changes."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from harness.data.cache import load_or_compute
from harness.hashing import compute_checksum

MIN_CACHED_BYTES = 4 * 2**20
MIN_CACHED_AGE_SECONDS = 5.0
"""Timestamp resolution may be 2 s, so a new file can change without a new timestamp."""


def compute_files_checksum(paths: Iterable[Path]) -> str:
    """Return one checksum of the names and contents of `paths`."""
    return compute_checksum([[path.name, _compute_digest(path)] for path in sorted(paths)])


def compute_content_checksum(source: Path) -> str | None:
    """Return the checksum of the file or directory `source`, or None if empty or unreadable."""
    files = [path for path in (source, *source.glob("**/*"), *source.glob("*/*")) if path.is_file()]
    try:
        return compute_files_checksum(set(files)) if files else None
    except OSError:
        return None


def _compute_digest(path: Path) -> str:
    def hash_file() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    is_old = time.time() - max(stat.st_mtime, stat.st_ctime) > MIN_CACHED_AGE_SECONDS
    # A program can set mtime back, but not ctime. On Windows, ctime is only the time of creation.
    if stat.st_size < MIN_CACHED_BYTES or not is_old or os.name == "nt":
        return hash_file()
    state = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return load_or_compute(["digest", *state], hash_file)
