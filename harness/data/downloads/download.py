"""Download of a complete data set into the cache or a data directory."""

import shutil
import sys
from functools import partial
from pathlib import Path

from harness.data.cache import get_cache_directory
from harness.data.downloads.network import get_download_restriction
from harness.data.downloads.sources import SOURCES
from harness.data.files import NO_DATA_ADVICE, contains_files
from harness.errors import InputError, format_error_cause


def get_downloads_directory() -> Path:
    """Return the download cache, which has the layout of a data directory."""
    return get_cache_directory().resolve() / "downloads"


def is_cached(name: str) -> bool:
    """Return whether the download cache has every file of the data set `name`."""
    return name in SOURCES and SOURCES[name].is_downloaded_in(get_downloads_directory() / name)


def download_to_cache(name: str, data_directory: Path) -> None:
    """Download `name` unless cached. Raise InputError, naming `data_directory`, on failure."""
    if not is_cached(name):
        _install(name, data_directory, get_downloads_directory() / name)


def download_to_data(name: str, data_directory: Path) -> None:
    """Download `name` into `data_directory` unless it has files there, or raise InputError."""
    if not contains_files(data_directory / name):
        _install(name, data_directory, data_directory / name)


def build_missing_data_error(name: str, data_directory: Path, reason: str) -> InputError:
    return InputError(
        f"Missing data: {SOURCES[name].format_instructions(data_directory / name)} {reason} "
        f"{NO_DATA_ADVICE}"
    )


def format_license_notice(name: str) -> str:
    return f"It cannot be downloaded ({SOURCES[name].terms})."


def _install(name: str, data_directory: Path, destination: Path) -> None:
    source, has_cached_copy = SOURCES[name], is_cached(name)
    build_error = partial(build_missing_data_error, name, data_directory)
    if not source.is_open:
        raise build_error(format_license_notice(name))
    if not has_cached_copy and (restriction := get_download_restriction()):
        fetch = f"`harness data fetch {name}`, or fetch the study for all that it needs"
        raise build_error(f"Or, without {restriction}, run {fetch}.")

    # Imported here, as planning with all data present needs no HTTP client.
    from harness.data.downloads.staging import fill_once
    from harness.data.downloads.transfer import DownloadError

    is_filled = contains_files if destination == data_directory / name else source.is_downloaded_in
    fill = _copy_from_cache if has_cached_copy else _download_all
    try:
        fill_once(destination, is_filled, partial(fill, name, destination))
    except DownloadError as error:
        raise build_error(f"The download failed: {error}.") from error
    except OSError as error:
        raise build_error(f"Cannot write {destination}: {format_error_cause(error)}.") from error


def _copy_from_cache(name: str, destination: Path, staging: Path) -> None:
    print(f"Copying {SOURCES[name].title} from the cache to {destination}.", file=sys.stderr)
    hidden = shutil.ignore_patterns(".*")
    shutil.copytree(get_downloads_directory() / name, staging, ignore=hidden, dirs_exist_ok=True)


def _download_all(name: str, destination: Path, staging: Path) -> None:
    from harness.data.downloads.transfer import download_file, extract_archive

    source = SOURCES[name]
    lines = [f"Downloading {source.title} to {destination}."]
    if source.size_warning:
        lines.append(f"This is large: {source.size_warning}. Ctrl-C cancels it cleanly.")
    lines += [f"Terms: {source.terms}.", f"Cite: {source.citation}."]
    print("\n  ".join(lines), file=sys.stderr)
    for file in source.files:
        path = download_file(name, file, staging)
        if file.members:
            extract_archive(path, file.members, staging)
            path.unlink()
