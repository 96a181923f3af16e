"""Periodic upload of the MLflow database to a bucket while runs are being logged."""

import logging
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from harness.store.bucket import Bucket
from harness.tracking.database import find_database
from harness.tracking.retry_queue import RetryQueue

logger = logging.getLogger(__name__)

MIN_INTERVAL_SECONDS = 30.0
MAX_UPLOAD_TIME_SHARE = 0.05


class SnapshotUploader:
    """Uploads the database in `directory` to `bucket` whenever it has changed, at intervals.

    Uploads are jobs of `queue`, which also runs the writes, so no snapshot has part of a run.
    """

    def __init__(self, directory: Path, bucket: Bucket, queue: RetryQueue) -> None:
        self.has_changed = False
        self._directory, self._bucket, self._queue = directory, bucket, queue
        self._interval_seconds, self._is_enqueued = MIN_INTERVAL_SECONDS, False
        self._stopped = threading.Event()
        threading.Thread(target=self._enqueue_uploads, daemon=True).start()

    def stop(self) -> None:
        """Start no further upload."""
        self._stopped.set()

    def _enqueue_uploads(self) -> None:
        while not self._stopped.wait(self._interval_seconds):
            if self.has_changed and not self._is_enqueued:
                self._is_enqueued = True
                self._queue.add(self._upload_snapshot)

    def _upload_snapshot(self) -> None:
        self._is_enqueued = False
        if self._stopped.is_set():
            return
        started, path = time.monotonic(), find_database(self._directory)
        try:
            with closing(
                sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
            ) as source:
                content = source.serialize()  # in one read transaction
            self._bucket.upload_snapshot(path.name, content)
            self.has_changed = False
        except (OSError, MemoryError, sqlite3.Error) as error:
            logger.info("Uploading %s failed and will be retried: %s", path.name, error)
        seconds = time.monotonic() - started
        self._interval_seconds = max(MIN_INTERVAL_SECONDS, seconds / MAX_UPLOAD_TIME_SHARE)
