"""The result writer: saves to disk synchronously, and to S3 and MLflow in the background."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.analysis.results import Results
from harness.errors import SweepStopped
from harness.report_writer import list_top_level_files, write_report
from harness.store.checkpoints import Checkpoints
from harness.store.disk_reservation import DiskReservation
from harness.store.output import STORE_PATHS, Output
from harness.store.records import RunRecord
from harness.store.store import (
    Store,
    get_failure_path,
    get_prerequisite_id,
    get_prerequisite_path,
    get_record_path,
)
from harness.tracking.database import ARTIFACTS, find_database
from harness.tracking.retry_queue import RetryQueue
from harness.tracking.tracker import Tracker, get_external_tracking_uri
from harness.training.prerequisite import Prerequisite

logger = logging.getLogger(__name__)


class ResultWriter:
    """Writes a sweep's records, failures and report. `notify` prints a warning to the user."""

    def __init__(
        self,
        output: Output,
        store: Store,
        study_name: str,
        notify: Callable[[str], None],
        log_path: Path | None,
    ) -> None:
        self._output, self._store, self._notify, self._log_path = output, store, notify, log_path
        self.checkpoints = Checkpoints(output.files / "store")
        with output.wrap_io_errors():
            self._reservation = DiskReservation(output.directory)
            output.publish(["store/plans"])  # before the manifest that replaces one of them
            # Also any records that an earlier sweep could not upload.
            output.publish(STORE_PATHS)
            self.checkpointed = self.checkpoints.list_run_ids()
            self.previous_failures = store.read_failures()
        self.write_error: OSError | None = None
        self._tracker = Tracker(output.directory, study_name, self.warn, output.bucket)
        self._uploads = RetryQueue(
            lambda cause: self.warn(
                f"{output} cannot be reached ({cause}). Results are kept locally."
            )
        )

    def warn(self, message: str) -> None:
        """Log `message` and print it."""
        logger.warning("%s", message)
        self._notify(message)

    def sync_stored_runs(self, stored: Iterable[str]) -> None:
        """Log the run ids in `stored` to MLflow, and delete the leftover checkpoints."""
        for run_id in sorted(stored):
            self._handle_stored_run(run_id, run_id in self.checkpointed)
        for kind, checksum in self._store.list_prerequisites():
            if (job_id := get_prerequisite_id(kind, checksum)) in self.checkpointed:
                self._uploads.add(partial(self._delete_checkpoint, job_id))

    def write_record(self, record: RunRecord, has_saved: bool) -> None:
        """Store `record`, and delete its checkpoint. `has_saved` says that the run wrote one."""
        run_id = record.run_id
        self._write(get_record_path(run_id), partial(self._store.write_record, record))
        logger.info("Run %s finished in %.1f s.", run_id, record.seconds)
        self._handle_stored_run(run_id, has_saved or run_id in self.checkpointed)

    def write_prerequisite(self, job: Prerequisite, result: Any) -> None:
        """Store the `result` of `job`, and delete its checkpoint."""
        key = job.kind, job.checksum
        path = self._store.get_prerequisite_file(*key)
        self._write(get_prerequisite_path(*key), partial(job.write_result, result, path))
        self._uploads.add(partial(self._delete_checkpoint, get_prerequisite_id(*key)))

    def write_failure(self, run_id: str, error: str, *, was_lost: bool = False) -> None:
        """Store `error` for `run_id`. The checkpoint is kept only if the worker `was_lost`."""
        logger.error("Run %s failed:\n%s", run_id, error)
        self._write(get_failure_path(run_id), partial(self._store.write_failure, run_id, error))
        if run_id in self.checkpointed and not was_lost:  # it may have caused the failure
            self._uploads.add(partial(self._delete_checkpoint, run_id))

    def check(self) -> None:
        """Raise the OSError of a failed write, because further results could not be stored."""
        if self.write_error:
            raise self.write_error

    def upload_records(self) -> None:
        """Wait for uploads to the bucket. Raise SweepStopped if it stays unreachable."""
        if bucket := self._output.bucket:  # a signal may have come between a write and its upload
            self._uploads.add(lambda: bucket.upload_files(bucket.list_unsent()))
        if not self._uploads.wait():
            raise SweepStopped(
                f"Some results are not in {self._output} yet. They and their report are in "
                f"{self._output.directory}. Rerun the command on this machine to upload them."
            )

    def write_report(self, results: Results, plan_id: str) -> None:
        """Write the report of `results` for `plan_id`, and log it to MLflow."""
        # A user's file that appeared during training must not cost the sweep its report.
        write_report(results, self._output, {"plan": plan_id}, self.warn, rename_conflicts=True)
        self._tracker.log_report(list_top_level_files(self._output.directory))

    def upload_log(self) -> None:
        """Upload the log file if the output is a bucket. A failure is only logged."""
        try:
            if self._output.bucket and self._log_path:
                self._output.bucket.push([self._log_path.name], keep_modified=True)
        except OSError as error:
            logger.warning("Cannot upload %s: %s", self._log_path, error)

    def finish_tracking(self) -> None:
        """Wait for MLflow, unless it is unavailable, and upload its files to the bucket."""
        if not self._tracker.wait():
            self.warn("MLflow lacks some runs. The same command, or `harness ui`, logs them.")
            return
        if bucket := self._output.bucket:
            names = [ARTIFACTS]
            if not get_external_tracking_uri():
                names.append(find_database(self._output.directory).name)
            for name in bucket.push(names, keep_modified=True):
                self.warn(f"{self._output}/{name} changed during the sweep, so it is not replaced.")

    def close(self) -> None:
        """Stop the background threads and free the disk reservation."""
        self._tracker.close()
        self._uploads.close()
        self._reservation.release_space()

    def _write(self, name: str, write: Callable[[], None]) -> None:
        name, bucket = f"store/{name}", self._output.bucket

        def mark_and_write() -> None:
            if bucket:
                bucket.mark_unsent(name)
            write()

        try:
            mark_and_write()
        except OSError as error:
            self.write_error = error
            self._tracker.close()
            self._reservation.release_space()
            mark_and_write()
        if bucket:
            self._uploads.add(partial(bucket.upload_files, [name]))

    def _handle_stored_run(self, run_id: str, has_checkpoint: bool) -> None:
        self._tracker.log_runs([run_id], self._store.read_record)
        if has_checkpoint:
            self._uploads.add(partial(self._delete_checkpoint, run_id))

    def _delete_checkpoint(self, run_id: str) -> None:
        with suppress(OSError):  # the next sweep retries
            self.checkpoints.delete(run_id)
