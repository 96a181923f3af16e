"""The scanpath generator's settings, training job and trained weights, without torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from harness.config import Settings, setting
from harness.data.encoder_files import EncoderFiles
from harness.data.requests import InputRequest
from harness.gaze.recorded_paths import RecordedPaths
from harness.gaze.requests import PathsRequest
from harness.hashing import compute_checksum


@dataclass(frozen=True)
class GeneratorSettings(Settings):
    name: ClassVar[str] = "eyettention"
    version: ClassVar[int] = 4

    generator_layers: int = setting(1, ge=1, le=32)
    """The depth of both the word BiLSTM and the fixation LSTM."""
    generator_width: int = setting(64, ge=2, le=2048)
    generator_cues: bool = True
    """The decoder also sees the last jump and nearby word lengths, which Eyettention's does not."""
    generator_batch_size: int = setting(64, ge=1, le=65536)
    generator_epochs: int = setting(200, ge=1, le=10000)
    generator_patience: int = setting(5, ge=1, le=10000)


@dataclass(frozen=True)
class GeneratorRequest(InputRequest):
    paths: PathsRequest
    encoder: str
    """The frozen encoder through which the generator reads words."""
    settings: GeneratorSettings
    seed: int


@dataclass(frozen=True, eq=False)
class GeneratorJob:
    request: GeneratorRequest
    recorded: RecordedPaths
    encoder: EncoderFiles

    @cached_property
    def checksum(self) -> str:
        settings = self.request.settings.fingerprint
        return compute_checksum(
            settings, self.request.seed, self.recorded.checksum, self.encoder.checksum
        )


@dataclass(frozen=True, eq=False)
class TrainedGenerator:
    request: GeneratorRequest
    weights: dict[str, np.ndarray]
    job_checksum: str
    encoder_checksum: str
    corpus_checksum: str
    curve: list[float]
    """The development NLL per step after each epoch, in bits."""
    path_similarity: float | None = None
    """The result of `compute_path_similarity`, or None if it is undefined or was not stored."""

    @property
    def best_bits(self) -> float:
        return float(np.nanmin(self.curve))
