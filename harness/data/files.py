"""File lookup and text decoding in a data directory."""

from pathlib import Path

from harness.data.tables.limits import build_size_error
from harness.data.tables.text_stream import read_blocks
from harness.errors import InputError

DEFAULT_CREDIT = "the user's own files"
CREDIT_FILE, MAX_CREDIT_LENGTH = "credit.txt", 500
LANGUAGE_FILE = "language.txt"
NO_DATA_ADVICE = "To use another data directory, pass --data; `harness sweep demo` needs no data."


def find_file(directory: Path, *patterns: str) -> Path | None:
    """Return the file in `directory`, gzipped or not, for the first of `patterns` that matches.

    Returns None if there is no match, and raises InputError if there are several.
    """
    for pattern in patterns:
        matches = sorted([*directory.glob(pattern), *directory.glob(f"{pattern}.gz")])
        matches = [path for path in matches if not path.name.startswith(".")]
        if len(matches) > 1:
            names = " and ".join(path.name for path in matches)
            raise InputError(f"{directory} contains {names}. Keep only the one that is to be read.")
        if matches:
            return matches[0]
    return None


def contains_files(directory: Path) -> bool:
    """Return whether `directory` has a file that is not hidden, at any depth.

    A broken link or an unlistable directory counts, as it may be inaccessible user data.
    """
    try:
        entries = [path for path in directory.iterdir() if not path.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return directory.is_symlink()
    except OSError:
        return True
    return any(path.is_file() or contains_files(path) for path in entries)


def require_file(directory: Path, *patterns: str, source: str) -> Path:
    """Return `find_file`'s match, or raise InputError with the download instructions `source`."""
    path = find_file(directory, *patterns)
    if path is None:
        raise InputError(
            f"Missing data: put {patterns[0]} (gzipped or not) in {directory}. {source} "
            f"{NO_DATA_ADVICE}"
        )
    return path


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """Return the lines of `path`, in Unicode or `encoding`, or raise InputError."""
    try:
        return [line for lines in read_blocks(path, encoding) for line in lines]
    except MemoryError:
        raise build_size_error(path) from None


def read_credit(directory: Path) -> str:
    """Return the source and license of the custom corpus or task in `directory`, for reports."""
    path = directory / CREDIT_FILE
    credit = " ".join(" ".join(read_lines(path)).split()) if path.is_file() else ""
    if len(credit) > MAX_CREDIT_LENGTH:
        raise InputError(
            f"The credit of {directory.name} has over {MAX_CREDIT_LENGTH} characters. Shorten it."
        )
    return credit or DEFAULT_CREDIT
