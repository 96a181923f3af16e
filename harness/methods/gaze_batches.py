"""The base of methods that add a loss on batches of the gaze corpus to the task's steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from harness.config import setting
from harness.data.text import Text
from harness.gaze.requests import Level
from harness.gaze.surface_model import compute_surface_loss
from harness.gaze.views import TokenView
from harness.methods.binned import GazeMethod
from harness.training.batching import count_batches, sample_training_batches
from harness.training.method import Setup, TaskPass, Treatment
from harness.training.rng import RngStreams

if TYPE_CHECKING:
    from torch import Tensor, nn

    from harness.models.base import Batch
    from harness.models.model import TokenizedText
    from harness.models.rng import TrainingRng

MAX_SCORED_WORDS = 5000


@dataclass(frozen=True)
class GazeBatchMethod(GazeMethod):
    """The weight and the dose of a loss on the gaze corpus's tokens."""

    level: ClassVar[Level] = "token"
    tuned: ClassVar[str] = "lambda"

    lambda_: float = setting(1.0, ge=0, le=1e6)
    ratio: float | Literal["paper"] = setting(1.0, gt=0, le=1000)
    """Gaze words per task word. `paper` reads the whole corpus in each pass."""
    gaze_passes: float | Literal["none"] = setting(2.0, gt=0, le=1e6)
    """The maximum number of passes over the corpus in a run, which lowers `ratio` if necessary.

    With more, the model memorises hard labels, and that costs task accuracy with or without gaze.
    """

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        return {"gaze_passes": "none"} if cell.get("ratio") == "paper" else {}

    def resolve_ratio(self, view: TokenView, train_words: float) -> float:
        """Return the gaze words per task word, before `gaze_passes` limits it."""
        return len(view.counts) / train_words if self.ratio == "paper" else self.ratio

    def limit_ratio(self, view: TokenView, train_words: float, task_passes: int) -> float:
        """Return the gaze words per task word in a run of `task_passes` passes over the task."""
        ratio = self.resolve_ratio(view, train_words)
        if self.gaze_passes == "none":
            return ratio
        return min(ratio, self.gaze_passes * len(view.counts) / (task_passes * train_words))


