"""User-facing exceptions, and helpers that format error messages."""

import difflib
import re
from collections.abc import Iterable


class InputError(Exception):
    """Invalid or missing input. The message names the location and the remedy."""


class SweepStopped(Exception):
    """An error ended a sweep early. Its finished runs are stored."""


def redact_url_credentials(text: str) -> str:
    """Return `text` with the user name and password of each URL replaced by `[redacted]`."""
    return re.sub(r"(?<=://)[^/\s]+(?=@)", "[redacted]", text)


def format_error_cause(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type name if that is empty."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return redact_url_credentials(text.partition("\n")[0])


def get_exception_line(error: str) -> str:
    """Return the last line of the traceback `error`: the exception and its message."""
    return error.strip().rpartition("\n")[2]


def format_suggestion(given: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the name in `valid` closest to `given`, or lists them all."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(given.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(names)}."
