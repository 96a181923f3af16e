"""The gaze predictor's settings, and the request for its predictions. It imports no torch."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from harness.config import Settings, setting
from harness.data.requests import InputRequest
from harness.models.config import (
    BiLstmSettings,
    EncoderInfo,
    EncoderSettings,
    TransformerSettings,
    get_encoder_family,
)

BILSTM = BiLstmSettings(hidden=48, char_width=24, vectors="none")
"""Without word vectors it needs no download, and suits any language."""
FOLD_COUNT = 10
"""One sentence in this many is held out of training, for early stopping."""
BILSTM_LEARNING_RATE = 0.008
PRETRAINED_RATE_TIMES_WIDTH = 0.04
"""Gives 3e-4 for the smallest BERT, and 5e-5 for BERT-base."""


@dataclass(frozen=True)
class PredictorSettings(Settings):
    name: ClassVar[str] = "predictor"
    version: ClassVar[int] = 1

    predictor_encoder: str = BiLstmSettings.name
    """`bilstm`, or the name or directory of a pretrained encoder."""
    predictor_epochs: int = setting(20, ge=1, le=10000)
    """The maximum. Early stopping usually ends training sooner."""
    predictor_learning_rate: float | Literal["auto"] = setting("auto", gt=0, le=100)

    @property
    def encoder_settings(self) -> EncoderSettings:
        if get_encoder_family(self.predictor_encoder).is_pretrained:
            return TransformerSettings(encoder=self.predictor_encoder)
        return BILSTM

    def resolve_learning_rate(self, encoder: EncoderInfo) -> float:
        """Return the learning rate for `encoder`, the dimensions of `encoder_settings`."""
        if self.predictor_learning_rate != "auto":
            return self.predictor_learning_rate
        if self.encoder_settings.is_pretrained:
            return PRETRAINED_RATE_TIMES_WIDTH / encoder.width
        return BILSTM_LEARNING_RATE


@dataclass(frozen=True)
class PredictionRequest(InputRequest):
    """A predictor's values for every word of the task."""

    corpus: str
    signal: str
    strength: float
    """Of a planted `signal`."""
    sources: tuple[tuple[str, InputRequest], ...]
    """By role, the data from which `signal` is derived, and the encoder's."""
    settings: PredictorSettings
    seed: int
    """Fixes the initial weights, the validation sentences, and a control's permutation."""
