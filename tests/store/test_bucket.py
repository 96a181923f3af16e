"""Leases and MLflow snapshots in a bucket, against an S3 server on loopback."""

import sqlite3
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from harness.store import lease
from harness.store.bucket import Bucket
from harness.store.filesystem import FileSystem
from harness.store.lease import LEASE_FILE, Lease, read_lease_owner
from harness.store.output import Output
from harness.tracking import snapshots
from harness.tracking.database import TRACKING_FILES
from harness.tracking.tracker import Tracker
from tests.support.builders import build_record
from tests.support.sandbox import wait_until
from tests.support.servers import serve_bucket

pytestmark = pytest.mark.cluster
WRITER_COUNT = 4
DEAD_OWNER = b'{"token": "x", "host": "remote", "process": 1, "renewed": 0, "progress": ""}'


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


@pytest.fixture
def uri(s3):
    return f"s3://lab/{uuid.uuid4().hex}"


class RacingFileSystem(FileSystem):
    """Delays each thread's first write until all have decided to write."""

    def __init__(self, location):
        super().__init__(location)
        self._barrier, self._lock = threading.Barrier(WRITER_COUNT), threading.Lock()
        self._is_racing = True

    def write_if_unchanged(self, *arguments):
        if self._is_racing:
            self._barrier.wait(60)
            self._is_racing = False
        with self._lock:  # unlike S3, moto does not test and write atomically
            return super().write_if_unchanged(*arguments)


@pytest.mark.parametrize("previous", [None, DEAD_OWNER, b"corrupt"])
def test_one_of_racing_writers_acquires_lease(uri, monkeypatch, previous):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 2)
    store = RacingFileSystem(uri)
    if previous:
        store.write(LEASE_FILE, previous)
    leases = [Lease(store) for _ in range(WRITER_COUNT)]
    with ThreadPoolExecutor(WRITER_COUNT) as pool:
        acquired = list(pool.map(Lease.acquire, leases))
    assert acquired.count(True) == 1
    assert [bool(each.other_owner) for each in leases] == [not won for won in acquired]
    leases[acquired.index(True)].release()
    assert wait_until(lambda: not store.exists(LEASE_FILE))


@pytest.mark.parametrize("renew_seconds", [0.1, 60])
def test_previous_owner_neither_renews_nor_deletes_lease(uri, monkeypatch, renew_seconds):
    monkeypatch.setattr(lease, "RENEW_SECONDS", renew_seconds)
    store = FileSystem(uri)
    previous = Lease(store)
    assert previous.acquire()
    assert wait_until(
        lambda: store.write(LEASE_FILE, DEAD_OWNER) or renew_seconds == 60 or previous.other_owner
    )
    previous.release()
    assert read_lease_owner(store).host == "remote"


def test_lease_is_acquired_when_response_is_lost(uri):
    class RetryingFileSystem(FileSystem):
        def write_if_unchanged(self, *arguments):
            super().write_if_unchanged(*arguments)
            return super().write_if_unchanged(*arguments)

    store = RetryingFileSystem(uri)
    retried = Lease(store)
    assert retried.acquire()
    retried.release()
    assert wait_until(lambda: not store.exists(LEASE_FILE))


def count_logged_runs(output, directory):
    """Download the database as `harness ui` does, and return its number of finished runs."""
    Bucket(output.files, directory).pull(TRACKING_FILES)
    if not (directory / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(directory / "mlflow.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        statuses = [status for (status,) in database.execute("SELECT status FROM runs")]
    assert set(statuses) <= {"FINISHED"}
    return len(statuses)


def test_database_reaches_bucket_while_runs_are_logged(uri, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MIN_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(snapshots, "MAX_UPLOAD_TIME_SHARE", 1)
    output, warnings = Output(uri), []
    output.open_store(*TRACKING_FILES)

    def read_record(run_id):
        return build_record(run_id, np.zeros(1), params={"seed": 0})

    with closing(Tracker(output.directory, "study", warnings.append, output.bucket)) as tracker:
        tracker.log_runs("abc", read_record)
        assert wait_until(lambda: count_logged_runs(output, tmp_path) == 3)
        tracker.log_runs("de", read_record)
        assert wait_until(lambda: count_logged_runs(output, tmp_path) == 5)
        tracker.log_runs("f", read_record)
        assert tracker.wait()
    assert output.bucket.push(["mlflow.db"], keep_modified=True) == warnings == []
    assert count_logged_runs(output, tmp_path) == 6


def test_snapshot_preserves_object_of_another_writer(uri):
    output = Output(uri)
    output.bucket.pull(["mlflow.db"])
    output.bucket.upload_snapshot("mlflow.db", b"first")
    output.bucket.upload_snapshot("mlflow.db", b"second")
    assert output.files.read("mlflow.db") == b"second"
    output.files.write("mlflow.db", b"user")
    output.bucket.upload_snapshot("mlflow.db", b"third")
    assert output.files.read("mlflow.db") == b"user"
