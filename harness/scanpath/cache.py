"""The scanpath generator as a prerequisite of runs, and its safetensors file."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar

from harness.errors import InputError
from harness.gaze.requests import PathsRequest
from harness.scanpath.config import (
    GeneratorJob,
    GeneratorRequest,
    GeneratorSettings,
    TrainedGenerator,
)
from harness.training.prerequisite import (
    CPU_MACS_PER_SECOND,
    EpochTraining,
    TrainedPrerequisite,
    read_tensors,
    write_tensors,
)

logger = logging.getLogger(__name__)

STORED_FIELDS = {
    "checksum": "job_checksum",
    "encoder": "encoder_checksum",
    "corpus": "corpus_checksum",
    "curve": "curve",
    "path_similarity": "path_similarity",
}
"""The field of `TrainedGenerator` under each stored key."""
SECONDS_PER_FIXATION = 2e-5
EXPECTED_EPOCHS = 30
"""About where early stopping ends on the open corpora."""


class GeneratorPrerequisite(GeneratorJob, TrainedPrerequisite):
    """A `GeneratorJob` that a sweep schedules and stores. Its result is a `TrainedGenerator`."""

    kind: ClassVar[str] = "generator"

    @property
    def seed(self) -> int:
        return self.request.seed

    def get_inputs(self) -> dict[str, Any]:
        return {"weights": self.encoder}

    def estimate_seconds(self) -> float:
        settings, encoder, recorded = self.request.settings, self.encoder, self.recorded
        width = settings.generator_width
        macs = 3 * ((10 * settings.generator_layers + 25) * width**2 + 6 * encoder.width * width)
        seconds_per_fixation = SECONDS_PER_FIXATION + macs / CPU_MACS_PER_SECOND
        fixations = len(recorded.paths.positions) * min(settings.generator_epochs, EXPECTED_EPOCHS)
        encoder_macs = len(recorded.text.tokens) * 17 * encoder.depth * encoder.width**2
        return seconds_per_fixation * fixations + encoder_macs / CPU_MACS_PER_SECOND

    def start_training(self, inputs: Mapping[str, Any], device: str) -> EpochTraining:
        from harness.scanpath.training import GeneratorTraining

        return GeneratorTraining(replace(self, encoder=inputs["weights"]), device)

    def describe_result(self, result: TrainedGenerator) -> str:
        return (
            f"Generator {self.seed} on {self.request.paths.corpus}: "
            f"{result.best_bits:.2f} bits per step on its development texts."
        )

    def write_result(self, result: TrainedGenerator, path: Path) -> None:
        write_generator(result, path)

    def read_result(self, path: Path) -> TrainedGenerator | None:
        try:
            # The same content may have been trained on under other names.
            return replace(read_generator(path), request=self.request)
        except InputError:
            logger.debug("No valid generator at %s", path)
            return None


def write_generator(trained: TrainedGenerator, path: Path) -> None:
    """Write `trained` to `path` atomically, with its request as metadata."""
    fields = {key: getattr(trained, name) for key, name in STORED_FIELDS.items()}
    write_tensors(path, trained.weights, {"request": asdict(trained.request), "facts": fields})


def read_generator(path: Path) -> TrainedGenerator:
    """Read the generator at `path`. Raises InputError if the file is missing or invalid."""
    try:
        weights, metadata = read_tensors(path)
        request = metadata["request"]
        # path_similarity is optional in format 1.
        stored: dict[str, Any] = {"path_similarity": None, **metadata["facts"]}
        fields = {name: stored[key] for key, name in STORED_FIELDS.items()}
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{path} is no generator. Create one with `harness scanpath train`."
        ) from None
    request["paths"] = PathsRequest(**request["paths"])
    request["settings"] = GeneratorSettings(**request["settings"])
    return TrainedGenerator(GeneratorRequest(**request), weights, **fields)
