"""Saving and resuming the checkpoint of a run or a prerequisite, on a worker."""

from collections.abc import Callable
from typing import Any

from harness.errors import format_error_cause
from harness.store.checkpoints import CheckpointStorage
from harness.training.checkpoint import load_checkpoint


class CheckpointFile:
    """The checkpoint of `run_id`. I/O errors cost only time, so they are passed to `warn`."""

    def __init__(
        self, run_id: str, storage: CheckpointStorage, warn: Callable[[str], None]
    ) -> None:
        self._run_id, self._storage, self._warn = run_id, storage, warn
        self.has_saved = False

    def read_state(self) -> dict[str, Any] | None:
        """Return the saved state, or None if it is missing, unreadable or corrupt."""
        try:
            content = self._storage.read(self._run_id)
        except OSError as error:
            self._warn(f"Cannot read a checkpoint ({format_error_cause(error)}). Its run restarts.")
            return None
        if content is None:
            return None
        if not (state := load_checkpoint(content)):
            self._warn(f"The checkpoint of run {self._run_id} is corrupt, so the run restarts.")
        return state

    def write(self, content: bytes) -> None:
        try:
            self._storage.write(self._run_id, content)
            self.has_saved = True
        except OSError as error:
            self._warn(
                f"Checkpoints cannot be saved ({format_error_cause(error)}). Training continues."
            )
