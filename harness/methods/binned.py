"""The settings shared by methods that read a view of reading measures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from harness.config import setting
from harness.data.requests import InputRequest
from harness.data.tasks.task import TaskKind
from harness.gaze.planting import PLANTED, plant_view
from harness.gaze.readers import parse_readers, resolve_reader_draw
from harness.gaze.requests import (
    ALL_READERS,
    ANY_MEASURE,
    Binning,
    EarlyDefinition,
    Level,
    Target,
    ViewRequest,
)
from harness.gaze.signals import (
    ARM_SIGNALS,
    SURPRISAL_SIGNALS,
    build_signal_view,
    compute_signal_diagnostics,
    list_signal_requests,
)
from harness.gaze.surprisal_inputs import CORPUS_COLUMN, DEFAULT_SURPRISAL_MODEL
from harness.models.config import EncoderInfo
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import parse_measures, split_measures
from harness.training.method import Method, Setup

SEEDS_PER_DRAW = 2
"""Each permutation runs under two seeds, which separates its variance from theirs."""
Signal = Literal[
    "gaze", "permuted", "surface", "surprisal", "residual", "permuted_residual", "planted"
]
GAZE_VALUE_AXES = ("measure", "view", "bins", "trim_start", "early")
"""The axes that select gaze values. A planted view replaces those, and so has none of them."""


def _parse_model(text: str) -> str:
    if not text:
        raise ValueError(f"Name a causal language model, or use {CORPUS_COLUMN}.")
    return CORPUS_COLUMN if text.lower() == CORPUS_COLUMN else text


@dataclass(frozen=True)
class BinnedMethod(Method):
    level: ClassVar[Level]
    """Whether `gaze_view` has bins per token or per word type."""
    reads_layout: ClassVar[bool] = False
    """Whether it takes a view's columns from its `layout`. If not, it expects six bins."""
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {
        "early": "first_pass",
        "readers": ALL_READERS,
    }

    corpus: str = "all"
    measure: str = field(default="early", metadata={"parse": parse_measures})
    view: str = setting("mean", choices=AGGREGATIONS)
    signal: Signal = "gaze"
    bins: Binning = "quantile"
    trim_start: bool = True
    """Where a corpus has fixations only, start each trial at the leftmost of its first four."""
    early: EarlyDefinition = "first_pass"
    """With `paper`, Early is the selective go-past time in a corpus that has it, as GECO does."""
    strength: float = setting(1.0, ge=0, le=1)
    """With `signal: planted`, the fraction of types or tokens that get label information."""
    readers: str = field(default=ALL_READERS, metadata={"parse": parse_readers})
    """A group of readers, a count that the seed draws, or both."""
    surprisal_model: str = field(default=DEFAULT_SURPRISAL_MODEL, metadata={"parse": _parse_model})
    """A causal language model, or `corpus` for the corpus's own surprisal column."""

    @classmethod
    def supports_planting(cls) -> bool:
        """Return False for a plug-in that redefines `strength` as a setting of its own."""
        return cls._inherits_field("strength")

    @classmethod
    def _inherits_field(cls, name: str) -> bool:
        # Not by the identity of the fields: a class that is pickled by value has copies of them.
        return next(base for base in cls.__mro__ if name in vars(base)) is BinnedMethod

    def get_axes(self) -> dict[str, Any]:
        """Omit the axes that have no effect under `signal`, so that equal runs share an id."""
        axes = super().get_axes()
        if self.signal not in SURPRISAL_SIGNALS and self._inherits_field("surprisal_model"):
            del axes["surprisal_model"]
        if self.signal == PLANTED:
            if self._inherits_field("readers"):
                del axes["readers"]
            return {axis: value for axis, value in axes.items() if axis not in GAZE_VALUE_AXES}
        if self.supports_planting():
            del axes["strength"]
        return axes

    def get_view_request(self) -> ViewRequest:
        """Return the request for the real view, from which every `signal` is derived."""
        if self.signal == PLANTED:
            return ViewRequest(self.corpus, ANY_MEASURE, "mean", self.level)
        request = ViewRequest(
            self.corpus, self.measure, self.view, self.level, self.bins, self.trim_start, self.early
        )
        return (
            replace(request, readers=self.readers) if self._inherits_field("readers") else request
        )

    def resolve_for_seed(self, seed_index: int) -> Self:
        return resolve_reader_draw(self, seed_index) if self._inherits_field("readers") else self

    def get_input_requests(self) -> dict[str, InputRequest]:
        return list_signal_requests(self.signal, self.get_view_request(), self.surprisal_model)

    def compute_input_diagnostics(self, inputs: Mapping[str, Any]) -> dict[str, float]:
        return compute_signal_diagnostics(self.signal, inputs)

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        if len(split_measures(self.measure)) > 1 and not self.reads_layout:
            return f"{self.name} reads one measure at a time"
        return None

    def is_permutation_control(self) -> bool:
        return self.signal not in ARM_SIGNALS

    def gaze_view(self, setup: Setup) -> Any:
        """Return the `TokenView` or `TypeView` of `level`, or the control that `signal` names."""
        if self.signal == PLANTED:
            task, rng = setup.inputs["task"], setup.streams.numpy(PLANTED)
            return plant_view(setup.inputs["gaze"], task, setup.dev_examples, self.strength, rng)
        return build_signal_view(self.signal, setup.inputs, setup.control_rng)


@dataclass(frozen=True)
class GazeMethod(BinnedMethod):
    """A method that reads its view through `layout`, and so takes any target and measures."""

    reads_layout: ClassVar[bool] = True
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {"target": "bins"}

    target: Target = "bins"
    """With `continuous`, a word has each measure's standardized value instead of its bin."""

    def get_axes(self) -> dict[str, Any]:
        axes = super().get_axes()
        if self.target == "continuous":
            axes.pop("bins", None)
        return axes

    def get_view_request(self) -> ViewRequest:
        return replace(super().get_view_request(), target=self.target)
