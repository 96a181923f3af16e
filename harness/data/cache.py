"""The user's cache directory, and a disk cache of parsed data that speeds up planning."""

import contextlib
import hashlib
import logging
import math
import os
import pickle
import re
import stat
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from harness.atomic import write_atomically
from harness.hashing import compute_checksum

logger = logging.getLogger(__name__)

MAX_PARSED_BYTES = 10 * 10**9
MAX_PARTIAL_AGE_SECONDS = 24 * 3600
_ENTRY_NAME = re.compile(r"[0-9a-f]{16}/[0-9a-f]{32}\.pickle")
_PARTIAL_NAME = re.compile(r"[0-9a-f]{16}/\.[0-9a-f]{32}\.partial")


def get_cache_directory() -> Path:
    """Return `HARNESS_CACHE`, or else the platform's user cache directory."""
    return Path(os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_path("gaze-harness"))


def load_or_compute[T](key: list[Any], build: Callable[[], T]) -> T:
    """Return the cached result for `key`, or call `build` and cache its result.

    `key` must include the checksum of every input of `build`; the checksum of the source code is
    added here. A corrupt or read-only cache only costs time.
    """
    directory = get_cache_directory() / "parsed" / _compute_code_checksum()[:16]
    path = directory / f"{compute_checksum(key)[:32]}.pickle"
    if (cached := _read_entry(path)) is not None:
        with contextlib.suppress(OSError):
            os.utime(path)  # records the use: many file systems do not update access times
        return pickle.loads(cached)
    logger.debug("Cache miss for %s", key)
    result = build()
    getattr(result, "checksum", None)  # computed now, so that it is cached too
    content = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    with contextlib.suppress(OSError):
        write_atomically(path, hashlib.sha256(content).digest() + content)
        _evictor.record_write(path, len(content))
    return result


def _read_entry(path: Path) -> bytes | None:
    """Return the pickle in `path`, or None unless the file starts with that pickle's SHA-256."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        digest, content = file.read(32), file.read()
        if hashlib.sha256(content).digest() == digest:
            return content
    return None


class _Evictor:
    """Keeps the parsed data under `MAX_PARSED_BYTES` by deleting the least recently used entries.

    It needs no lock: an entry is written by a rename and read through one file descriptor, so a
    concurrent deletion causes at most a cache miss.
    """

    def __init__(self) -> None:
        self._unchecked_bytes: dict[Path, float] = {}

    def record_write(self, path: Path, byte_count: int) -> None:
        """Evict at this process's first write, and then after each 1% of the limit."""
        root = path.parents[1]
        self._unchecked_bytes[root] = self._unchecked_bytes.get(root, math.inf) + byte_count
        if self._unchecked_bytes[root] > MAX_PARSED_BYTES / 100:
            self._unchecked_bytes[root] = 0
            self._evict_entries(root, path)

    def _evict_entries(self, root: Path, newest: Path) -> None:
        entries = []
        for path in root.glob("*/*"):
            name = path.relative_to(root).as_posix()
            with contextlib.suppress(OSError):
                status = path.lstat()
                if not stat.S_ISREG(status.st_mode):
                    continue
                if _ENTRY_NAME.fullmatch(name):
                    entries.append((status.st_mtime_ns, status.st_size, path))
                elif _PARTIAL_NAME.fullmatch(name) and (
                    time.time() - status.st_mtime > MAX_PARTIAL_AGE_SECONDS
                ):
                    path.unlink()  # left by a killed process
        excess_bytes = sum(size for _, size, _ in entries) - MAX_PARSED_BYTES
        for used_at, size, path in sorted(entries):
            if excess_bytes <= 0 or path == newest:
                break
            try:
                if path.stat().st_mtime_ns != used_at:  # another process has just used it
                    continue
                if _read_entry(path) is not None:  # any other file does not count
                    logger.debug("Evicting %s from the cache", path)
                    path.unlink()
            except FileNotFoundError:  # another process has evicted it
                pass
            except OSError:
                continue
            excess_bytes -= size
            if path.parent != newest.parent:
                with contextlib.suppress(OSError):
                    path.parent.rmdir()  # fails unless it is empty


_evictor = _Evictor()


@cache
def _compute_code_checksum() -> str:
    package = Path(__file__).parents[1]
    sources = [
        *package.glob("data/**/*.py"),
        *package.glob("gaze/*.py"),
        *package.glob("registries/*.py"),
        package / "hashing.py",
    ]
    versions = [version(name) for name in ("numpy", "pandas", "nltk")]
    return compute_checksum(
        [path.read_text(encoding="utf-8") for path in sorted(sources)], versions
    )
