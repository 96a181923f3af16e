"""Attention supervision (Barrett et al. 2018): the pooling attention learns to match gaze."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from harness.data.tasks.task import TaskKind
from harness.gaze.bins import TIE_TOLERANCE
from harness.gaze.requests import Target
from harness.gaze.surface_model import predict_surface_values
from harness.methods.gaze_batches import GazeBatchMethod, GazeBatchTreatment
from harness.models.config import EncoderInfo
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import split_measures
from harness.training.method import Setup, Treatment

if TYPE_CHECKING:
    from torch import Tensor

    from harness.models.base import Batch
    from harness.models.model import TokenizedText
    from harness.models.rng import TrainingRng


@dataclass(frozen=True)
class Attention(GazeBatchMethod):
    """It adds no weights. The attention is the model's, so the baseline pools with it too."""

    name: ClassVar[str] = "attention"
    version: ClassVar[int] = 2

    target: Target = "continuous"

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        if kind == "tagging":
            return "attention supervises the pooling of a sentence, which a tagging task lacks"
        if encoder.pooling != "attention":
            return "attention needs `pooling: attention`"
        return super().get_skip_reason(kind, encoder)

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        return 1 + 0.8 * self.resolve_ratio(inputs["gaze"], train_words)

    def get_measure_signs(self) -> np.ndarray:
        """Return each measure's sign: -1 for a skipping rate, which falls as attention rises."""
        is_rate = AGGREGATIONS[self.view].is_z_score
        measures = split_measures(self.measure)
        return np.array([-1 if measure == "skip" and is_rate else 1 for measure in measures])

    def attach(self, setup: Setup) -> Treatment:
        return _AttentionSupervision(self, setup)


class _AttentionSupervision(GazeBatchTreatment):
    """Regresses each word's unnormalized attention weight on its min-max scaled gaze value."""

    def __init__(self, method: Attention, setup: Setup) -> None:
        from torch import nn

        self._signs = method.get_measure_signs()
        setup.model.additions["attention"] = counter = nn.Module()
        super().__init__(method, setup, counter)

    def compute_outputs(
        self, tokenized: TokenizedText, batch: Batch, training_rng: TrainingRng | None
    ) -> Tensor:
        model, depth = self.model, self.model.encoder.depth
        assert model.attention is not None
        states = model.encode(tokenized, batch, [depth], training_rng)[depth]
        return model.attention.compute_weights(model.encoder.word_states(states, batch, None))

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss_scale * (outputs - targets).square().sum()

    def build_targets(self, rows: np.ndarray) -> np.ndarray:
        """Return [words]: the mean over measures, scaled so that training words span 0 to 1."""
        training, values = (
            (self._signs * self.view.layout.compute_magnitudes(part)).mean(axis=1)
            for part in (self.view.counts, rows)
        )
        scaled = (values - training.min()) / max(np.ptp(training), TIE_TOLERANCE)
        return scaled.clip(0, 1).astype(np.float32)

    def compute_reference_loss(self) -> float:
        targets = self.build_training_targets()[:, None]
        predicted = predict_surface_values(self.view, targets, self.task_text)[:, 0].clip(0, 1)
        errors = predicted - self.build_targets(self.view.held_out_counts)
        return self._loss_scale * float(np.square(errors).mean())

    @cached_property
    def _loss_scale(self) -> float:
        """The factor with which predicting the mean costs 0.5 a word, as in `auxiliary`.

        Without it, one outlier would narrow the other targets, and so weaken the supervision.
        """
        return 0.5 / (float(self.build_training_targets().var()) or 1)
