"""The eight GLUE tasks of Deng et al., from the original TSV files or as `datasets` gives them.

GLUE's test labels are not public, so its development set is the test set here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.downloads.sources import GLUE_SIZES, SOURCES
from harness.data.files import require_file
from harness.data.tables.table import read_table
from harness.data.tasks.task import Split, Task, describe_size_mismatch
from harness.data.text import Text, split_words
from harness.errors import InputError, format_error_cause

BINARY = ("0", "1")
ENTAILMENT = ("entailment", "not_entailment")


@dataclass(frozen=True)
class GlueTask:
    title: str
    """Also the name of its directory."""
    metric: str
    sentences: Sequence[str]
    label: str = "label"
    labels: Sequence[str] = BINARY
    """As the files write them, in the order of the integers that `datasets` gives."""
    hub_sentences: Sequence[str] = ()
    """The columns in `datasets`, where they differ."""
    test_suffix: str = ""
    implied_header: Sequence[str] = ()
    unit_is_premise: bool = False

    @property
    def is_regression(self) -> bool:
        return self.metric == "spearman"

    @property
    def official_sizes(self) -> tuple[int, int]:
        return GLUE_SIZES[self.title]

    @property
    def stems(self) -> tuple[str, str]:
        """The file stems of the training and test sets."""
        return "train", f"dev{self.test_suffix}"

    def read(self, directory: Path) -> Task:
        """Read the task from the TSV or Parquet files in `directory`, or raise InputError."""
        source = SOURCES[f"glue/{self.title}"].download_instructions
        paths = [
            require_file(directory, f"{stem}.tsv", f"{stem}.parquet", source=source)
            for stem in self.stems
        ]
        train, test = (
            self._read_parquet(path) if path.suffix == ".parquet" else self._read_tsv(path)
            for path in paths
        )
        if len(train) < 20 or len(test) < 2:
            raise InputError(
                f"{directory}: too few rows ({len(train)} training, {len(test)} test); the minimum "
                "is 20 and 2. Replace the files with complete copies."
            )
        return Task(
            self.title,
            "regression" if self.is_regression else "classification",
            self.metric,
            ("score",) if self.is_regression else self.labels,
            train,
            None,
            test,
            "GLUE (Wang et al. 2018), mixed terms",
            describe_size_mismatch((train, test), self.official_sizes, "rows"),
        )

    def _read_tsv(self, path: Path) -> Split:
        columns = [*self.sentences, self.label]
        table = read_table(path, columns, literal_quotes=True, implied_header=self.implied_header)
        if self.is_regression:
            labels = table.parse_numbers(self.label, may_be_thousands=False)
            is_invalid, expected = ~((labels >= 0) & (labels <= 5)), "a number from 0 to 5"
        else:
            labels = pd.Index(self.labels).get_indexer(
                table.cells[self.label].str.lower().str.removesuffix(".0")
            )
            is_invalid, expected = labels < 0, " or ".join(self.labels)
        table.raise_on_invalid_rows(
            is_invalid, lambda row: f"the label is '{row[self.label]}'. Use {expected}."
        )
        # QQP has a few empty questions. A majority indicates misaligned columns.
        is_empty = table.cells[list(self.sentences)] == ""
        table.raise_on_invalid_rows(
            is_empty.any(axis=1) & (is_empty.mean().max() > 0.5),
            lambda row: "the sentence is empty. Check the columns.",
        )
        return self._build_split(table.cells[list(self.sentences)], labels)

    def _read_parquet(self, path: Path) -> Split:
        columns = list(self.hub_sentences or self.sentences)
        try:
            frame = pd.read_parquet(path)[[*columns, "label"]]
            labels = frame["label"].to_numpy(float)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{path} is not {self.title} as `datasets` gives it ({format_error_cause(error)}). "
                "Fetch it again."
            ) from error
        if self.is_regression:
            is_valid = (labels >= 0) & (labels <= 5)
        else:
            is_valid = np.isin(labels, range(len(self.labels)))
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise InputError(
                f"{path}, row {row + 1}: {labels[row]:g} is not a label of {self.title}. Use the "
                "training and validation splits, as the test split has no labels."
            )
        return self._build_split(frame[columns].fillna("").astype(str), labels)

    def _build_split(self, sentences: pd.DataFrame, labels: np.ndarray) -> Split:
        text = Text.from_spaced_words(
            list(map(split_words, sentences.to_numpy().ravel())), sentences.shape[1]
        )
        units = np.arange(len(labels))
        if self.unit_is_premise:
            units = pd.factorize(sentences.iloc[:, 0].str.strip())[0]
        return Split(text, labels.astype(np.float32 if self.is_regression else np.int64), units)


_PAIR = ("sentence1", "sentence2")
GLUE = {
    "mnli": GlueTask(
        "MNLI",
        "accuracy",
        _PAIR,
        label="gold_label",
        labels=("entailment", "neutral", "contradiction"),
        hub_sentences=("premise", "hypothesis"),
        test_suffix="_matched",
        unit_is_premise=True,
    ),
    "qqp": GlueTask("QQP", "f1", ("question1", "question2"), "is_duplicate"),
    "qnli": GlueTask("QNLI", "accuracy", ("question", "sentence"), labels=ENTAILMENT),
    "sst2": GlueTask("SST-2", "accuracy", ("sentence",)),
    "cola": GlueTask(
        "CoLA",
        "matthews",
        ("sentence",),
        implied_header=("source", "label", "mark", "sentence"),
    ),
    "stsb": GlueTask("STS-B", "spearman", _PAIR, "score"),
    "mrpc": GlueTask("MRPC", "f1", ("#1 String", "#2 String"), "Quality", hub_sentences=_PAIR),
    "rte": GlueTask("RTE", "accuracy", _PAIR, labels=ENTAILMENT),
}
