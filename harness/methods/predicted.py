"""Predicted gaze: a model's prediction for each word is one more input to the encoder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from typing import Any, ClassVar, Literal, Self

from harness.config import setting
from harness.data.requests import InputRequest
from harness.gaze.requests import Level
from harness.methods.binned import SEEDS_PER_DRAW, GazeMethod
from harness.methods.lexicon import add_slot_input
from harness.models.config import EncoderInfo
from harness.predictor.config import PredictionRequest, PredictorSettings
from harness.predictor.table import look_up_rows
from harness.training.method import Setup, Treatment

ROTATED_PREDICTOR_COUNT = 3


@dataclass(frozen=True)
class Predicted(PredictorSettings, GazeMethod):
    name: ClassVar[str] = "predicted"
    version: ClassVar[int] = 1
    level: ClassVar[Level] = "token"

    predictor_seed: int | Literal["rotate"] = setting("rotate", ge=0)
    """`rotate` cycles through several predictors, so that no single seed determines the effect."""
    prediction_width: int = setting(24, ge=1, le=4096)
    """The extra inputs per measure. Its bins share them equally, rounded up."""

    def get_prediction_request(self) -> PredictionRequest:
        """Return the request for the predictions, which has all that the predictor is made from."""
        settings = PredictorSettings(
            **{field.name: getattr(self, field.name) for field in fields(PredictorSettings)}
        )
        sources = super().get_input_requests() | settings.encoder_settings.get_input_requests()
        seed = 0 if self.predictor_seed == "rotate" else self.predictor_seed
        return PredictionRequest(
            self.corpus, self.signal, self.strength, tuple(sources.items()), settings, seed
        )

    def get_input_requests(self) -> dict[str, InputRequest]:
        encoder_requests = self.encoder_settings.get_input_requests()
        return {
            **super().get_input_requests(),
            **{f"predictor_{role}": request for role, request in encoder_requests.items()},
            "predictions": self.get_prediction_request(),
        }

    def resolve_for_seed(self, seed_index: int) -> Self:
        """Select the predictor. The seeds of one draw share it, in an arm as in its controls.

        A permuted signal has one predictor per draw, because the tests need the variance between
        permutations. The other signals hardly depend on the draw, and reuse a few predictors.
        """
        draw = seed_index // SEEDS_PER_DRAW
        rotation = draw % ROTATED_PREDICTOR_COUNT
        is_permuted = self.signal.startswith("permuted")
        if self.predictor_seed == "rotate":
            seed = draw if is_permuted else rotation
        else:
            seed = self.predictor_seed + (draw if is_permuted else 0)
        return _replace_predictor_seed(super().resolve_for_seed(rotation), seed)

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        width = inputs["gaze"].layout.measure_count * self.prediction_width
        return 1 + width * 1000 / encoder.macs_per_word

    def compute_input_diagnostics(self, inputs: Mapping[str, Any]) -> dict[str, float]:
        return super().compute_input_diagnostics(inputs) | inputs["predictions"].facts

    def attach(self, setup: Setup) -> Treatment:
        look_up = partial(look_up_rows, setup.inputs["predictions"].arrays)
        layout = setup.inputs["gaze"].layout
        slot_width = math.ceil(self.prediction_width * layout.measure_count / layout.output_width)
        add_slot_input(setup, look_up, layout.measure_count, slot_width)
        return Treatment(setup.train)


@cache
def _replace_predictor_seed(method: Any, seed: int) -> Any:
    """Set `predictor_seed`. Cached, so that runs share settings and their fingerprint."""
    return replace(method, predictor_seed=seed)
