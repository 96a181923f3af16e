"""The plug-in interface: `Method` and `Treatment`. It imports no torch, to keep planning fast."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from harness.config import Settings

if TYPE_CHECKING:
    import numpy as np
    from torch import Generator, Tensor

    from harness.data.requests import InputRequest
    from harness.data.tasks.task import Split, TaskKind
    from harness.models.base import Batch
    from harness.models.config import EncoderInfo
    from harness.models.model import Model
    from harness.training.config import TrainingSettings
    from harness.training.rng import RngStreams


@dataclass(frozen=True)
class Setup:
    """The argument of `Method.attach`."""

    model: Model
    train: Split
    training: TrainingSettings
    inputs: Mapping[str, Any]
    """The prepared data by role: `task`, and the requests of the encoder and the method."""
    generator: Generator
    """For the method's initial weights."""
    streams: RngStreams
    """For data that the method samples once. All runs of a seed get the same streams."""
    control_rng: np.random.Generator
    """For a control's permutation. Runs of the same draw get the same stream."""
    dev_examples: np.ndarray
    """The indices of the task's training examples that this run uses for development, if any."""


@dataclass(frozen=True)
class TaskPass:
    """One step's forward pass on the task, which a method's loss can reuse."""

    batch: Batch
    states: Mapping[int, Tensor]
    """Hidden states by layer: the last, and those in `Treatment.layers`."""
    labels: Tensor


class Treatment:
    """A method's training-time behavior. The base class adds nothing, and is the baseline."""

    layers: Sequence[int] = ()
    """The layers whose states the loss function reads, besides the last."""

    is_stateless = False
    """Whether it keeps nothing from round to round but the model's weights and `additions`.

    Only then does a long run save checkpoints, as it must end the same when it is resumed.
    """

    def __init__(self, examples: Split) -> None:
        self.examples = examples
        """The training examples."""

    def loss_function(self, streams: RngStreams, steps: int) -> Callable[[TaskPass], Tensor | None]:
        """Return the extra loss function for a round of `steps` steps.

        It is called at each step, and returns None or a loss that is summed over the batch.
        """
        return lambda task_pass: None

    def compute_diagnostics(self) -> dict[str, float]:
        """Return metrics of the trained model by name, to store in the run record."""
        return {}


@dataclass(frozen=True)
class Method(Settings):
    """The baseline. Any other method adds its settings as fields, and overrides `attach`."""

    name: ClassVar[str] = "none"
    version: ClassVar[int] = 1
    tuned: ClassVar[str | None] = None
    """The axis that is chosen on development data, and so does not make a cell of its own."""
    comparison_method: ClassVar[str | None] = None
    """The name of another method to compare with, if a study has both."""

    def get_input_requests(self) -> dict[str, InputRequest]:
        """Return the data to prepare, by its role in `Setup.inputs`."""
        return {}

    def is_permutation_control(self) -> bool:
        """Return whether this is a control with one random permutation per run."""
        return False

    def canonicalize(self, encoder: EncoderInfo) -> Self:
        """Reset the settings that have no effect on `encoder`, so that equal runs share an id."""
        return self

    def resolve_for_seed(self, seed_index: int) -> Self:
        """Return the settings for the study's seed at the 0-based `seed_index`."""
        return self

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        """Return why the method cannot run on this task `kind` and `encoder`, or None."""
        return None

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        """Estimate the training time per epoch, as a multiple of the baseline's."""
        return 1.0

    def compute_input_diagnostics(self, inputs: Mapping[str, Any]) -> dict[str, float]:
        """Return metrics of the prepared `inputs` by name, to store in the run record."""
        return {}

    def attach(self, setup: Setup) -> Treatment:
        """Add the method's modules to `setup.model`, and return its treatment."""
        return Treatment(setup.train)
