"""File access under a local directory or an S3 URI, with atomic writes."""

import errno
import hashlib
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec

from harness.atomic import write_atomically
from harness.errors import InputError

S3_SERVICE_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
S3_OPTIONS = {"use_listings_cache": False, "config_kwargs": {"connect_timeout": 5}}
FAILED_CONDITION_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


def resolve_output_uri(out: str | Path) -> str | Path:
    """Return `out` as a normalized S3 URI or an absolute Path. Other schemes raise InputError."""
    # One slash is enough, because Path collapses repeated slashes.
    match = re.fullmatch(r"([A-Za-z]\w+):/+(.*)", str(out))
    if not match:
        return Path(out).expanduser().resolve()
    if match[1].lower() != "s3" or not match[2]:
        raise InputError(f"{out} is neither a directory nor s3://BUCKET/NAME. Pass either one.")
    return "s3://" + posixpath.normpath(match[2])


def compute_etag(content: bytes) -> str:
    """Return the ETag that S3 gives `content` after one PUT without KMS encryption: its MD5."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


class FileSystem:
    """Files under `location`, by relative name. Every backend error is raised as OSError."""

    def __init__(self, location: str | Path) -> None:
        self.location = location if isinstance(location, Path) else resolve_output_uri(location)

    def __truediv__(self, name: str) -> "FileSystem":
        location = self.location
        return FileSystem(location / name if isinstance(location, Path) else f"{location}/{name}")

    def exists(self, name: str) -> bool:
        with self.open_backend() as backend:
            return bool(backend.exists(self.get_path(name)))

    def list_stems(self, directory: str, suffix: str) -> set[str]:
        """Return the names of the files under `directory` that end in `suffix`, without it."""
        with self.open_backend() as backend:
            names = map(posixpath.basename, backend.find(self.get_path(directory)))
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix)}

    def list_files(self) -> list[str]:
        """Return the relative names of all files under `location`, sorted."""
        if isinstance(root := self.location, Path):
            paths = (
                directory / name
                for directory, _, names in root.walk(follow_symlinks=True)
                for name in names
            )
            return sorted(path.relative_to(root).as_posix() for path in paths if path.is_file())
        with self.open_backend() as backend:
            keys = backend.find(root)
        names = (key.removeprefix(f"{root.removeprefix('s3://')}/") for key in keys)
        return sorted(name for name in names if not {"", ".."} & set(name.split("/")))

    def read(self, name: str) -> bytes:
        with self.open_backend() as backend:
            return backend.cat_file(self.get_path(name))

    def write(self, name: str, content: bytes) -> None:
        if isinstance(self.location, Path):
            write_atomically(self.location / name, content)
            return
        with self.open_backend() as backend:
            backend.pipe_file(self.get_path(name), content)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self.open_backend() as backend:
            backend.rm_file(self.get_path(name))

    def read_etag(self, name: str) -> str | None:
        """Return the ETag of `name`, which changes with its content, or None if it is absent."""
        try:
            if isinstance(self.location, Path):
                return compute_etag(self.read(name))
            with self.open_backend() as backend:
                return backend.info(self.get_path(name)).get("ETag", "").strip('"') or None
        except FileNotFoundError:
            return None

    def write_if_unchanged(self, name: str, content: bytes, etag: str | None) -> str | None:
        """Write `name` only if its ETag is `etag`, or if it is absent and `etag` is None.

        In a bucket the test and the write are atomic. In a directory, hold a file lock.

        Returns:
            The new ETag, or None if nothing was written.
        """
        condition = {"IfMatch": f'"{etag}"'} if etag else {"IfNoneMatch": "*"}
        with suppress(NotImplementedError):
            response = self._call_conditionally("put_object", name, Body=content, **condition)
            return response["ETag"].strip('"') if response else None
        if self.read_etag(name) != etag:
            return None
        self.write(name, content)
        return compute_etag(content) if isinstance(self.location, Path) else self.read_etag(name)

    def delete_if_unchanged(self, name: str, etag: str) -> None:
        """Delete `name` only if its ETag is `etag`. Atomic in a bucket."""
        try:
            self._call_conditionally("delete_object", name, IfMatch=f'"{etag}"')
        except NotImplementedError:
            if self.read_etag(name) == etag:
                self.delete(name)

    def _call_conditionally(self, method: str, name: str, **arguments: Any) -> Any:
        """Return the response of the S3 request `method`, or None if its condition failed.

        Raises NotImplementedError for a directory, or a service without conditional requests.
        """
        if isinstance(self.location, Path):
            raise NotImplementedError
        try:
            with self.open_backend() as backend:
                bucket, key, _ = backend.split_path(self.get_path(name))
                return backend.call_s3(method, Bucket=bucket, Key=key, **arguments)
        except OSError as error:
            if error.errno == errno.ENOSYS:
                raise NotImplementedError from error
            response = getattr(error.__cause__, "response", None) or {}
            if response.get("Error", {}).get("Code") in FAILED_CONDITION_CODES:
                return None
            raise

    def get_path(self, name: str) -> str:
        return f"{self.location}/{name}"

    @contextmanager
    def open_backend(self, **s3_options: Any) -> Iterator[Any]:
        """Yield the fsspec file system, and convert botocore errors to OSError."""
        if isinstance(self.location, Path):
            yield fsspec.filesystem("file")
            return
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield fsspec.filesystem("s3", **S3_OPTIONS, **s3_options)
        except (BotoCoreError, ClientError) as error:
            raise OSError(str(error)) from error
