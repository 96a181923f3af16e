"""Checkpoints: serialization of a run's state, and the schedule for saving it."""

import io
import logging
import os
import time
import zipfile
from collections.abc import Callable
from typing import Any, Protocol

import torch

logger = logging.getLogger(__name__)

LONG_RUN_SECONDS = 60.0
MAX_SAVE_TIME_FRACTION = 0.05


class Resumable(Protocol):
    """A `Run`, or the training of a scanpath generator."""

    @property
    def can_resume(self) -> bool: ...
    def get_state(self) -> dict[str, Any]: ...


class CheckpointSaver:
    """A callback between rounds that saves a long run, within `MAX_SAVE_TIME_FRACTION`."""

    def __init__(self, run: Resumable, write: Callable[[bytes], None]) -> None:
        self._run, self._write = run, write
        delay = float(os.environ.get("HARNESS_LONG_RUN_SECONDS") or LONG_RUN_SECONDS)
        self._next_save_time = time.monotonic() + delay

    def __call__(self) -> None:
        if self._run.can_resume and (started := time.monotonic()) >= self._next_save_time:
            buffer = io.BytesIO()
            torch.save(self._run.get_state(), buffer)
            self._write(buffer.getvalue())
            self._next_save_time = started + (time.monotonic() - started) / MAX_SAVE_TIME_FRACTION


def load_checkpoint(content: bytes) -> dict[str, Any] | None:
    """Return the state in `content`, or None if it is corrupt. No pickled code is run."""
    try:
        # torch writes checksums, but does not read them.
        if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception:  # corruption can surface as any error of zipfile, pickle or torch
        logger.info("Ignoring a corrupt checkpoint", exc_info=True)
    return None
