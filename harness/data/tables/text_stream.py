"""Block-wise reading of plain, gzipped or zipped files."""

import codecs
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from harness.data.tables.limits import MAX_LINE_LENGTH, check_size
from harness.errors import InputError, format_error_cause

BLOCK_CHARACTERS, SAMPLE_BYTES = 2**23, 2**26
INVALID_BYTES = "\udcff"
"""A lone surrogate, which valid text never contains. It marks the line of a decoding error."""
codecs.register_error("harness.mark", lambda error: (INVALID_BYTES, error.end))


class DecodingError(InputError):
    """A file has bytes that are not valid in its encoding."""


@contextmanager
def suggest_encoding_option() -> Iterator[None]:
    """Add a hint about `--encoding` to a DecodingError. Use only where that option applies."""
    try:
        yield
    except DecodingError as error:
        raise InputError(
            f"{error} Or name its encoding with --encoding, such as cp1252 for Excel in Western "
            "Europe or America."
        ) from None


def check_encoding(encoding: str) -> None:
    """Raise InputError unless `encoding` is the name of a text encoding."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {encoding} is not a text encoding. Use a Python codec name, such as "
            "cp1252, cp1250, mac_roman, gbk or shift_jis."
        ) from None


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring a final .gz or .zip."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix


def read_blocks(path: Path, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Yield the lines of `path` in lists, without line endings.

    `encoding` applies unless the file is UTF-8, UTF-16 or UTF-32. Raises InputError if the file is
    unreadable, exceeds a size limit, or has bytes that do not decode.
    """
    if encoding != "utf-8" and _has_multibyte_utf8(path):
        encoding = "utf-8"
    character_count, line_count = 0, 0
    with open_streams(path) as (raw, data):
        file_size, unicode_form = path.stat().st_size, json.detect_encoding(data.peek(4))
        encoding = encoding if unicode_form == "utf-8" else unicode_form
        with io.TextIOWrapper(data, encoding, "harness.mark") as text:
            while block := text.read(BLOCK_CHARACTERS):
                rest = text.readline(MAX_LINE_LENGTH)
                if len(rest) == MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path} has a line of over {MAX_LINE_LENGTH:,} characters, which is the "
                        "limit. Check that it is the right file."
                    )
                block += rest
                if (index := block.find(INVALID_BYTES)) >= 0:
                    line_number = line_count + block.count("\n", 0, index) + 1
                    raise DecodingError(
                        f"{path}, line {line_number}: the bytes are not valid {encoding}. Correct "
                        "that line, or save the file as UTF-8."
                    )
                # Not splitlines(), which also breaks at characters that occur inside words.
                lines = block.removesuffix("\n").split("\n")
                character_count, line_count = character_count + len(block), line_count + len(lines)
                # Extrapolate, to fail early if a compressed file will exceed a limit.
                fraction = max(raw.tell(), 1) / max(file_size, 1)
                check_size(path, line_count / fraction, character_count / fraction)
                yield lines


def _has_multibyte_utf8(path: Path) -> bool:
    """Return whether the first `SAMPLE_BYTES` of `path` are valid UTF-8, and not all ASCII."""
    with open_streams(path) as (_, data):
        sample = data.read(SAMPLE_BYTES)
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < SAMPLE_BYTES)
    except UnicodeDecodeError:
        return False
    return not text.isascii()


@contextmanager
def open_streams(path: Path) -> Iterator[tuple[IO[bytes], Any]]:
    """Yield the raw file `path` and its decompressed content. A read error raises InputError."""
    try:
        with path.open("rb") as raw:
            match path.suffix.lower():
                case ".gz":
                    yield raw, gzip.GzipFile(fileobj=raw)
                case ".zip":
                    yield raw, _open_single_member(path, zipfile.ZipFile(raw))
                case _:
                    yield raw, raw
    except (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({format_error_cause(error)}). Copy or download it again."
        ) from error


def _open_single_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    # macOS adds a hidden file beside each one.
    members = [member for member in archive.infolist() if not member.is_dir()]
    files = [member for member in members if not Path(member.filename).name.startswith(".")]
    if len(files) != 1 or files[0].flag_bits & 1:
        raise InputError(f"{path} contains {len(files)} files or is encrypted. Unzip it.")
    return archive.open(files[0])
