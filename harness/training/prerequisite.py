"""Prerequisites: inputs that a worker computes once, before the runs that read them.

Importing this module imports no torch.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.atomic import write_atomically
from harness.data.cache import get_cache_directory

PREREQUISITE_TITLES = {
    "generator": "scanpath generator",
    "predictor": "gaze predictor",
    "prediction": "prediction table",
    "surprisal": "surprisal table",
}
"""The name in messages of each kind of prerequisite."""
CPU_MACS_PER_SECOND = 4e10
"""Multiply-accumulates that one recent core sustains in these models, in float32."""
PROCESS_BYTES = 1e9
"""The memory of a worker before it builds a model."""


@dataclass(frozen=True, eq=False)
class Artifact:
    """The default result of a prerequisite."""

    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]
    """JSON values."""


class Prerequisite(ABC):
    """A job that stands in a plan's inputs for its result, which has the job's checksum as key."""

    kind: ClassVar[str]
    """A key of `PREREQUISITE_TITLES`."""

    @property
    @abstractmethod
    def checksum(self) -> str:
        """The checksum of everything that determines the result."""

    @property
    def seed(self) -> int:
        """Jobs are dispatched in the order of this value."""
        return 0

    @property
    def uses_gpu(self) -> bool:
        """Whether the job runs on a GPU if the cluster has one."""
        return True

    @property
    def cache_path(self) -> Path:
        """The result's file in the cache that all outputs share."""
        return get_cache_directory() / f"{self.kind}s" / f"{self.checksum[:32]}.safetensors"

    def get_inputs(self) -> dict[str, Any]:
        """Return the inputs of `compute_result` by role. Each has a `checksum`.

        A prerequisite among them is replaced by its result, and encoder files by a node's copy.
        """
        return {}

    def drop_inputs(self) -> "Prerequisite":
        """Return the job to send to a worker, which fetches large inputs separately."""
        return self

    @abstractmethod
    def estimate_seconds(self) -> float:
        """Estimate the duration on one core."""

    def estimate_bytes(self) -> float:
        """Estimate the peak memory, if it can exceed that of a run that reads the result."""
        return 0

    @abstractmethod
    def compute_result(self, inputs: Mapping[str, Any], device: str) -> Any:
        """Compute the result on `device`, from the resolved `inputs` of `get_inputs`."""

    def describe_result(self, result: Any) -> str:
        """Return a line for the console about `result`, or "" for none."""
        return ""

    def write_result(self, result: Any, path: Path) -> None:
        """Write `result` to `path` atomically."""
        write_tensors(path, result.arrays, {"facts": result.facts})

    def read_result(self, path: Path) -> Any | None:
        """Return the result at `path`, or None if the file is missing or corrupt."""
        try:
            arrays, metadata = read_tensors(path)
            return Artifact(arrays, metadata["facts"])
        except (KeyError, ValueError):
            return None


class EpochTraining(Protocol):
    """The resumable training of a `TrainedPrerequisite`."""

    curve: list[float]
    """The development loss after each epoch."""

    @property
    def can_resume(self) -> bool: ...
    @property
    def is_finished(self) -> bool: ...
    def train_epoch(self) -> None: ...
    def get_state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...
    def get_result(self) -> Any: ...


class TrainedPrerequisite(Prerequisite):
    """A model. A sweep reports its epochs, and saves checkpoints between them."""

    @abstractmethod
    def start_training(self, inputs: Mapping[str, Any], device: str) -> EpochTraining:
        """Return the training on `device`, before its first epoch."""

    def compute_result(self, inputs: Mapping[str, Any], device: str) -> Any:
        return complete_training(self.start_training(inputs, device))


def complete_training(
    training: EpochTraining, on_epoch: Callable[[int, float], None] | None = None
) -> Any:
    """Train to the end and return the result. `on_epoch` gets each epoch and development loss."""
    while not training.is_finished:
        training.train_epoch()
        if on_epoch:
            on_epoch(len(training.curve), training.curve[-1])
    return training.get_result()


def write_tensors(path: Path, arrays: dict[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    """Write a safetensors file with JSON `metadata` atomically. Equal content has equal bytes."""
    content = save(arrays, {key: json.dumps(value) for key, value in metadata.items()})
    # safetensors writes its metadata keys in random order.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":"))
    write_atomically(path, content[:8] + header.encode().ljust(end - 8) + content[end:])


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and metadata that `write_tensors` wrote to `path`.

    Raises:
        ValueError: The file is missing or invalid.
    """
    try:
        with safe_open(path, "numpy") as file:
            metadata = {key: json.loads(text) for key, text in (file.metadata() or {}).items()}
            return {name: file.get_tensor(name) for name in list(file.keys())}, metadata
    except (OSError, SafetensorError, TypeError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