class GazeBatchTreatment(Treatment):
    """Schedules the gaze batches, weights their loss, and scores the fit on held-out gaze.

    Args:
        method: The settings.
        setup: The run's setup.
        module: One of `setup.model.additions`. It gets a buffer that counts the words read.
    """

    is_stateless = True

    def __init__(self, method: GazeBatchMethod, setup: Setup, module: nn.Module) -> None:
        import torch

        super().__init__(setup.train)
        view: TokenView = method.gaze_view(setup)
        self.view, self.model, self.task_text = view, setup.model, setup.inputs["task"].train.text
        self._precision, device = setup.training.precision, setup.model.encoder.device
        self._tokenized = setup.model.tokenize(view.text, known_words_only=True)
        self._targets = torch.tensor(self.build_training_targets(), device=device)

        training, task_words = setup.training, len(setup.train.text.tokens)
        task_passes = training.epochs * training.count_passes(len(setup.train))
        ratio = method.limit_ratio(view, task_words, task_passes)
        words_per_step = ratio * task_words / count_batches(len(setup.train), training.batch_size)
        # Batches hold whole sentences, so they are rounded up and some steps have none.
        self._batch_size = math.ceil(words_per_step / view.text.lengths.mean())
        words_per_batch = len(view.counts) / count_batches(len(view.text), self._batch_size)
        self._batches_per_step = min(1.0, words_per_step / words_per_batch)
        # A sentence task has one label for many words, so its gaze loss is scaled to match.
        self._weight = method.lambda_ * len(setup.train.labels) / task_words
        # If one batch per step gives fewer words than requested, the loss weight compensates.
        self._weight *= max(1.0, words_per_step / words_per_batch)
        self._dose = ratio * self.count_labels_per_word()
        # A buffer, so that it is restored with the checkpoint and with the best weights.
        self._words_read = torch.zeros((), dtype=torch.int64, device=device)
        module.register_buffer("words_read", self._words_read)

    def compute_outputs(
        self, tokenized: TokenizedText, batch: Batch, training_rng: TrainingRng | None
    ) -> Tensor:
        """Return the model's outputs for each word of `batch`."""
        raise NotImplementedError

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of `outputs` on rows of `build_targets`, summed over the words."""
        raise NotImplementedError

    def build_targets(self, rows: np.ndarray) -> np.ndarray:
        """Return the targets for `rows` of `view`, with one label a word."""
        return self.view.layout.normalize(rows)

    def build_training_targets(self) -> np.ndarray:
        """Return the targets of the training text of `view`."""
        return self.build_targets(self.view.counts)

    def count_labels_per_word(self) -> float:
        """Return the mean number of labels of a word in `build_training_targets`."""
        return 1.0

    def compute_reference_loss(self) -> float:
        """Return the loss per held-out word of a model of word length and frequency."""
        return compute_surface_loss(self.view, self.task_text)

    def compute_held_out_metrics(self, outputs: Tensor) -> dict[str, float]:
        """Return further diagnostics of the `outputs` for the held-out text of `view`."""
        return {}

    def loss_function(self, streams: RngStreams, steps: int) -> Callable[[TaskPass], Tensor | None]:
        from harness.models.rng import TrainingRng

        encoder, order_rng = self.model.encoder, streams.numpy("order")
        training_rng = TrainingRng((streams / "noise").seed, encoder.device)
        lengths = self.view.text.lengths
        # Evenly spaced steps from a random phase, so that short rounds also get the mean dose.
        batches_due = order_rng.random() + self._batches_per_step * np.arange(steps + 1)
        has_batch = np.diff(batches_due.astype(int)) > 0
        batches = iter(
            sample_training_batches(
                lengths, self._batch_size, int(has_batch.sum()), order_rng, encoder.pads_input
            )
        )
        schedule = iter(has_batch)

        def compute_step_loss(task_pass: TaskPass) -> Tensor | None:
            if not next(schedule):
                return None
            batch = self._tokenized.build_batch(next(batches))
            self._words_read += len(batch.words)
            outputs = self.compute_outputs(self._tokenized, batch, training_rng)
            return self._weight * self.compute_loss(outputs, self._targets[batch.words])

        return compute_step_loss

    def compute_diagnostics(self) -> dict[str, float]:
        """Return the dose, and the model's fit to its training labels and to held-out gaze."""
        view = self.view
        # A sample bounds the cost on a large corpus. The stride spreads it over all texts.
        sample = np.arange(0, len(view.text), math.ceil(len(view.counts) / MAX_SCORED_WORDS))
        train_loss, _ = self._evaluate_text(
            view.text.select(sample), view.counts[view.text.get_word_indices(sample)]
        )
        held_out_loss, outputs = self._evaluate_text(view.held_out_text, view.held_out_counts)
        return self.compute_held_out_metrics(outputs) | {
            "gaze_loss": held_out_loss,
            "gaze_head_advantage": self.compute_reference_loss() - held_out_loss,
            "gaze_train_loss": train_loss,
            "gaze_dose": self._dose,
            "gaze_passes_done": int(self._words_read) / len(view.counts),
        }

    def _evaluate_text(self, text: Text, rows: np.ndarray) -> tuple[float, Tensor]:
        """Return the loss per word of `text` on its `rows`, and the outputs."""
        from harness.training.loop import compute_outputs

        tokenized = self.model.tokenize(text, known_words_only=True)
        head = partial(self.compute_outputs, tokenized, training_rng=None)
        outputs = compute_outputs(self.model, tokenized, self._precision, head)
        targets = outputs.new_tensor(self.build_targets(rows))
        return float(self.compute_loss(outputs, targets)) / len(rows), outputs
