"""Checkpoint storage: the latest saved state of each unfinished run."""

from typing import Protocol

from harness.store.filesystem import FileSystem


class CheckpointStorage(Protocol):
    def write(self, run_id: str, content: bytes) -> None: ...
    def read(self, run_id: str) -> bytes | None: ...


class Checkpoints:
    def __init__(self, store: FileSystem) -> None:
        self._store = store
        self.is_remote = isinstance(store.location, str)

    def list_run_ids(self) -> set[str]:
        return self._store.list_stems("checkpoints", ".pt")

    def write(self, run_id: str, content: bytes) -> None:
        self._store.write(f"checkpoints/{run_id}.pt", content)

    def read(self, run_id: str) -> bytes | None:
        """Return the checkpoint of `run_id`, or None if there is none."""
        try:
            return self._store.read(f"checkpoints/{run_id}.pt")
        except FileNotFoundError:
            return None

    def delete(self, run_id: str) -> None:
        self._store.delete(f"checkpoints/{run_id}.pt")
