import json
import time

import pytest

from harness.store import lease
from harness.store.filesystem import FileSystem
from harness.store.lease import Lease, read_lease_owner
from tests.support.sandbox import wait_until


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    return FileSystem(tmp_path)


def write_remote_lease(store):
    owner = {"token": "x", "host": "remote", "process": 1, "renewed": time.time(), "progress": ""}
    store.write(lease.LEASE_FILE, json.dumps(owner).encode())


def test_renewed_lease_is_exclusive_until_released(store):
    first, second = Lease(store), Lease(store)
    assert first.acquire()
    assert not second.acquire()
    first.release()
    assert read_lease_owner(store) is None
    third = Lease(store)
    assert third.acquire()
    third.release()


def test_expired_lease_is_taken_over(store, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.6)
    write_remote_lease(store)
    local_lease = Lease(store)
    assert local_lease.acquire()
    assert read_lease_owner(store).host != "remote"
    local_lease.release()


def test_owner_detects_takeover_and_keeps_new_lease(store):
    local_lease = Lease(store)
    local_lease.acquire()
    assert wait_until(lambda: local_lease.other_owner or write_remote_lease(store))
    local_lease.release()
    assert read_lease_owner(store).host == "remote"
