"""The prerequisites of `method: predicted`: a predictor, and its predictions for a task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from harness.data.tasks.task import Task
from harness.data.text import Text
from harness.gaze.planting import PLANTED, plant_view
from harness.gaze.requests import ViewUnavailableError
from harness.gaze.signals import build_signal_view
from harness.gaze.surface_model import compute_surface_loss
from harness.gaze.views import TokenView
from harness.hashing import compute_checksum
from harness.models.config import EncoderInfo
from harness.predictor.config import FOLD_COUNT, PredictionRequest
from harness.predictor.table import build_table
from harness.training.prerequisite import (
    CPU_MACS_PER_SECOND,
    PROCESS_BYTES,
    Artifact,
    EpochTraining,
    Prerequisite,
    TrainedPrerequisite,
)
from harness.training.rng import RngStreams

if TYPE_CHECKING:
    from harness.predictor.model import GazePredictor

SIGNALS_WITHOUT_TASK = ("gaze", "permuted")
"""Tasks share the predictors of these signals. The others read a task's frequencies or labels."""
EXPECTED_EPOCHS = 5
"""About where early stopping ends on the open corpora."""
SECONDS_PER_WORD, STARTUP_SECONDS = 2e-5, 0.5
BYTES_PER_WEIGHT = 44
"""For training, and for serializing a checkpoint."""


@dataclass(frozen=True, eq=False)
class PredictorJob(TrainedPrerequisite):
    """Trains a predictor. The result is that of `PredictorTraining.get_result`."""

    kind: ClassVar[str] = "predictor"

    request: PredictionRequest
    inputs: Mapping[str, Any]
    """The prepared `request.sources`, and `task` unless the signal is in `SIGNALS_WITHOUT_TASK`."""

    @classmethod
    def from_sources(
        cls, request: PredictionRequest, sources: Mapping[str, Any], task: Task | None
    ) -> "PredictorJob":
        """Return the job of `request`, or raise ViewUnavailableError if the corpus is too small."""
        view = sources["gaze"]
        if len(view.text) < FOLD_COUNT or not len(view.held_out_text):
            raise ViewUnavailableError(
                f"{request.corpus} has too few sentences for a predictor, which needs "
                f"{FOLD_COUNT} to train on and one that is held out"
            )
        if request.signal in SIGNALS_WITHOUT_TASK:
            return cls(request, sources)
        return cls(request, {**sources, "task": task})

    @cached_property
    def checksum(self) -> str:
        request, settings = self.request, self.request.settings
        return compute_checksum(
            [settings.fingerprint, settings.encoder_settings.fingerprint],
            [request.signal, request.strength, request.seed],
            {role: item.checksum for role, item in self.inputs.items()},
        )

    @property
    def seed(self) -> int:
        return self.request.seed

    @property
    def uses_gpu(self) -> bool:
        return self.request.settings.encoder_settings.is_pretrained

    def get_inputs(self) -> dict[str, Any]:
        return dict(self.inputs)

    def drop_inputs(self) -> "PredictorJob":
        return replace(self, inputs={})

    def estimate_pass_seconds(self, word_count: float) -> float:
        """Estimate the duration of a forward pass over `word_count` words on one core."""
        macs_per_word = self._get_encoder_info().macs_per_word
        return word_count * (SECONDS_PER_WORD + macs_per_word / CPU_MACS_PER_SECOND)

    def estimate_seconds(self) -> float:
        epochs = min(self.request.settings.predictor_epochs, EXPECTED_EPOCHS)
        # The backward pass takes about twice as long as the forward one.
        epoch_seconds = 3 * self.estimate_pass_seconds(len(self.inputs["gaze"].counts))
        return STARTUP_SECONDS + epochs * epoch_seconds

    def estimate_bytes(self) -> float:
        return PROCESS_BYTES + BYTES_PER_WEIGHT * self._get_encoder_info().dense_weights

    def build_view(self, inputs: Mapping[str, Any]) -> TokenView:
        """Return the view of the request's signal, from the resolved `inputs`."""
        request = self.request
        # Each view has its own permutations, so that cells pool independent draws.
        rng = RngStreams(("predictor control", request.seed)).numpy(inputs["gaze"].checksum)
        if request.signal == PLANTED:
            # Runs with different development examples share the predictor, so none is excluded.
            excluded = np.zeros(0, dtype=np.int64)
            view = plant_view(inputs["gaze"], inputs["task"], excluded, request.strength, rng)
        else:
            view = build_signal_view(request.signal, inputs, rng)
        assert isinstance(view, TokenView)
        return view

    def start_training(self, inputs: Mapping[str, Any], device: str) -> EpochTraining:
        from harness.predictor.training import PredictorTraining

        view = self.build_view(inputs)
        return PredictorTraining(self.request.settings, view, inputs, self.seed, device)

    def restore_predictor(
        self, result: Artifact, inputs: Mapping[str, Any], device: str = "cpu"
    ) -> "GazePredictor":
        """Build the predictor with the weights of `result`, from the resolved `inputs`."""
        from harness.predictor.model import GazePredictor

        predictor = GazePredictor(self.request.settings, inputs["gaze"], inputs, self.seed, device)
        predictor.load_weights(result.arrays)
        return predictor

    def describe_result(self, result: Artifact) -> str:
        request = self.request
        return (
            f"Predictor {self.seed} of the {request.signal} signal on {request.corpus}: "
            f"{result.facts['held_out_loss']:.3f} nats per word on its held-out texts."
        )

    def _get_encoder_info(self) -> EncoderInfo:
        return self.request.settings.encoder_settings.get_info(self.inputs)


@dataclass(frozen=True, eq=False)
class PredictionJob(Prerequisite):
    """Applies a predictor to a task's text.

    The result's arrays are those of `build_table`, and its facts are the runs' diagnostics.
    """

    kind: ClassVar[str] = "prediction"

    predictor: PredictorJob
    texts: tuple[Text, ...]
    """Of each split, the training split's first."""

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.predictor.checksum, [text.checksum for text in self.texts])

    @property
    def seed(self) -> int:
        return self.predictor.seed

    @property
    def uses_gpu(self) -> bool:
        return self.predictor.uses_gpu

    def get_inputs(self) -> dict[str, Any]:
        texts = {f"text_{index}": text for index, text in enumerate(self.texts)}
        return {**self.predictor.inputs, **texts, "predictor": self.predictor}

    def drop_inputs(self) -> "PredictionJob":
        return PredictionJob(self.predictor.drop_inputs(), ())

    def estimate_seconds(self) -> float:
        return self.predictor.estimate_pass_seconds(sum(len(text.tokens) for text in self.texts))

    def estimate_bytes(self) -> float:
        return self.predictor.estimate_bytes()

    def compute_result(self, inputs: Mapping[str, Any], device: str) -> Artifact:
        import torch

        from harness.training.runtime import enable_determinism

        enable_determinism(torch.device(device))
        trained = inputs["predictor"]
        predictor = self.predictor.restore_predictor(trained, inputs, device)
        texts = [text for role, text in inputs.items() if role.startswith("text_")]
        loss = trained.facts["held_out_loss"]
        surface_loss = compute_surface_loss(self.predictor.build_view(inputs), texts[0])
        diagnostics = {
            "predictor_loss": loss,
            "predictor_surface_loss": surface_loss,
            "predictor_advantage": surface_loss - loss,
        }
        return Artifact(build_table(predictor.predict, texts, predictor.layout), diagnostics)
