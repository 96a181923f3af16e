"""Download data sets, or everything that a study requires, into a data directory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.data.corpora.custom import is_custom_corpus
from harness.data.directory import DataDirectory, get_directory_name
from harness.data.downloads.download import download_to_cache, download_to_data
from harness.data.downloads.sources import DEFAULT_CORPORA, SOURCES
from harness.data.files import contains_files
from harness.data.tasks.registry import TASKS
from harness.errors import InputError, format_suggestion
from harness.study.data_requirements import DataRequirements, find_data_requirements
from harness.study.loader import BUNDLED_STUDIES, load_study
from harness.study.plan import open_data

GLUE_DIRECTORIES = [name for name in SOURCES if name.startswith("glue/")]


@dataclass(frozen=True)
class FetchResult:
    name: str
    kind: str
    status: Literal["fetched", "present", "ready", "missing"]
    """An encoder is `ready`, whether it was downloaded now or before."""
    path: str | None
    terms: str | None = None
    citation: str | None = None
    problem: str | None = None


def fetch_all(
    names: Sequence[str],
    data: Path | None,
    *,
    quick: bool = False,
    replace: Sequence[str] = (),
) -> Iterator[FetchResult]:
    """Download each data set or study in `names` into `data`, and yield a result per item.

    `quick` and `replace` are passed to `load_study`. A failed download does not stop the
    others. Raises InputError, before any download, if a name or option is invalid.
    """
    directory, requirements, has_study = DataDirectory(data), [], False
    for name in names:
        if data_sets := _resolve_data_sets(name):
            requirements.append(DataRequirements(data_sets, []))
        elif name in BUNDLED_STUDIES or Path(name).is_file():
            source = load_study(name, quick=quick, replace=replace)
            requirements.append(
                find_data_requirements(source, open_data(source.study.simulation, data))
            )
            has_study = True
        else:
            known = [*SOURCES.keys() - GLUE_DIRECTORIES, "glue", *TASKS, *BUNDLED_STUDIES]
            raise InputError(
                f"There is no data set or study '{name}'. {format_suggestion(name, known)}"
            )
    if (quick or replace) and not has_study:
        raise InputError("--quick and --set apply to a study. Name one, or drop them.")

    directories = list(
        dict.fromkeys(name for required in requirements for name in required.directories)
    )
    blocked = (
        _prefetch_default_corpora(directory)
        if has_study and {*DEFAULT_CORPORA} <= {*directories}
        else {}
    )
    for name in directories:
        yield blocked.get(name) or _fetch_data_set(name, directory)
    for name in dict.fromkeys(name for required in requirements for name in required.encoders):
        yield _fetch_encoder(name, directory)


def _resolve_data_sets(name: str) -> list[str]:
    if name == "glue":
        return GLUE_DIRECTORIES
    return [get_directory_name(name)] if get_directory_name(name) in SOURCES else []


def _prefetch_default_corpora(data: DataDirectory) -> dict[str, FetchResult]:
    """Return `missing` for all default corpora if one fails, so `corpus: all` is never partial."""
    errors = {}
    for name in () if data.has_corpus() else DEFAULT_CORPORA:
        try:
            download_to_cache(name, data.path)
        except InputError as error:
            errors[name] = str(error)
    blocked_message = f"It waits in the cache, as `corpus: all` also needs {' and '.join(errors)}."
    return {
        name: _build_result(name, "missing", data, errors.get(name, blocked_message))
        for name in (DEFAULT_CORPORA if errors else ())
    }


def _fetch_data_set(name: str, data: DataDirectory) -> FetchResult:
    directory = data.path / name
    if name not in SOURCES:
        if contains_files(directory):
            return FetchResult(name, "own", "present", str(directory))
        problem = f"It is no published data set, and {directory} holds no files. Check its name."
        return FetchResult(name, "own", "missing", str(directory), problem=problem)
    if not contains_files(directory):
        try:
            download_to_data(name, data.path)
        except InputError as error:
            return _build_result(name, "missing", data, str(error))
        return _build_result(name, "fetched", data)
    source = SOURCES[name]
    if is_custom_corpus(directory) or source.is_complete_in(directory):
        return _build_result(name, "present", data)
    problem = f"Its directory is only partly filled: {source.format_instructions(directory)}"
    if source.is_open:
        problem += " Or move it away and fetch again: a download never merges with existing files."
    return _build_result(name, "missing", data, problem)


def _build_result(
    name: str,
    status: Literal["fetched", "present", "missing"],
    data: DataDirectory,
    problem: str | None = None,
) -> FetchResult:
    source, path = SOURCES[name], str(data.path / name)
    return FetchResult(name, source.kind, status, path, source.terms, source.citation, problem)


def _fetch_encoder(name: str, data: DataDirectory) -> FetchResult:
    try:
        return FetchResult(name, "encoder", "ready", str(data.get_encoder(name).directory))
    except InputError as error:
        return FetchResult(name, "encoder", "missing", None, problem=str(error))
