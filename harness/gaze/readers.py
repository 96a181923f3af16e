"""The `readers` axis: a named group of a corpus's readers, a random sample, or both."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from harness.data.corpora.corpus import Corpus
from harness.gaze.requests import ALL_READERS, ViewUnavailableError
from harness.hashing import compute_checksum

_SELECTION = re.compile(
    r"(?:(?P<group>.+):)??\s*(?P<count>all|[-+]?[\d.]+)(?:@(?P<draw>[0-9]+))?", re.IGNORECASE
)
_USAGE = (
    "Use all, a group such as L2, a count of at least 1 such as 12, or both, as in L2:12. Write a "
    "group whose name is a number as 0:all."
)


@dataclass(frozen=True)
class ReaderSelection:
    group: str | None = None
    count: int | None = None
    """The size of the sample from each corpus, or None for every reader of `group`."""
    draw: int | None = None
    """Identifies the sample. None leaves it to the run's seed."""

    @classmethod
    def parse(cls, text: str) -> "ReaderSelection":
        """Parse `all`, `GROUP` or `[GROUP:]COUNT[@DRAW]`. Raises ValueError with the remedy."""
        text = text.strip()
        if not (match := _SELECTION.fullmatch(text)):
            if not text or re.search("[:@,]", text):
                raise ValueError(_USAGE)
            return cls(text)
        group, count, draw = (
            match["group"] and match["group"].strip(),
            match["count"],
            match["draw"],
        )
        if count.lower() == ALL_READERS and draw is None:
            return cls(group)
        if not re.fullmatch("[1-9][0-9]*", count):
            raise ValueError(_USAGE)
        return cls(group, int(count), None if draw is None else int(draw))

    def __str__(self) -> str:
        group, count = self.group, str(self.count or ALL_READERS)
        if self.draw is not None:
            count += f"@{self.draw}"
        if group is None:
            return count
        is_ambiguous = _SELECTION.fullmatch(group) or re.search("[:@,]", group)
        return f"{group}:{count}" if self.count or is_ambiguous else group

    def resolve_draw(self, draw: int) -> "ReaderSelection":
        """Return the selection with `draw`, if it has a count and no draw."""
        is_open = self.count is not None and self.draw is None
        return replace(self, draw=draw) if is_open else self


def parse_readers(text: str) -> str:
    """Return the canonical form of a value of `readers`. Raises ValueError with the remedy."""
    return str(ReaderSelection.parse(text))


def resolve_reader_draw[M](method: M, draw: int) -> M:
    """Return the settings `method`, with `draw` in its `readers` if that leaves a draw open."""
    settings: Any = method
    selection = ReaderSelection.parse(settings.readers)
    resolved = selection.resolve_draw(draw)
    return method if resolved == selection else _replace_readers(settings, str(resolved))


@cache
def _replace_readers(method: Any, readers: str) -> Any:
    """Cached, so that runs share settings and their fingerprint."""
    return replace(method, readers=readers)


def select_readers(corpus: Corpus, readers: str) -> np.ndarray:
    """Return the sorted indices of the readers of `corpus` that the axis value `readers` selects.

    A draw ranks readers by a hash of their names, so its smaller samples are subsets of its larger
    ones. An open draw is draw 0. The group `all` is every reader, unless `corpus` has that group.

    Raises:
        ViewUnavailableError: `corpus` lacks the group, has too few readers for the count, or has a
            group whose name is the count.
    """
    selection, names = ReaderSelection.parse(readers), corpus.reader_names
    indices = list(range(len(names)))
    count = selection.count
    if selection.group is None and count and str(count) in corpus.group_sizes:
        raise ViewUnavailableError(
            f"has a reader group '{count}', so `readers: {count}` is ambiguous (write "
            f"{count}:all for the group, or all:{count} for a sample)"
        )
    if selection.group == ALL_READERS and ALL_READERS not in corpus.group_sizes:
        selection = replace(selection, group=None)
    if selection.group is not None:
        indices = [i for i in indices if corpus.reader_groups.get(names[i]) == selection.group]
        if not indices:
            groups = ", ".join(corpus.group_sizes) or "none; see `data add --column group=`"
            raise ViewUnavailableError(
                f"has no reader group '{selection.group}' (its groups: {groups})"
            )
    if count is not None:
        if len(indices) < count:
            scope = "" if selection.group is None else f" in the group '{selection.group}'"
            raise ViewUnavailableError(
                f"has fewer than {count:,} readers{scope} ({len(indices):,})"
            )
        indices.sort(key=lambda index: compute_checksum(selection.draw or 0, names[index]))
    return np.sort(indices[:count])


def find_unread_sentences(corpus: Corpus, reader_indices: np.ndarray) -> np.ndarray:
    """Return a mask of the sentences of `corpus` whose text none of `reader_indices` read."""
    trials, texts = corpus.trials, corpus.words["text"].to_numpy()
    read_texts = trials["text"][trials["reader"].isin(reader_indices)]
    return ~np.isin(texts[corpus.text.starts], read_texts)
