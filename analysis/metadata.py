"""Metadata of a set of results: its study or table, tasks, corpora and software versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from harness.analysis.multiple_testing import MIN_SEEDS


def select_fields(record_type: Any, content: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `content` that are fields of the dataclass `record_type`.

    A stored record may have keys of a later version, and lack those that have defaults.
    """
    return {f.name: content[f.name] for f in fields(record_type) if f.name in content}


@dataclass(frozen=True)
class TaskMetadata:
    title: str
    metric: str
    sizes: Sequence[int]
    """Train, development and test examples, with all labels."""
    test_units: int
    majority_score: float
    kind: str
    caveat: str
    credit: str
    checksum: str
    language: str | None = None
    drawn_sizes: Sequence[Sequence[int]] = ()
    """The distinct sizes of the runs' training sets, and of their development sets."""
    has_dev_split: bool = True
    """If not, each seed holds out its development examples from the training split."""


@dataclass(frozen=True)
class CorpusMetadata:
    readers: int
    texts: int
    words: int
    notes: Mapping[str, int]
    credit: str
    checksum: str
    fixations: int = 0
    caveat: str = ""
    language: str | None = None
    early: Sequence[str] | None = None
    """The columns that were read as Early. None in a manifest that predates this field."""


@dataclass(frozen=True)
class TableMetadata:
    """The settings and columns of `harness compare`."""

    baseline: str
    metric: str
    lower_is_better: bool
    per_example: bool
    used_columns: Sequence[str]
    ignored_columns: Sequence[str]
    has_predictions: bool = False
    """Whether `metric` was computed from predictions, and so is out of 100."""


@dataclass(frozen=True)
class Metadata:
    """Field names are the stored keys of a manifest, down to `versions`."""

    name: str
    seeds: Sequence[Any]
    alpha: float
    margins: Mapping[str, float] = field(default_factory=dict)
    description: str = ""
    model_seed: int | None = None
    simulation: int | None = None
    study_file: str = ""
    primary_effects: Sequence[str] = ()
    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    replaced: Sequence[str] = ()
    """The `--set` options."""
    tuned_axes: Sequence[str] = ()
    searched_axes: Sequence[str] = ()
    example: dict[str, Any] | None = None
    """One sentence's binned gaze, for a figure."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    data_notes: Sequence[str] = ()
    tasks: Mapping[str, TaskMetadata] = field(default_factory=dict)
    corpora: Mapping[str, CorpusMetadata] = field(default_factory=dict)
    resources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The credit and checksum of each encoder, vector file and WordNet."""
    is_staged: bool = False
    """Whether the study has `allocation: staged`."""
    budget_hours: float | None = None
    """The latest sweep's `--budget`."""
    display_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By axis, the name that the report shows for a value. Keys are `str(value).lower()`."""
    decoders: Sequence[str] = ()
    """The values of `encoder` that are causal language models."""
    predictor_learning_rates: Mapping[str, float] = field(default_factory=dict)
    """By `predictor_encoder`, the rate that `predictor_learning_rate: auto` denotes."""
    versions: Mapping[str, str] = field(default_factory=dict)

    target_gain: float | None = None
    """The effect size for which `seeds_needed` is computed, instead of the margin."""
    setting_axes: Sequence[str] = ()
    """The columns of the cells frame that hold settings, including those left at their defaults."""
    diagnostics: Sequence[str] = ()
    """The columns of the runs frame that hold their methods' diagnostics."""
    known_faults: Mapping[str, str] = field(default_factory=dict)
    """The description of each known fault that some run has."""
    cautions: Sequence[str] = ()
    table: TableMetadata | None = None
    """None for a study."""
    min_seeds: int = MIN_SEEDS
    """The seeds that a verdict needs."""

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Parse a manifest's `content`, ignoring unknown keys."""
        values = select_fields(cls, content)
        for key, record_type in (("tasks", TaskMetadata), ("corpora", CorpusMetadata)):
            values[key] = {
                name: record_type(**select_fields(record_type, entry))
                for name, entry in content[key].items()
            }
        return cls(**values)

    def get_display_name(self, axis: str, value: Any, default: str | None = None) -> str:
        """Return the study's display name for `value` of `axis`, else `default` or `str(value)`.

        A value such as `provo+ucl` that has no name of its own takes those of its parts.
        """
        names, text = self.display_names.get(axis, {}), str(value)
        parts = [text] if text.lower() in names else text.split("+")
        if default is not None and not any(part.lower() in names for part in parts):
            return default
        return "+".join(names.get(part.lower(), part) for part in parts)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored fields, as JSON values."""
        names = [f.name for f in fields(self)]
        for name in ("display_names", "decoders", "predictor_learning_rates"):
            if not getattr(self, name):  # omitted, so that a study without them keeps its plan id
                names.remove(name)
        return {name: getattr(self, name) for name in names[: names.index("versions") + 1]} | {
            "tasks": {name: vars(task) for name, task in self.tasks.items()},
            "corpora": {name: vars(corpus) for name, corpus in self.corpora.items()},
        }
