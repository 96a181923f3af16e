"""Atomic creation of a directory through a staging directory, under a file lock."""

import errno
import filecmp
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from harness.data.cache import get_cache_directory
from harness.hashing import compute_checksum


def fill_once(
    directory: Path, is_filled: Callable[[Path], bool], fill: Callable[[Path], None]
) -> None:
    """Populate `directory` unless `is_filled(directory)`, one process at a time.

    `fill` writes into an empty sibling directory. Raises FileExistsError instead of overwriting.
    """
    lock = FileLock(
        get_cache_directory().resolve() / "locks" / compute_checksum(str(directory.resolve()))[:32]
    )
    # A process with a different lock file, such as another user's, must stage elsewhere.
    owner = compute_checksum(lock.lock_file, platform.node())[:8]
    staging = directory.with_name(f".{directory.name}-{owner}.partial")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process, which is filling {directory}.", file=sys.stderr)
        lock.acquire()
    try:
        shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
        if not is_filled(directory):
            staging.mkdir(parents=True)
            fill(staging)
            if not directory.exists():
                staging.rename(directory)
            elif not is_filled(directory):
                _move_missing_files(staging, directory)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()


def _move_missing_files(staging: Path, directory: Path) -> None:
    """Raise `FileExistsError`, before any move, if `directory` has a file with other content."""
    missing = {}
    for source in filter(Path.is_file, sorted(staging.rglob("*"))):
        destination = directory / source.relative_to(staging)
        if not destination.exists(follow_symlinks=False):
            missing[source] = destination
        elif not (destination.is_file() and filecmp.cmp(source, destination, shallow=False)):
            message = f"{destination} differs from the download; move it elsewhere"
            raise FileExistsError(errno.EEXIST, message)
    for source, destination in missing.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, destination)
