"""Synchronization of a local working directory with an S3 prefix, which is authoritative."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from harness.atomic import write_atomically
from harness.store.filesystem import FileSystem, compute_etag

logger = logging.getLogger(__name__)

FILES_PER_BATCH = 256


class Bucket:
    """Transfers the files that differ. A name is the relative path of a file or a directory."""

    def __init__(self, files: FileSystem, directory: Path) -> None:
        self._files, self._directory, self._markers = files, directory, directory / ".unsent"
        self._pulled_etags: dict[str, str] = {}
        self._snapshot_etags: set[str] = set()

    def mark_unsent(self, file: str) -> None:
        """Mark `file` before writing it, so that `pull` does not treat it as deleted remotely."""
        self._markers.mkdir(exist_ok=True)
        (self._markers / quote(file, safe="")).touch()

    def list_unsent(self) -> list[str]:
        """Return the names of the local files that are marked and not yet uploaded."""
        names = (unquote(marker.name) for marker in self._markers.glob("*"))
        return [name for name in names if (self._directory / name).is_file()]

    def pull(self, names: Sequence[str]) -> None:
        """Make the local files under `names` match the bucket, keeping unsent files."""
        self._pulled_etags = etags = self._list_remote_etags(names)
        is_remote_deleted = not self._files.exists("store/format.json")
        unsent = set() if is_remote_deleted else set(self.list_unsent())
        for name in set(self._list_files(names)) - etags.keys() - unsent:
            (self._directory / name).unlink(missing_ok=True)
        changed = [name for name in etags.keys() - unsent if etags[name] != self._hash_file(name)]
        logger.debug("Downloading %d files from %s", len(changed), self._files.location)
        for batch in batched(changed, FILES_PER_BATCH):
            # One request per object: parallel range requests could mix two versions of it.
            with self._files.open_backend(max_concurrency=1) as backend:
                contents = backend.cat_ranges(list(map(self._files.get_path, batch)), None, None)
            for name, content in zip(batch, contents, strict=True):
                if isinstance(content, Exception):
                    raise OSError(str(content))
                write_atomically(self._directory / name, content)

    def push(self, names: Sequence[str], *, keep_modified: bool = False) -> list[str]:
        """Upload the files that differ, and return the names of any that were skipped.

        With `keep_modified`, an object that another writer changed since `pull` is skipped.
        """
        etags = self._list_remote_etags(names)
        changed = [
            name for name in self._list_files(names) if etags.get(name) != self._hash_file(name)
        ]
        skipped = [
            name for name in changed if keep_modified and self._is_modified(name, etags.get(name))
        ]
        self.upload_files([name for name in changed if name not in skipped])
        return skipped

    def upload_files(self, files: Sequence[str]) -> None:
        """Upload `files` unconditionally, and clear their unsent markers."""
        for batch in batched(files, FILES_PER_BATCH):
            contents = {
                self._files.get_path(name): (self._directory / name).read_bytes() for name in batch
            }
            with self._files.open_backend() as backend:
                backend.pipe(contents)
            for name in batch:
                (self._markers / quote(name, safe="")).unlink(missing_ok=True)

    def upload_snapshot(self, name: str, content: bytes) -> None:
        """Upload `content` as `name`, unless another writer changed that object since `pull`."""
        etag = self._files.read_etag(name)
        if not self._is_modified(name, etag):
            self._snapshot_etags.add(compute_etag(content))  # the response may be lost
            if new_etag := self._files.write_if_unchanged(name, content, etag):
                self._snapshot_etags.add(new_etag)

    def _is_modified(self, name: str, etag: str | None) -> bool:
        return etag not in (None, self._pulled_etags.get(name), *self._snapshot_etags)

    def _list_files(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            for path in (self._directory / name, *(self._directory / name).glob("**/[!.]*")):
                if path.is_file():
                    yield path.relative_to(self._directory).as_posix()

    def _list_remote_etags(self, names: Iterable[str]) -> dict[str, str]:
        """An ETag is the object's MD5. If not, as under KMS, the file is only transferred again."""
        root, etags = self._files.get_path("").removeprefix("s3://"), {}
        with self._files.open_backend() as backend:
            for name in names:
                for path, details in backend.find(root + name, detail=True).items():
                    key = path.removeprefix(root)
                    if not key.endswith("/") and ".." not in PurePosixPath(key).parts:
                        etags[key] = details.get("ETag", "").strip('"')
        return etags

    def _hash_file(self, name: str) -> str | None:
        path = self._directory / name
        if not path.is_file():
            return None
        return compute_etag(path.read_bytes())
