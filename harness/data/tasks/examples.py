"""Labeled examples: the intermediate representation between a user's files and a `Task`."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError


class Example(NamedTuple):
    sentences: list[list[str]]
    """The words of one sentence, or of two."""
    labels: list[str]
    """As written: one for each word in tagging, and otherwise one."""
    lines: list[int]
    """The line number of each label."""
    unit: str = ""
    """The id of its document or group, or empty."""


@dataclass
class Examples:
    """The examples of one split."""

    path: Path
    rows: list[Example]
    layout: str = ""
    """A description of the columns that were read."""
    notes: dict[str, int] = field(default_factory=dict)
    """Counts of dropped or changed items, by description."""
    label_column: str = ""
    """The name of the labels' column, in a table."""

    def list_labels(self) -> Iterator[str]:
        return (label for row in self.rows for label in row.labels)

    def build_error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")

    def build_label_error(self, label: str, cause: str) -> InputError:
        """Return an InputError for `cause` at the first line that has `label`."""
        lines = (row.lines[row.labels.index(label)] for row in self.rows if label in row.labels)
        return self.build_error(min(lines), cause)

    def compose_accents(self) -> None:
        """Normalize every word to Unicode NFC in place, so that equivalent encodings are equal."""
        for words in (words for row in self.rows for words in row.sentences):
            words[:] = [unicodedata.normalize("NFC", word) for word in words]

    def relabel(self, names: dict[str, str]) -> None:
        """Replace each label with its value in `names`, in place."""
        for row in self.rows:
            row.labels[:] = [names[label] for label in row.labels]


Splits = dict[str, Examples]
"""By name: train, dev if there is one, and test."""
