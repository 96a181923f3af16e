"""Reader of the data frames in R's .rda, .RData and .rds files."""

import re
import warnings
from pathlib import Path

import pandas as pd

from harness.data.tables.header import Cells, ColumnSpec, normalize_column_name
from harness.data.tables.text_stream import DecodingError
from harness.data.tables.typed import convert_frame_to_cells
from harness.errors import InputError, format_error_cause

MIN_MATCHING_COLUMNS = 2
"""A workspace may also hold lookup tables, which share one key column with the data."""


def is_r_data(path: Path) -> bool:
    """Return whether `path` has the extension of an R file. Its content is usually compressed."""
    return bool(re.search(r"\.(rda|rdata|rds)(\.gz)?$", path.name, re.IGNORECASE))


def read_r_frames(path: Path, encoding: str = "utf-8") -> dict[str, pd.DataFrame]:
    """Return the data frames in the R file `path`, by name. No R code is run.

    Args:
        path: A workspace, or a single data frame or named list of them.
        encoding: The encoding of strings for which the file states none.

    Raises:
        InputError: The file is invalid, or a string is not valid in its encoding.
    """
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):  # unknown R classes, such as tibbles
            # rdata only warns of an undecodable string, and returns its bytes.
            warnings.filterwarnings("error", "Exception while decoding", UserWarning)
            parsed = rdata.parser.parse_file(path)
            stated = parsed.extra.encoding if encoding == "utf-8" else None
            content = rdata.conversion.convert(parsed, default_encoding=stated or encoding)
    except UserWarning:
        raise DecodingError(
            f"{path} has a string that is not valid {encoding}. Save it as UTF-8."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # rdata raises arbitrary exception types for invalid files
        raise InputError(
            f"{path} cannot be read as R data ({format_error_cause(error)}). Copy it again, or "
            "save its data frame alone with saveRDS."
        ) from None
    objects = content if isinstance(content, dict) else {path.stem: content}
    return {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}


def read_r_table(path: Path, column_spec: ColumnSpec, encoding: str, name: str | None) -> Cells:
    """Return the `column_spec` columns of the data frame `name`, or of the one that has them.

    Raises InputError if `path` is invalid, or no data frame or several match.
    """
    frames = read_r_frames(path, encoding)
    if not frames:
        raise InputError(f"{path} holds no data frame. Save the table as one.")
    requested = set(map(normalize_column_name, [*column_spec.required, *column_spec.optional]))
    matches = (
        [name]
        if name
        else [
            key
            for key, frame in frames.items()
            if len(requested & {normalize_column_name(str(column)) for column in frame})
            >= MIN_MATCHING_COLUMNS
        ]
        or list(frames)
    )
    if len(matches) > 1 or matches[0] not in frames:
        raise InputError(
            f"{path} holds the data frames {', '.join(frames)}. For a gaze corpus, name each one "
            "to read with --data-frame. Otherwise save it alone."
        )
    try:
        return convert_frame_to_cells(path, frames[matches[0]], column_spec)
    except TypeError:  # factorize cannot hash the elements of a list column
        raise InputError(f"{path}: a needed column holds lists. Unnest it.") from None
