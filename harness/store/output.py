"""The `--out` location: a local output directory, or an S3 prefix with a local working copy."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from harness.data.cache import get_cache_directory
from harness.errors import InputError, format_error_cause
from harness.hashing import compute_checksum
from harness.store.bucket import Bucket
from harness.store.filesystem import S3_SERVICE_VARIABLES, FileSystem, resolve_output_uri
from harness.store.lease import LEASE_FILE, REPORT_LEASE_FILE, Lease, has_foreign_lease_file
from harness.store.store import CONTENTS, Store

logger = logging.getLogger(__name__)

STORE_PATHS = [f"store/{name}" for name in CONTENTS]
PARTIAL_FILE = re.compile(r"\.(mlflow\.db-)?[0-9a-f]{32}\.partial(-journal)?")
TASK_FILE = re.compile(r"[0-9a-f]{64}")
LOCK_TIMEOUT_SECONDS = 1
SWEEP_LOCK, REPORT_LOCK = "sweep.lock", "report.lock"
LOCK_FILES = (SWEEP_LOCK, REPORT_LOCK, LEASE_FILE, REPORT_LEASE_FILE)


class Output:
    def __init__(self, out: str | Path) -> None:
        self.location = location = resolve_output_uri(out)
        self.files = FileSystem(location)
        self.bucket: Bucket | None = None
        if isinstance(location, Path):
            self.directory = location
        else:
            key = compute_checksum(location, list(map(os.environ.get, S3_SERVICE_VARIABLES)))
            self.directory = get_cache_directory() / "buckets" / key[:16]
            self.bucket = Bucket(self.files, self.directory)
        self._lock = filelock.FileLock(self.directory / "store" / SWEEP_LOCK)
        self._report_lock = filelock.FileLock(self.directory / "store" / REPORT_LOCK)

    def __str__(self) -> str:
        return str(self.location)

    def open_remote_store(self) -> Store:
        """Return the store at `location` without downloading it, for reading a few files."""
        with self.wrap_io_errors():
            return Store(self.location)

    def open_store(self, *extra_names: str) -> Store:
        """Return the local store. From a bucket, first download it and the files `extra_names`."""
        remote_store = self.open_remote_store()
        if not self.bucket:
            return remote_store
        # A sweep that holds the lock keeps the working copy ahead of the bucket.
        with self.wrap_io_errors(), suppress(filelock.Timeout), self._lock.acquire(0):
            self.bucket.pull([*STORE_PATHS, *extra_names])
        return Store(self.directory, str(self))

    def publish(self, names: Iterable[str]) -> None:
        """Upload the files under `names`, if the output is in a bucket."""
        if self.bucket:
            self.bucket.push(list(names))

    def check_store_ownership(self) -> None:
        """Raise InputError if `store/` has files and is not a store of the harness."""
        store = self.files / "store"
        if store.exists("format.json") or any(
            map(TASK_FILE.fullmatch, store.list_stems("tasks", ".parquet"))
        ):
            return
        # `harness tune`, and a sweep killed before its first write, leave only these.
        names = self.files.list_stems("store", "") - {"", SWEEP_LOCK, LEASE_FILE}
        if not all(map(PARTIAL_FILE.fullmatch, names)) or has_foreign_lease_file(store):
            raise InputError(
                f"{self} holds a store/ that harness did not write. Use another --out."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[Lease]:
        """Lock the output and yield its lease. Raise OutputLockedError if another sweep has it."""
        lease = Lease(self.files / "store")
        try:
            with self.wrap_io_errors():
                self.check_store_ownership()
                self._lock.acquire(LOCK_TIMEOUT_SECONDS)
                if not lease.acquire():
                    raise filelock.Timeout(str(self))
        except BaseException as error:
            self._lock.release()
            if not isinstance(error, filelock.Timeout):
                raise
            host_suffix = f" from {lease.other_owner.host}" if lease.other_owner else ""
            raise OutputLockedError(
                f"Another sweep is writing to {self}{host_suffix}. Wait, or use another --out."
            ) from None
        try:
            for path in self.directory.glob("store/**/.*.partial*"):
                if PARTIAL_FILE.fullmatch(path.name):  # left by a killed process
                    path.unlink(missing_ok=True)
            yield lease
        finally:
            lease.release()
            self._lock.release()

    @contextmanager
    def acquire_report_lock(self) -> Iterator[None]:
        """Wait until no other process, on any machine, is writing the report. Reentrant.

        It is separate from `acquire_lock`, so that a report can be written during a sweep.
        """
        if self._report_lock.is_locked:
            yield
            return
        with self._report_lock:
            lease = Lease(self.files / "store", REPORT_LEASE_FILE)
            while not lease.acquire():
                logger.info("Waiting for another process to write the report of %s.", self)
            try:
                yield
            finally:
                lease.release()

    @contextmanager
    def wrap_io_errors(self) -> Iterator[None]:
        """Convert OSError to InputError. Use only before training starts."""
        try:
            yield
        except filelock.Timeout:
            raise
        except OSError as error:
            remedy = "Check the bucket's name and your AWS credentials"
            raise InputError(
                f"Cannot write to {self} ({format_error_cause(error)}). Use another --out."
                if not self.bucket
                else f"Cannot use {self} ({format_error_cause(error)}). {remedy}."
            ) from None


class OutputLockedError(InputError):
    """Another sweep, on any machine, is writing to the output."""
