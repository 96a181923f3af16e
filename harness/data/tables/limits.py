"""Size limits for input files, far above the size of any published corpus."""

from pathlib import Path

from harness.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
MAX_ROWS = 30_000_000
MAX_LINE_LENGTH = 2**20


def check_size(path: Path, row_count: float, unpacked_bytes: float = 0) -> None:
    """Raise InputError if `row_count` or `unpacked_bytes` of `path` exceeds its limit."""
    if row_count > MAX_ROWS or unpacked_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_FILE_BYTES // 2**30} GB. "
            "Use part of it."
        )


def build_size_error(path: Path) -> InputError:
    return InputError(f"{path} does not fit in available memory. Use part of it.")
