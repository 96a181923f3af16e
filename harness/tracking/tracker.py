"""MLflow tracking: an idempotent mirror of the store, which any later sweep can synchronize."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.data.digests import compute_files_checksum
from harness.gaze.planting import PLANTED
from harness.logs import redirect_library_warnings
from harness.store.bucket import Bucket
from harness.store.records import TrainingSummary
from harness.tracking.database import (
    ARTIFACTS,
    DATABASE,
    EXPERIMENT_TAG,
    KEY_TAG,
    find_database,
    get_database_uri,
    prepare_database,
)
from harness.tracking.retry_queue import RetryQueue
from harness.tracking.snapshots import SnapshotUploader

EXPERIMENT_KIND_TAGS = {"mlflow.experimentKind": "custom_model_development"}
SYNTHETIC_TAG = "harness.synthetic"
MAX_METRICS_PER_BATCH = 800
ReadSummary = Callable[[str], TrainingSummary]


def get_external_tracking_uri() -> str | None:
    """Return MLFLOW_TRACKING_URI, with an SQLite path made absolute, or None if it is unset."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and uri.startswith("sqlite:///"):  # the working directory changes while Ray starts
        return f"sqlite:///{Path(uri.removeprefix('sqlite:///')).absolute()}"
    return uri


class Tracker:
    """Logs to MLflow from a background thread with retries, so that an outage blocks no run.

    With `bucket`, snapshots of the database in `directory` are uploaded until `wait` or `close`.
    """

    def __init__(
        self,
        directory: Path,
        study_name: str,
        warn: Callable[[str], None],
        bucket: Bucket | None = None,
    ) -> None:
        # The client's retries could create duplicate runs, and would take minutes.
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        import mlflow  # noqa: F401  (here, because concurrent imports from two threads can fail)

        redirect_library_warnings("mlflow")
        external_uri = get_external_tracking_uri()
        if not external_uri and (path := find_database(directory)).name != DATABASE:
            warn(f"{DATABASE} was not written by harness, so runs are logged to {path.name}.")
        self._open_experiment = partial(_Experiment, directory, external_uri, study_name)
        self._experiment: _Experiment | None = None
        self._queue = RetryQueue(
            lambda cause: warn(
                f"MLflow failed ({cause}). Results are still stored, and are logged once it works."
            )
        )
        self._snapshots: SnapshotUploader | None = None
        if bucket and not external_uri:
            self._snapshots = SnapshotUploader(directory, bucket, self._queue)
        self._enqueue(lambda experiment: None)

    def wait(self) -> bool:
        """Wait until everything is logged (True), or MLflow keeps failing (False)."""
        if self._snapshots:  # a snapshot must not race with the caller's final upload
            self._snapshots.stop()
        return self._queue.wait()

    def close(self) -> None:
        """Stop the background threads."""
        if self._snapshots:
            self._snapshots.stop()
        self._queue.close()

    def log_runs(self, run_ids: Iterable[str], read_summary: ReadSummary) -> None:
        """Enqueue `run_ids` (runs or tuning trials). `read_summary` is called only for new ones."""
        for run_id in run_ids:
            self._enqueue(partial(_Experiment.log_run, run_id=run_id, read_summary=read_summary))

    def log_report(self, files: Sequence[Path]) -> None:
        """Enqueue `files` as a run named `report`, once for each distinct set of files."""
        self._enqueue(lambda experiment: experiment.log_report(files))

    def _enqueue(self, log: Callable[["_Experiment"], None]) -> None:
        def run_job() -> None:
            # Reload after a failure: a request whose response was lost may have succeeded.
            experiment, self._experiment = self._experiment or self._open_experiment(), None
            log(experiment)
            self._experiment = experiment
            if self._snapshots:
                self._snapshots.has_changed = True

        self._queue.add(run_job)


class _Experiment:
    def __init__(self, directory: Path, external_uri: str | None, name: str) -> None:
        import mlflow

        self._client = mlflow.MlflowClient(
            external_uri or get_database_uri(directory, prepare_database(directory).name)
        )
        if experiment := self._client.get_experiment_by_name(name):
            self._id = experiment.experiment_id
        else:
            is_server = external_uri and not external_uri.startswith("sqlite")
            artifacts = None if is_server else (directory / ARTIFACTS).as_uri()
            tags = EXPERIMENT_KIND_TAGS | {EXPERIMENT_TAG: "true"}
            self._id = self._client.create_experiment(name, artifacts, tags)
        self._finished: set[str] = set()
        self._unfinished: dict[str, str] = {}
        self._find_logged_runs()

    def log_run(self, run_id: str, read_summary: ReadSummary) -> None:
        from mlflow.entities import Metric, Param

        if run_id in self._finished:
            return
        summary = read_summary(run_id)
        params = {name: value for name, value in summary.params.items() if value is not None}
        started, ended = (int(1000 * (summary.started + s)) for s in (0, summary.seconds))
        points = [(name, value, 0) for name, value in summary.get_final_metrics().items()]
        for epoch in summary.curve:
            points += [(f"curve/{k}", v, epoch["step"]) for k, v in epoch.items() if k != "step"]
        metrics = [Metric(name, v, ended, step) for name, v, step in points if v is not None]
        title = [params[axis] for axis in ("task", "method", "corpus", "signal") if axis in params]
        tags = {SYNTHETIC_TAG: "true"} if params.get("signal") == PLANTED else {}
        run = self._start_run(run_id, f"{' '.join(title)} seed {params['seed']}", started, tags)
        unsent = [Param(name, str(value)) for name, value in params.items()]
        for start in range(0, len(metrics), MAX_METRICS_PER_BATCH):
            self._client.log_batch(run, metrics[start : start + MAX_METRICS_PER_BATCH], unsent)
            unsent = []
        self._client.set_terminated(run, end_time=ended)
        self._finished.add(run_id)

    def log_report(self, files: Sequence[Path]) -> None:
        key = f"report-{compute_files_checksum(files)[:20]}"
        if key not in self._finished:
            run = self._start_run(key, "report", None, {})
            for file in files:
                self._client.log_artifact(run, str(file))
            self._client.set_terminated(run)
            self._finished.add(key)

    def _start_run(self, key: str, name: str, started: int | None, tags: dict[str, str]) -> str:
        """Return the MLflow run id for `key`, reusing a partially logged run."""
        if key in self._unfinished:
            return self._unfinished.pop(key)
        return self._client.create_run(self._id, started, {KEY_TAG: key} | tags, name).info.run_id

    def _find_logged_runs(self) -> None:
        unfinished, token = [], None
        while True:
            page: Any = self._client.search_runs([self._id], page_token=token)
            for run in page:
                if (key := run.data.tags.get(KEY_TAG)) and run.info.status == "FINISHED":
                    self._finished.add(key)
                elif key:
                    unfinished.append((key, run.info.run_id))
            if not (token := page.token):
                break
        for key, run in unfinished:
            if key in self._finished or self._unfinished.setdefault(key, run) != run:
                self._client.delete_run(run)  # a slow server created it after the client timed out
