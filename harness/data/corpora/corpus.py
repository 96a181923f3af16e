"""The canonical representation of a gaze corpus."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from harness.data.corpora.near_copies import find_original_texts
from harness.data.text import Text
from harness.hashing import compute_checksum
from harness.registries.measures import MEASURES

OFF_WORD = -1
TIME_COLUMNS = ("first_pass", "total", "selective_go_past")


@dataclass(frozen=True, eq=False)
class Corpus:
    words: pd.DataFrame
    """A row for each running word, in reading order: `word`, and `text` and `sentence` from 0.

    It may also have the corpus's own `surprisal`, NaN where missing.
    """
    measures: pd.DataFrame | None
    """`reader`, `word` (a row of `words`), and `first_pass` and/or `total` in milliseconds.

    It may also have `selective_go_past`.
    """
    fixations: pd.DataFrame | None
    """`reader`, `text`, `word` (or OFF_WORD) and `duration`: sorted by trial, then time.

    It may also have `screen`, for texts that were shown on several screens.
    """
    credit: str
    notes: dict[str, int]
    """Maps each cleaning step applied during parsing to its count."""
    text_names: list[str]
    reader_names: list[str] = field(default_factory=list)
    caveat: str = ""
    """How its size differs from the published one, if it does."""
    language: str | None = None
    """Its ISO 639 code, if stated. It is not part of `checksum`."""
    checks_first_pass: bool = False
    """Whether `fixations` correct the `first_pass` of `measures`. It then has both."""
    extra_measures: pd.DataFrame | None = None
    """`reader`, `word`, and a column for each other measure that was given, NaN where missing."""
    reader_groups: dict[str, str] = field(default_factory=dict)
    """The group of each reader that has one, by name."""
    unused_columns: list[str] = field(default_factory=list)
    """The numeric columns of a custom corpus's source files that were not read."""

    @property
    def sizes(self) -> dict[str, int]:
        tables = self.measures, self.fixations, self.extra_measures
        recordings = [table for table in tables if table is not None]
        return {
            "readers": len({reader for table in recordings for reader in table["reader"].unique()}),
            "texts": len(self.text_names),
            "words": len(self.words),
            "fixations": 0 if self.fixations is None else len(self.fixations),
        }

    @property
    def group_sizes(self) -> dict[str, int]:
        """The reader count of each group, sorted by name."""
        return dict(sorted(Counter(self.reader_groups.values()).items()))

    @property
    def custom_measures(self) -> list[str]:
        names = [] if self.extra_measures is None else self.extra_measures.columns[2:]
        return [name for name in names if name not in MEASURES]

    @property
    def is_aggregated(self) -> bool:
        """Whether it is a corpus of means over readers: one value a word, and no fixations."""
        return len(self.reader_names) == 1 and self.fixations is None

    @property
    def trials(self) -> pd.DataFrame:
        """The distinct `reader` and `text` pairs that have reading measures, sorted."""
        tables = self.measures, self.fixations, self.extra_measures
        table = next(table for table in tables if table is not None)
        word_texts = self.words["text"].to_numpy()
        is_by_fixation = table is self.fixations
        texts = table["text"] if is_by_fixation else word_texts[table["word"]]
        stride = len(self.text_names)
        keys = np.sort(pd.unique(table["reader"].to_numpy() * stride + np.asarray(texts)))
        return pd.DataFrame({"reader": keys // stride, "text": keys % stride})

    @property
    def has_selective_go_past(self) -> bool:
        return self.measures is not None and "selective_go_past" in self.measures

    @cached_property
    def text(self) -> Text:
        ends = np.cumsum(np.bincount(self.words["sentence"]))[:-1]
        return Text.from_spaced_words(
            [words.tolist() for words in np.split(self.words["word"].to_numpy(), ends)]
        )

    @property
    def has_first_pass_and_fixations(self) -> bool:
        has_first_pass = self.measures is not None and "first_pass" in self.measures
        return has_first_pass and self.fixations is not None

    @cached_property
    def original_texts(self) -> np.ndarray:
        """For each text, the index of the first text that it nearly repeats, or else its own."""
        return find_original_texts(self.words)

    @cached_property
    def sentence_splits(self) -> np.ndarray:
        """The split of each sentence. Of every ten texts, the first is test and the last is dev.

        A near-copy has the split of its original. If that leaves no dev text, as when each item has
        adjacent versions, only the originals are counted.
        """
        indices = self.original_texts
        if not (indices % 10 == 9).any():
            indices = pd.factorize(indices)[0]
        texts = self.words["text"].to_numpy()[self.text.starts]
        return np.array(["test", *["train"] * 8, "dev"])[indices[texts] % 10]

    @property
    def training_sentences(self) -> np.ndarray:
        return self.sentence_splits == "train"

    @cached_property
    def checksum(self) -> str:
        """Identifies the recordings, whichever optional standard columns were read with them."""
        tables = [table for table in (self.measures, self.fixations) if table is not None]
        if self.extra_measures is not None and not tables:
            tables = [self.extra_measures]
        elif self.extra_measures is not None and self.custom_measures:
            tables.append(self.extra_measures[["reader", "word", *self.custom_measures]])
        return compute_checksum(
            self.words["word"].tolist(),
            self.words[["text", "sentence"]].to_numpy(),
            [list(table.columns) for table in tables],
            *map(convert_to_hashable_array, tables),
            *(["checks first pass"] if self.checks_first_pass else []),
        )

    @cached_property
    def content_checksum(self) -> str:
        """Covers all that a view or a selection of readers can depend on."""
        tables = [self.words.filter(["surprisal"]), self.extra_measures]
        return compute_checksum(
            self.checksum,
            self.reader_names,
            self.reader_groups,
            [list(table.columns) for table in tables if table is not None],
            *(convert_to_hashable_array(table) for table in tables if table is not None),
        )


def convert_to_hashable_array(table: pd.DataFrame) -> np.ndarray:
    """Return the numeric `table` with infinity for NaN, whose bits differ between platforms."""
    return table.fillna(np.inf).to_numpy(float)
