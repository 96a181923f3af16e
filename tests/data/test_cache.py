import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness.atomic import write_atomically
from harness.data import cache, digests
from harness.data.directory import DataDirectory
from harness.hashing import compute_checksum


def test_cache_detects_corruption_and_changed_input(tmp_path, simulated, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    data_directory = shutil.copytree(simulated.path, tmp_path / "data")
    first = DataDirectory(data_directory).get_task("toy").checksum
    (cache_file,) = (tmp_path / "cache").glob("parsed/*/*")
    cache_file.write_bytes(cache_file.read_bytes().replace(b"NOUN", b"NOPE"))
    assert "NOUN" in DataDirectory(data_directory).get_task("toy").label_names
    (data_directory / "toy/dev.conllu").write_text(
        (data_directory / "toy/dev.conllu").read_text().replace("ADJ", "ADV")
    )
    assert DataDirectory(data_directory).get_task("toy").checksum != first


def test_digest_is_cached_until_file_changes(tmp_path, monkeypatch):
    hashed_paths, path = [], tmp_path / "measures.csv"

    def file_digest(file, algorithm):
        hashed_paths.append(file.name)
        return hashlib.file_digest(file, algorithm)

    def compute_expected_checksum():
        return compute_checksum([[path.name, hashlib.sha256(path.read_bytes()).hexdigest()]])

    monkeypatch.setattr(digests, "hashlib", SimpleNamespace(file_digest=file_digest))
    path.write_bytes(b"a" * digests.MIN_CACHED_BYTES)
    first = digests.compute_content_checksum(path)
    assert first == digests.compute_content_checksum(path) == compute_expected_checksum()
    assert len(hashed_paths) == 2  # too recently modified to be cached

    monkeypatch.setattr(digests, "MIN_CACHED_AGE_SECONDS", 0.05)
    time.sleep(0.1)
    assert first == digests.compute_content_checksum(path) == digests.compute_content_checksum(path)
    assert len(hashed_paths) == 3

    before = path.stat()
    path.write_bytes(b"b" * digests.MIN_CACHED_BYTES)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.1)
    assert digests.compute_content_checksum(path) == compute_expected_checksum() != first


def load_entry(name, built):
    """Load an entry of about 1,000 bytes, and append `name` to `built` on a cache miss."""
    return cache.load_or_compute([name], lambda: built.append(name) or name * 1000)


@pytest.fixture
def small_cache(tmp_path, monkeypatch):
    """A cache with room for three entries."""
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_PARSED_BYTES", 3500)
    return tmp_path


def test_least_recently_used_entry_is_evicted(small_cache):
    built = []
    for name in "abcadacdb":
        assert load_entry(name, built) == name * 1000
        time.sleep(0.02)  # the resolution of file times
    assert built == list("abcdb")
    assert len(list(small_cache.glob("parsed/*/*"))) == 3


def test_entry_over_the_limit_is_kept(small_cache):
    cache.load_or_compute(["large"], lambda: "x" * 5000)
    assert cache.load_or_compute(["large"], lambda: "rebuilt") == "x" * 5000


def test_eviction_deletes_only_cache_entries(small_cache):
    load_entry("a", [])
    (entry,) = small_cache.glob("parsed/*/*")
    old_version, other = small_cache / "parsed" / ("0" * 16), small_cache / "parsed" / ("1" * 16)
    contents = {
        small_cache / "generators/a.safetensors": b"weights" * 1000,
        small_cache / "downloads/provo/words.csv": b"words" * 1000,
        other / "copy.pickle": entry.read_bytes(),
        other / entry.name: b"not an entry",
    }
    deleted = {old_version / entry.name: entry.read_bytes(), other / f".{'2' * 32}.partial": b""}
    for path, content in (contents | deleted).items():
        write_atomically(path, content)
        os.utime(path, (0, 0))
    in_progress = other / f".{'3' * 32}.partial"
    in_progress.touch()
    for name in "bcde":
        load_entry(name, [])
    assert {path: path.read_bytes() for path in contents} == contents
    assert in_progress.exists()
    assert not any(path.exists() for path in (*deleted, old_version))


def test_concurrent_eviction_returns_correct_values(small_cache):
    names = list("abcdefgh" * 25)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda name: load_entry(name, []), names))
    assert values == [name * 1000 for name in names]
    load_entry("z", [])
    assert len(list(small_cache.glob("parsed/*/*"))) <= 3
