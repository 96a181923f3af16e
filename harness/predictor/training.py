"""Training of the gaze predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.gaze.views import TokenView
from harness.models.gaze_loss import compute_gaze_loss
from harness.models.rng import TrainingRng
from harness.predictor.config import PredictorSettings
from harness.predictor.model import GazePredictor
from harness.training.batching import count_batches, sample_training_batches
from harness.training.config import TrainingSettings
from harness.training.optimizer import Optimizer
from harness.training.prerequisite import Artifact
from harness.training.rng import RngStreams
from harness.training.runtime import enable_determinism

BATCH_SIZE = 16
PATIENCE = 2
"""Training ends after this many epochs without a lower validation loss."""


class PredictorTraining:
    """Trains a predictor of the training rows of `view`. The arguments are `GazePredictor`'s.

    Early stopping reads some of those rows too. The held-out rows are real gaze even in a control,
    so they select nothing, and only give the result's `held_out_loss`.
    """

    can_resume = True

    def __init__(
        self,
        settings: PredictorSettings,
        view: TokenView,
        inputs: Mapping[str, Any],
        seed: int,
        device: str,
    ) -> None:
        enable_determinism(torch.device(device))
        self._settings, self._view = settings, view
        self._streams = RngStreams(("predictor", seed))
        self.predictor = predictor = GazePredictor(settings, view, inputs, seed, device)
        self._train = predictor.tokenize_corpus(predictor.training_sentences)
        self._validation = predictor.tokenize_corpus(predictor.validation_sentences)
        rows = view.counts[view.text.get_word_indices(predictor.training_sentences)]
        self._targets = torch.tensor(view.layout.normalize(rows), device=device)
        assert self._train.features is not None
        predictor.fit_surface_weights(self._train.features, self._targets)
        rate = settings.resolve_learning_rate(settings.encoder_settings.get_info(inputs))
        self._optimizer = Optimizer(
            predictor, TrainingSettings(learning_rate=rate, schedule="constant", clip=1.0)
        )
        self._best_weights: dict[str, Tensor] = {}
        self.curve: list[float] = []
        """The validation loss per word after each epoch, in nats."""

    @property
    def is_finished(self) -> bool:
        return bool(self.curve) and (
            len(self.curve) >= self._settings.predictor_epochs
            or self._count_epochs_since_best() >= PATIENCE
        )

    def train_epoch(self) -> None:
        """Train for one epoch, and append its validation loss to `curve`.

        Raises:
            FloatingPointError: The loss is not finite.
        """
        predictor, view, lengths = self.predictor, self._view, self._train.text.lengths
        encoder, streams = predictor.model.encoder, self._streams / len(self.curve)
        rng = TrainingRng((streams / "noise").seed, encoder.device)
        steps, order = count_batches(len(lengths), BATCH_SIZE), streams.numpy("order")
        for sentences in sample_training_batches(
            lengths, BATCH_SIZE, steps, order, encoder.pads_input
        ):
            batch = self._train.build_batch(sentences)
            with encoder.cache_weights():
                outputs = predictor(self._train, batch, rng)
            loss = compute_gaze_loss(outputs, self._targets[batch.words], view.layout)
            # A constant divisor gives every word the same weight, whatever its batch's size.
            (loss * steps / len(self._targets)).backward()
            self._optimizer.step(progress=0)
        rows = view.counts[view.text.get_word_indices(predictor.validation_sentences)]
        self.curve.append(predictor.compute_loss(self._validation, rows))
        if not np.isfinite(self.curve[-1]):
            raise FloatingPointError(
                f"The predictor's loss is {self.curve[-1]}. Lower predictor_learning_rate."
            )
        if self._count_epochs_since_best() == 0:
            self._best_weights = predictor.get_weights()

    def get_result(self) -> Artifact:
        """Restore the best epoch. Return its weights, and the facts `curve` and `held_out_loss`."""
        predictor, view = self.predictor, self._view
        predictor.load_weights(self._best_weights)
        held_out = predictor.model.tokenize(view.held_out_text)
        loss = predictor.compute_loss(held_out, view.held_out_counts)
        weights = {name: value.numpy() for name, value in self._best_weights.items()}
        return Artifact(weights, {"curve": self.curve, "held_out_loss": loss})

    def get_state(self) -> dict[str, Any]:
        """Return the checkpoint state between two epochs."""
        return {
            "weights": self.predictor.get_weights(),
            "optimizer": self._optimizer.state_dict(),
            "best_weights": self._best_weights,
            "curve": self.curve,
            "device": self._targets.device.type,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from a result of `get_state`, unless it is from another kind of device."""
        if state["device"] != self._targets.device.type:  # only a CPU's results are cached
            return
        self.predictor.load_weights(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._best_weights, self.curve = state["best_weights"], state["curve"]

    def _count_epochs_since_best(self) -> int:
        return len(self.curve) - 1 - int(np.argmin(self.curve))
