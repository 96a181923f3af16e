"""A lease on an output: a lock that works across machines, where a file lock does not."""

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

import psutil

from harness.store.filesystem import FileSystem

logger = logging.getLogger(__name__)

LEASE_FILE, REPORT_LEASE_FILE = "sweep.json", "report.json"
POLL_SECONDS, RENEW_SECONDS, EXPIRY_SECONDS = 0.5, 3, 30


@dataclass(frozen=True)
class LeaseOwner:
    token: str
    host: str
    process: int
    renewed: float
    progress: str

    @property
    def has_exited(self) -> bool:
        """Whether the process is known to have exited, which is detectable only on its host."""
        if self.host != socket.gethostname():
            return False
        try:
            return psutil.Process(self.process).status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return not psutil.pid_exists(self.process)


def read_lease_owner(store: FileSystem, name: str = LEASE_FILE) -> LeaseOwner | None:
    """Return the owner of the lease in `store`, or None if it is absent, invalid or has exited."""
    try:
        owner = _read_lease_file(store, name)
    except (FileNotFoundError, TypeError, ValueError):
        return None
    return None if owner.has_exited else owner


def has_foreign_lease_file(store: FileSystem) -> bool:
    """Return whether a file that is not a lease has the lease's name."""
    try:
        _read_lease_file(store, LEASE_FILE)
    except FileNotFoundError:
        return False
    except (TypeError, ValueError):
        return True
    return False


def _read_lease_file(store: FileSystem, name: str) -> LeaseOwner:
    return LeaseOwner(**json.loads(store.read(name)))


class Lease:
    """A lock file `name` that its owner rewrites every `RENEW_SECONDS` as a heartbeat.

    Every write is conditional on the file's ETag, so only one of several racing writers succeeds.
    """

    def __init__(self, store: FileSystem, name: str = LEASE_FILE) -> None:
        self.progress = "starting"
        self.other_owner: LeaseOwner | None = None
        self._store, self._name, self._token = store, name, uuid.uuid4().hex
        self._etag: str | None = None
        self._released = threading.Event()
        self._renewal_thread = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> bool:
        """Take the lease and return True, or set `other_owner` and return False.

        An existing lease is polled for a renewal, so that clocks need not be synchronized.
        """
        self.other_owner = None
        initial_owner = owner = self._read_owner()
        deadline = time.monotonic() + EXPIRY_SECONDS
        # The owner is this lease if a write succeeded and its response was lost.
        while not (owner and owner.token == self._token):
            if owner and owner != initial_owner:
                self.other_owner = owner
                return False
            if (owner is None or time.monotonic() >= deadline) and self._write():
                break
            if time.monotonic() > deadline + EXPIRY_SECONDS + 2 * POLL_SECONDS:
                raise OSError(f"every conditional write of {self._name} was rejected")
            time.sleep(POLL_SECONDS)
            owner = self._read_owner()
        self._renewal_thread.start()
        return True

    def release(self) -> None:
        """Stop renewing, and delete the lease file unless another process has taken it over."""
        self._released.set()
        self._renewal_thread.join(1)
        if not self.other_owner:
            # In a thread, so that an unresponsive bucket cannot block shutdown.
            deletion_thread = threading.Thread(target=self._delete, daemon=True)
            deletion_thread.start()
            deletion_thread.join(1)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            try:
                if self._write():
                    continue
                if (owner := self._read_owner()) and owner.token != self._token:
                    self.other_owner = owner
                    return
            except OSError as error:
                logger.info("Lease renewal failed and will be retried: %s", error)

    def _read_owner(self) -> LeaseOwner | None:
        # The ETag first: if the file changes between the two reads, the next write fails.
        etag, owner = self._store.read_etag(self._name), read_lease_owner(self._store, self._name)
        self._etag = etag
        return owner

    def _write(self) -> bool:
        """Return False if the file has changed since this lease last read or wrote it."""
        owner = LeaseOwner(
            self._token, socket.gethostname(), os.getpid(), time.time(), self.progress
        )
        content = json.dumps(vars(owner)).encode()
        etag = self._store.write_if_unchanged(self._name, content, self._etag)
        self._etag = etag or self._etag
        return etag is not None

    def _delete(self) -> None:
        with suppress(OSError):
            if self._etag:
                self._store.delete_if_unchanged(self._name, self._etag)
