"""Derive reader names from file paths, for corpora with separate files for each reader."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.data.tables.table import Table
from harness.errors import InputError

SOURCE_NAME = "(file name)"
_EXTENSIONS = re.compile(r"(\.[^\W\d_]\w*)?(\.gz|\.zip)?$", re.IGNORECASE)
_TOKEN_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])")


def assign_readers(groups: Sequence[Sequence[Table]], pattern: str | None) -> list[Table]:
    """Return the tables of `groups`, each with the `reader` that its path names.

    Args:
        groups: The tables of each kind, such as words and fixations.
        pattern: A regular expression whose first group, or else whole match, is the reader.
            Without it, the reader is the file name less its extension. If there are several groups,
            it is also less the leading and trailing parts that all names of its group have.

    Raises:
        InputError: `pattern` is invalid or does not match, the files all have one name, or a table
            has several readers.
    """
    tables: list[Table] = []
    for group in groups:
        paths = [table.path for table in group]
        if pattern is not None:
            names = [_match_reader(path, pattern) for path in paths]
        else:
            names = [_EXTENSIONS.sub("", path.name, count=1) for path in paths]
            if len({path.parent for path in paths}) > 1 == len(set(names)):
                raise InputError(
                    f"--reader-from-filename: every file is named {paths[0].name}. Take the reader "
                    "from the directory with --reader-pattern '([^/]+)/[^/]+$'."
                )
            if len(groups) > 1 and len(set(names)) > 1:
                names = _strip_common_tokens(names)
        tables += map(_assign_reader, group, names)
    return tables


def _match_reader(path: Path, pattern: str) -> str:
    try:
        match = re.search(pattern, path.name) or re.search(pattern, path.absolute().as_posix())
    except re.error as error:
        raise InputError(f"--reader-pattern {pattern} is no regular expression: {error}.") from None
    if not (match and (name := match[1 if match.re.groups else 0])):
        raise InputError(f"--reader-pattern {pattern} matches no reader in {path}.")
    return name


def _strip_common_tokens(names: list[str]) -> list[str]:
    tokens = [_TOKEN_BOUNDARY.split(name) for name in names]
    start = len(os.path.commonprefix(tokens))  # noqa: RUF071
    end = len(os.path.commonprefix([parts[start:][::-1] for parts in tokens]))  # noqa: RUF071
    return ["".join(parts[start : len(parts) - end]) for parts in tokens]


def _assign_reader(table: Table, name: str) -> Table:
    if "reader" in table and (count := len(set(table.cells["reader"].unique()) - {""})) > 1:
        raise InputError(
            f"{table.path} has {count:,} readers in '{table.sources['reader']}', which its file "
            "name would merge. Omit --reader-from-filename and --reader-pattern."
        )
    return replace(table.assign(reader=name), sources={**table.sources, "reader": SOURCE_NAME})
