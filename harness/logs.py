"""Logging: `--log-level` on stderr, the `sweep.log` file, and the redaction of credentials."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import redact_url_credentials

LOG_FILES = ("sweep.log", "harness-sweep.log")
LOG_HEADER = b"# gaze-harness log\n"
SECRET_VARIABLES = (
    "RAY_AUTH_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_LABELED_SECRET = re.compile(
    rf"(?i)((?:{'|'.join(SECRET_VARIABLES)}|X-Amz-(?:Credential|Security-Token|Signature))"
    r"""[\\'"]*\s*[:=][\s\\'"]*|Bearer )[\w/+=%.-]+|\b(?-i:A[KS]IA[A-Z0-9]{16})\b"""
)
"""Matches credentials that come from a file or a role, and so are not in the environment."""

_logger = logging.getLogger("harness")
_logger.addHandler(logging.NullHandler())  # otherwise `logging.lastResort` prints warnings


def redact_secrets(text: str) -> str:
    """Return `text` with credentials and the values of `SECRET_VARIABLES` replaced."""
    text = redact_url_credentials(text)
    for secret in filter(None, map(os.environ.get, SECRET_VARIABLES)):
        text = text.replace(secret, "[redacted]")
    return _LABELED_SECRET.sub(r"\1[redacted]", text)


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


_FORMATTER = _RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s")


class _FileHandler(logging.Handler):
    """Appends to `path` without a buffer, and drops a record that cannot be written."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk, or a library's malformed record, must not stop the sweep.
        with suppress(Exception):
            line = f"{_FORMATTER.format(record)}\n".encode(errors="replace")
            if not os.path.lexists(self._path):
                self._create_file()
            if _is_writable_log(self._path):
                with self._path.open("ab", buffering=0) as file:
                    file.write(line)

    def _create_file(self) -> None:
        with self._path.open("xb", buffering=0) as file:
            try:
                file.write(LOG_HEADER)
            except OSError:
                self._path.unlink()  # without the header it would be taken for a user's file
                raise


class _ForwardingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _logger.handle(record)


def configure_logging(level: str | None) -> None:
    """Send the `harness` logger's records of `level` and above to stderr, or none for None."""
    _logger.handlers = [handler for handler in _logger.handlers if handler.name != __name__]
    _logger.setLevel(level.upper() if level else logging.NOTSET)
    if level:
        handler = logging.StreamHandler(sys.stderr)
        handler.name = __name__
        handler.setLevel(level.upper())
        handler.setFormatter(_FORMATTER)
        _logger.addHandler(handler)


def forward_record(name: str, level: int, message: str) -> None:
    """Pass a record of the logger `name` in another process to the `harness` logger's handlers."""
    _logger.handle(_logger.makeRecord(name, level, "", 0, message, (), None))


def redirect_library_warnings(name: str) -> None:
    """Send the warnings of the imported library `name` to the `harness` logger, not to stderr."""
    library_logger = logging.getLogger(name)
    library_logger.handlers = [_ForwardingHandler(logging.WARNING)]
    library_logger.setLevel(logging.WARNING)
    library_logger.propagate = False


@contextmanager
def log_to_directory(output_directory: Path) -> Iterator[Path | None]:
    """Append the `harness` logger's records to the first of `LOG_FILES` that is not a user's file.

    The level is INFO, or DEBUG if that is enabled. An exception that ends the block is logged.

    Yields:
        The log file's path in `output_directory`, or None if both names are a user's files.
    """
    path = next(filter(_is_writable_log, (output_directory / name for name in LOG_FILES)), None)
    handler = _FileHandler(path) if path else logging.NullHandler()
    level, propagate = _logger.level, _logger.propagate
    if not _logger.isEnabledFor(logging.INFO):
        _logger.setLevel(logging.INFO)
        _logger.propagate = False  # the application's root handlers did not ask for INFO records
    _logger.addHandler(handler)
    try:
        yield path
    except Exception:
        _logger.exception("Stopped by an error")
        raise
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)
        _logger.propagate = propagate


def _is_writable_log(path: Path) -> bool:
    """Return whether `path` is unused, or is a regular file that starts with `LOG_HEADER`."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(LOG_HEADER)) == LOG_HEADER
    return not os.path.lexists(path)
