"""The inventory of local and downloadable data sets, with their sizes or errors."""

import logging
from pathlib import Path
from typing import Any

from harness.data.corpora.custom import is_custom_corpus
from harness.data.directory import DataDirectory, get_directory_name
from harness.data.downloads.sources import SOURCES
from harness.data.tasks.custom import is_custom_task
from harness.data.tasks.registry import TASKS
from harness.errors import InputError, format_error_cause, format_suggestion
from harness.gaze.view_cache import ViewCache
from harness.inspection.description import get_corpus_sizes, get_task_sizes

logger = logging.getLogger(__name__)

MAX_EAGER_READ_BYTES = {"corpus": 8 * 10**6, "task": 10**6}
"""Up to these sizes, even a gzipped data set is read in a second or so."""


def build_inventory(root: Path, check: bool = False) -> list[dict[str, Any]]:
    """Return the `data list --json` entries of the data directory `root`, without downloading.

    Data sets larger than `MAX_EAGER_READ_BYTES` are read only if `check` is set.
    """
    # A `DataDirectory` caches what it reads, so use one per data set to bound memory.
    entries = (_build_entry(DataDirectory(root), name, check) for name in _list_names(root))
    return [entry for entry in entries if entry]


def check_corpus_name(data: DataDirectory, name: str) -> None:
    """Raise `InputError`, suggesting the nearest corpus or task, if `name` cannot be a corpus."""
    directory, names = get_directory_name(name), _list_names(data.path)
    source = SOURCES.get(directory)
    if source.kind == "corpus" if source else directory in names:
        return
    candidates = [
        other
        for other in names
        if other not in SOURCES or SOURCES[other].kind in ("corpus", "task")
    ]
    advice = (
        "Only corpora can be pooled." if name in candidates else format_suggestion(name, candidates)
    )
    noun = "corpus" if name in candidates else "corpus or task"
    raise InputError(f"There is no {noun} '{name}' in {data.path}. {advice}")


def _list_names(root: Path) -> list[str]:
    """List directories without parsing them, because one invalid data set would abort a search."""
    tasks = {source.directory: name for name, source in TASKS.items()}
    custom_names = {path.name for path in root.glob("[!.]*/")} - {
        key.split("/")[0] for key in SOURCES
    }
    return list(dict.fromkeys([*sorted(custom_names), *(tasks.get(key, key) for key in SOURCES)]))


def _build_entry(data: DataDirectory, name: str, check: bool) -> dict[str, Any] | None:
    """Return the entry of `name`, or None if it is not a data set (an encoder, for example)."""
    source, directory = SOURCES.get(get_directory_name(name)), data.locate(name)
    entry: dict[str, Any] = {
        "name": name,
        "type": source and source.kind,
        "terms": source and source.terms,
    }
    if directory is None:
        if source is None:
            return None
        advice = source.format_instructions(data.path / get_directory_name(name))
        return entry | {"status": "open" if source.is_open else "licensed", "advice": advice}
    entry["path"] = str(directory)
    try:
        if is_custom_corpus(directory):
            entry |= {"type": "corpus", "terms": None}
        elif source is None:
            if not is_custom_task(directory):
                return None
            entry["type"] = "task"
        elif not source.is_complete_in(directory):
            raise InputError(f"Files are missing: {source.format_instructions(directory)}")
        entry["bytes"] = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
        is_small = entry["bytes"] <= MAX_EAGER_READ_BYTES.get(entry["type"], 0)
        contents = _read_contents(data, name, entry["type"]) if check or is_small else {}
    except InputError as error:
        return entry | {"status": "broken", "fault": str(error)}
    except Exception as error:  # one failure must not prevent listing the other data sets
        logger.debug("Cannot read data set %s", name, exc_info=True)
        return entry | {
            "status": "broken",
            "fault": f"{directory} cannot be read: {format_error_cause(error)}.",
        }
    return entry | {"status": "present", "sizes": {}} | contents


def _read_contents(data: DataDirectory, name: str, kind: str) -> dict[str, Any]:
    if kind == "corpus":
        corpus, times = data.get_corpus(name), ViewCache(data).get_reading_times(name, True)
        return {
            "sizes": get_corpus_sizes(corpus, times),
            "measures": times.measures,
            "reader_groups": corpus.group_sizes,
        }
    return {"sizes": get_task_sizes(data.get_task(name))} if kind == "task" else {}
