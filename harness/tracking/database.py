"""The SQLite databases of MLflow and Optuna in an output directory.

A database changes in place, so it is identified by its SQLite application id, not by a checksum.
"""

import os
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from harness.errors import InputError
from harness.store.ledger import FALLBACK_PREFIX

DATABASE, ARTIFACTS = "mlflow.db", "mlflow-artifacts"
SEARCH_DATABASE = "optuna.db"
TRACKING_FILES = (
    *(
        f"{prefix}{DATABASE}{suffix}"
        for prefix in ("", FALLBACK_PREFIX)
        for suffix in ("", "-journal")
    ),
    ARTIFACTS,
)
"""A journal left in a working copy would corrupt the bucket's database, so a pull removes it."""
KEY_TAG, EXPERIMENT_TAG = "harness.run_id", "harness.experiment"
APPLICATION_ID, APPLICATION_ID_OFFSET = b"gaze", 68
_SET_APPLICATION_ID = f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}"
_OWNED_RUNS_QUERY = f"SELECT run_uuid FROM tags WHERE key = '{KEY_TAG}'"
_OWNERSHIP_QUERIES = {
    DATABASE: f"""
        SELECT min(coalesce(run_uuid IN ({_OWNED_RUNS_QUERY}), 0))
        FROM experiments LEFT JOIN runs USING (experiment_id)
        WHERE experiment_id != 0 OR run_uuid IS NOT NULL""",
    SEARCH_DATABASE: f"SELECT min(study_name GLOB '{'[0-9a-f]' * 20}') FROM studies",
}
"""Version 0.2.0 set no application id. These queries recognize its databases."""


def get_database_uri(directory: Path, name: str = DATABASE) -> str:
    """Return the SQLAlchemy URI of the SQLite file `name` in `directory`."""
    return f"sqlite:///{quote(str(directory))}/{name}"


def find_database(directory: Path, name: str = DATABASE) -> Path:
    """Return the path of the harness's database, which may not exist yet. Nothing is written.

    Args:
        directory: The output directory.
        name: `DATABASE` or `SEARCH_DATABASE`. If a user's file has it, it gets `FALLBACK_PREFIX`.

    Raises:
        InputError: Both names are taken by a user's files.
    """
    default, fallback = directory / name, directory / f"{FALLBACK_PREFIX}{name}"
    for path in (fallback, default):
        if _is_owned(path, name):
            return path
    for path in (default, fallback):
        # SQLite would apply another database's journal to a new file, and then delete the journal.
        if not any(os.path.lexists(f"{path}{suffix}") for suffix in ("", "-journal", "-wal")):
            return path
    raise InputError(
        f"{directory} holds a {default.name} and a {fallback.name}, or their journals, that "
        "harness did not write. Move one, or use another --out."
    )


def prepare_database(directory: Path) -> Path:
    """Create the MLflow database if needed, update its artifact paths, and return its path."""
    import mlflow

    path = find_database(directory)
    if not path.exists():
        _create_database(path, lambda uri: mlflow.MlflowClient(uri).search_experiments())
    with closing(sqlite3.connect(path)) as database, database:
        if not database.execute("PRAGMA application_id").fetchone()[0]:
            database.execute(
                "INSERT OR IGNORE INTO experiment_tags (key, value, experiment_id) "
                "SELECT ?, 'true', experiment_id FROM experiments WHERE experiment_id != 0",
                (EXPERIMENT_TAG,),
            )
            database.execute(_SET_APPLICATION_ID)
        _relocate_artifacts(database, (directory / ARTIFACTS).as_uri())
    return path


def prepare_search_database(directory: Path) -> Path:
    """Create an empty database for Optuna if needed, and return its path."""
    path = find_database(directory, SEARCH_DATABASE)
    if not path.exists():
        _create_database(path, lambda uri: None)
    return path


def _create_database(path: Path, create_schema: Callable[[str], object]) -> None:
    # Under a temporary name, because a partly created schema can never be opened again.
    partial = path.parent / "store" / f".{uuid.uuid4().hex}.partial"
    partial.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(partial)) as database:
        database.execute(_SET_APPLICATION_ID)
    create_schema(get_database_uri(partial.parent, partial.name))
    if os.path.lexists(path):
        partial.unlink()
        raise InputError(f"Another program has just created {path}. Run the command again.")
    partial.replace(path)


def _relocate_artifacts(database: sqlite3.Connection, location: str) -> None:
    """Update the experiments and runs that the harness created. MLflow has no API for this."""
    moved = database.execute(
        "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags "
        "USING (experiment_id) WHERE key = ? AND artifact_location != ?",
        (EXPERIMENT_TAG, location),
    ).fetchall()
    for experiment_id, previous in moved:
        if previous.endswith(f"/{ARTIFACTS}"):
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (location, experiment_id),
            )
            database.execute(
                "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) "
                f"WHERE experiment_id = ? AND run_uuid IN ({_OWNED_RUNS_QUERY})",
                (previous, location, experiment_id),
            )


def _is_owned(path: Path, name: str) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(APPLICATION_ID_OFFSET)
            if file.read(len(APPLICATION_ID)) == APPLICATION_ID:
                return True
        # With `immutable`, SQLite takes no lock, applies no journal and creates no file.
        uri = f"{path.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            return bool(database.execute(_OWNERSHIP_QUERIES[name]).fetchone()[0])
    except (OSError, sqlite3.Error):
        return False
