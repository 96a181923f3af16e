"""Disk space reservation, so that finished runs can be stored when the disk is full."""

import os
from contextlib import suppress
from pathlib import Path

RESERVED_BYTES = 4 * 2**20


class DiskReservation:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "store" / ".reserve"
        try:
            self._path.write_bytes(os.urandom(RESERVED_BYTES))  # zeros might be compressed away
        except OSError:
            self.release_space()
            raise

    def release_space(self) -> None:
        with suppress(OSError):
            self._path.unlink()
