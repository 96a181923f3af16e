"""Token-level gaze: a second head learns to predict the gaze corpus's bins or values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from harness.config import setting
from harness.data.tasks.task import TaskKind
from harness.gaze.layout import compute_accuracy
from harness.methods.gaze_batches import GazeBatchMethod, GazeBatchTreatment
from harness.models.config import EncoderInfo, get_encoder_family
from harness.training.method import Setup, Treatment

if TYPE_CHECKING:
    from torch import Tensor

    from harness.models.base import Batch
    from harness.models.model import TokenizedText
    from harness.models.rng import TrainingRng


@dataclass(frozen=True)
class Auxiliary(GazeBatchMethod):
    name: ClassVar[str] = "auxiliary"
    version: ClassVar[int] = 2

    gaze_layer: int | Literal["last"] = setting(1, ge=1)
    """The layer that predicts gaze. One below the last makes a cascade, as in Klerke & Plank."""

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        defaults = super().get_defaults(cell)
        if get_encoder_family(cell["encoder"]).is_pretrained:
            defaults["gaze_layer"] = "last"
        return defaults

    def resolve_layer(self, depth: int) -> int:
        """Return the layer that the gaze head reads in an encoder of `depth` layers."""
        return depth if self.gaze_layer == "last" else self.gaze_layer

    def canonicalize(self, encoder: EncoderInfo) -> Self:
        return replace(self, gaze_layer=self.resolve_layer(encoder.depth))

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        if self.resolve_layer(encoder.depth) > encoder.depth:
            return "gaze_layer is past the last layer"
        return super().get_skip_reason(kind, encoder)

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        depth_fraction = (self.resolve_layer(encoder.depth) + 0.5) / (encoder.depth + 0.5)
        return 1 + 0.8 * depth_fraction * self.resolve_ratio(inputs["gaze"], train_words)

    def attach(self, setup: Setup) -> Treatment:
        return _GazeHead(self, setup)


class _GazeHead(GazeBatchTreatment):
    def __init__(self, method: Auxiliary, setup: Setup) -> None:
        self._method, encoder = method, setup.model.encoder
        width = setup.inputs["gaze"].layout.output_width
        self._head = encoder.build_word_head(width, setup.generator).to(encoder.device)
        setup.model.additions["gaze_head"] = self._head
        super().__init__(method, setup, self._head)

    def build_training_targets(self) -> np.ndarray:
        # The paper reads one copy of a text for each reader. Counts give that loss from one copy.
        if self._method.ratio == "paper":
            return self.view.counts
        return super().build_training_targets()

    def count_labels_per_word(self) -> float:
        weights = self.view.layout.compute_weights(self.build_training_targets())
        return float(weights.mean(dtype=float))

    def compute_outputs(
        self, tokenized: TokenizedText, batch: Batch, training_rng: TrainingRng | None
    ) -> Tensor:
        layer = self._method.resolve_layer(self.model.encoder.depth)
        states = self.model.encode(tokenized, batch, [layer], training_rng)[layer]
        return self._head(self.model.encoder.word_states(states, batch, training_rng)).float()

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from harness.models.gaze_loss import compute_gaze_loss

        return compute_gaze_loss(outputs, targets, self.view.layout)

    def compute_held_out_metrics(self, outputs: Tensor) -> dict[str, float]:
        view = self.view
        if view.layout.is_continuous:
            return {}
        logits = outputs.cpu().numpy()
        return {"gaze_accuracy": compute_accuracy(logits, view.held_out_counts, view.layout)}
