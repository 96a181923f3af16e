"""HTTP download of one file, with retries, checksum verification and archive extraction."""

import logging
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import pooch
import pyarrow
import pyarrow.parquet
import requests
import tenacity
from urllib3.exceptions import MaxRetryError

from harness.data.downloads.network import get_mirror_url
from harness.data.downloads.sources import RemoteFile
from harness.data.tables.limits import MAX_FILE_BYTES
from harness.errors import format_error_cause

MAX_ATTEMPTS = 3
INITIAL_BACKOFF_SECONDS = 1.0
CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 5.0, 60.0
pooch.get_logger().setLevel(logging.WARNING)  # it would advise on hashes and name temporary files


class DownloadError(Exception):
    """A failed download. The message is a clause that states the cause."""

    def __init__(self, cause: str, is_retryable: bool = False) -> None:
        super().__init__(cause)
        self.is_retryable = is_retryable


def download_file(name: str, file: RemoteFile, directory: Path) -> Path:
    """Download `file` of the data set `name` into `directory`, and return its path.

    Raises DownloadError, after which the caller must discard `directory`.
    """
    path = directory / file.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if file.hub_split and not get_mirror_url():
        _download_from_hub(file.url, *file.hub_split, path)
    else:
        url = f"{get_mirror_url()}/{name}/{file.name}" if get_mirror_url() else file.url
        print(f"  {file.name} from {url}", file=sys.stderr)
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "is_retryable", False)),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=tenacity.wait_exponential(INITIAL_BACKOFF_SECONDS),
            before_sleep=_report_retry,
            reraise=True,
        )(_download_url, url, file.checksum, path)
    if file.examples is not None and (found := _count_examples(path)) != file.examples:
        raise DownloadError(f"{file.name} contains {found:,} examples instead of {file.examples:,}")
    if file.byte_count is not None and (size := path.stat().st_size) != file.byte_count:
        raise DownloadError(f"{file.name} has {size:,} bytes instead of {file.byte_count:,}")
    # pooch's files are private, and a lab shares its data directory.
    path.chmod(directory.stat().st_mode & 0o666)
    return path


def _download_url(url: str, checksum: str | None, path: Path) -> None:
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=2**16,
        timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS),
    )

    def download(url: str, temporary: str, _: object) -> None:
        with Path(temporary).open("wb") as file:
            downloader(url, _SizeLimitedWriter(file, url), None)

    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=download)
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else 0
        raise DownloadError(
            f"{url} returned HTTP {status}", status >= 500 or status == 429
        ) from error
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise DownloadError(f"{url} is not an http or https URL") from error
        # With no network, a retry would only delay the message.
        if isinstance(cause := next(iter(error.args), None), MaxRetryError):
            raise DownloadError(
                f"{url} could not be reached ({type(cause.reason).__name__})"
            ) from error
        raise DownloadError(f"the transfer of {url} was interrupted", is_retryable=True) from error
    except ValueError as error:
        raise DownloadError(
            f"{url} does not match its published checksum", is_retryable=True
        ) from error


def _download_from_hub(repository: str, configuration: str, split: str, path: Path) -> None:
    import datasets
    import huggingface_hub

    print(f"  {path.name} from {repository} on Hugging Face", file=sys.stderr)
    try:
        # With no network this fails at once, where datasets would retry for half a minute.
        huggingface_hub.dataset_info(repository, timeout=CONNECT_TIMEOUT_SECONDS)
        datasets.load_dataset(repository, configuration, split=split).to_parquet(path)
    except Exception as error:  # datasets propagates whatever the network or the Hub raises
        raise DownloadError(
            f"{repository} could not be loaded ({format_error_cause(error)})"
        ) from error


def _count_examples(path: Path) -> int:
    """Count the rows of a Parquet file, or the sentences of a CoNLL-U file."""
    if path.suffix == ".conllu":
        with path.open("rb") as lines:
            return sum(line.startswith(b"1\t") for line in lines)
    try:
        return pyarrow.parquet.read_metadata(path).num_rows
    except pyarrow.ArrowInvalid:
        return 0


def _report_retry(state: tenacity.RetryCallState) -> None:
    print(f"  Retrying: {state.outcome and state.outcome.exception()}.", file=sys.stderr)


@dataclass
class _SizeLimitedWriter:
    """A file wrapper that stops an unbounded response from filling the disk."""

    file: IO[bytes]
    url: str

    def write(self, chunk: bytes) -> None:
        if self.file.tell() + len(chunk) > MAX_FILE_BYTES:
            raise DownloadError(f"{self.url} sends over {MAX_FILE_BYTES // 2**30} GB")
        self.file.write(chunk)

    def flush(self) -> None:
        self.file.flush()


def extract_archive(archive: Path, names: Iterable[str], directory: Path) -> None:
    """Extract the members `names` of `archive` into `directory`, or raise DownloadError.

    Each is written as a regular file under its base name, so no member's path or link is used.
    """
    try:
        with zipfile.ZipFile(archive) as zip_file:
            for name in names:
                found = [
                    member
                    for member in zip_file.infolist()
                    if PurePosixPath(member.filename).name == name
                ]
                if len(found) != 1:
                    raise DownloadError(f"{archive.name} contains {len(found)} files named {name}")
                # zipfile reads no more than the stated size.
                if found[0].file_size > MAX_FILE_BYTES:
                    raise DownloadError(f"{name} unpacks to over {MAX_FILE_BYTES // 2**30} GB")
                with zip_file.open(found[0]) as member, (directory / name).open("wb") as file:
                    shutil.copyfileobj(member, file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DownloadError(f"{archive.name} cannot be unpacked ({error})") from error
