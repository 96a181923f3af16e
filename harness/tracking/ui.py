"""`harness ui`: synchronizes an output's runs to MLflow and serves the MLflow UI."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harness.errors import InputError
from harness.report_writer import list_top_level_files
from harness.signals import handle_shutdown_signals
from harness.store.bucket import Bucket
from harness.store.ledger import Ledger
from harness.store.manifest import Manifest
from harness.store.output import Output, OutputLockedError
from harness.store.records import CorruptRecordError
from harness.store.store import Store
from harness.tracking.database import (
    SEARCH_DATABASE,
    TRACKING_FILES,
    find_database,
    get_database_uri,
    prepare_database,
)
from harness.tracking.server import run_server
from harness.tracking.tracker import Tracker, get_external_tracking_uri


def serve_ui(output: Output, port: int | None, notify: Callable[[str], None]) -> None:
    """Log the runs of `output` that MLflow lacks, and serve the UI on `port` until interrupted.

    `notify` receives messages for the user. Raises InputError if `output` has no sweep or search,
    or if MLflow fails.
    """
    external_uri, store = get_external_tracking_uri(), output.open_store()
    is_search = (
        not store.has_manifest() and find_database(output.directory, SEARCH_DATABASE).exists()
    )
    manifest = None if is_search else store.read_manifest()
    directory_context = (
        _sync_sweep_directory(output, store, manifest, notify)
        if manifest
        else _prepare_search_directory(output.directory)
    )
    with handle_shutdown_signals(), directory_context as directory, suppress(KeyboardInterrupt):
        if external_uri and external_uri.startswith("http"):
            notify("These runs are on the server at MLFLOW_TRACKING_URI. Open its UI.")
        else:
            name = manifest.metadata.name if manifest else None
            uri = external_uri or get_database_uri(directory, find_database(directory).name)
            run_server(uri, name, port, notify)


@contextmanager
def _prepare_search_directory(directory: Path) -> Iterator[Path]:
    """Update the artifact paths, in case `directory` was moved. A search has no records to log."""
    try:
        if not get_external_tracking_uri():
            prepare_database(directory)
    except sqlite3.Error as error:
        raise InputError(
            f"{find_database(directory)} cannot be read ({error}). Delete it: the same "
            "`harness tune` recreates it."
        ) from None
    yield directory


@contextmanager
def _sync_sweep_directory(
    output: Output, store: Store, manifest: Manifest, notify: Callable[[str], None]
) -> Iterator[Path]:
    """Yield a directory whose database is synchronized. For a bucket it is a temporary copy."""

    def sync_runs(directory: Path) -> None:
        with closing(Tracker(directory, manifest.metadata.name, notify)) as tracker:
            tracker.log_runs(filter(has_valid_record, manifest.runs["run_id"]), store.read_record)
            if (
                not output.bucket
                and is_report_current()
                and (files := list_top_level_files(directory))
            ):
                tracker.log_report(files)
            if not tracker.wait():
                raise InputError(
                    f"MLflow cannot be synchronized. If {find_database(directory).name} is "
                    "corrupt, delete it: it is rebuilt from the store."
                )

    def is_report_current() -> bool:
        return Ledger(output.files).origin.get("plan") in (None, manifest.summarize().id)

    def has_valid_record(run_id: str) -> bool:
        with suppress(CorruptRecordError, FileNotFoundError):
            return bool(store.read_record(run_id))
        return False

    if output.bucket and not get_external_tracking_uri():
        with tempfile.TemporaryDirectory(prefix="harness-ui-") as name:
            with output.wrap_io_errors():
                Bucket(output.files, Path(name)).pull(TRACKING_FILES)
            sync_runs(Path(name))
            yield Path(name)
        return
    try:
        with output.acquire_lock() as lease:
            lease.progress = "logging to MLflow"
            sync_runs(output.directory)
    except OutputLockedError:  # that sweep keeps it up to date
        if not (get_external_tracking_uri() or find_database(output.directory).exists()):
            raise InputError("The sweep has not logged anything yet. Try again soon.") from None
    yield output.directory
