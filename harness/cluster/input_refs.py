"""Transfer of prepared inputs to workers, which share no disk, through the Ray object store.

Import only after Ray is initialized.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import ray

from harness.data.cache import get_cache_directory
from harness.data.encoder_files import EncoderFiles

CHUNK_BYTES = 64 * 2**20


@dataclass(frozen=True)
class InputRefs:
    objects: dict[str, ray.ObjectRef] = field(default_factory=dict)
    encoders: dict[str, dict[str, list[ray.ObjectRef]]] = field(default_factory=dict)
    """By key of `objects`, the chunks of each file of its encoder. Empty on a local cluster."""

    def select(self, keys: Collection[str]) -> "InputRefs":
        """Return the references that are needed to fetch `keys`."""
        return InputRefs(
            {key: self.objects[key] for key in keys},
            {key: self.encoders[key] for key in keys if key in self.encoders},
        )

    def fetch(self, key: str) -> Any:
        """Fetch the input `key` on a worker, and copy its encoder's files to the node."""
        prepared = ray.get(self.objects[key])
        if key not in self.encoders:
            return prepared
        return _copy_to_node(prepared, self.encoders[key])


class InputUploader:
    """Puts inputs in the object store, with the files of their encoders if `with_files`."""

    def __init__(self, *, with_files: bool) -> None:
        self.refs, self._with_files = InputRefs(), with_files

    def upload(self, key: str, prepared: Any) -> None:
        """Add `prepared` to `refs` as `key`."""
        self.refs.objects[key] = ray.put(prepared)
        if self._with_files and isinstance(prepared, EncoderFiles):
            self.refs.encoders[key] = {
                path.name: list(_put_chunks(path)) for path in prepared.paths
            }


def _copy_to_node(files: EncoderFiles, chunks: Mapping[str, list[ray.ObjectRef]]) -> EncoderFiles:
    """Return `files` in the node's cache directory, where its workers share one copy."""
    directory = get_cache_directory() / "encoders" / files.checksum[:32]
    with filelock.FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            partial = directory.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            for name, file_chunks in chunks.items():
                with (partial / name).open("wb") as file:
                    file.writelines(ray.get(chunk).data for chunk in file_chunks)
            partial.rename(directory)
    return replace(files, directory=directory)


def _put_chunks(path: Path) -> Iterator[ray.ObjectRef]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield ray.put(np.frombuffer(chunk, np.uint8))
