"""The run specification, and the run id derived from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.hashing import compute_checksum
from harness.models.config import EncoderSettings
from harness.training.config import TrainingSettings
from harness.training.method import Method


@dataclass(frozen=True)
class RunSpec:
    """Everything that decides a result. Equal specs give equal results on like hardware."""

    task: str
    encoder: EncoderSettings
    method: Method
    training: TrainingSettings
    inputs: tuple[tuple[str, str], ...]
    """The checksum of each piece of prepared data, by role: `task`, `vectors`, `gaze` and so on."""
    k: int | None
    """Training examples, or None for all of them."""
    seed: int
    """Fixes the K-subset."""
    model_seed: int
    """Fixes the initial weights, the batch order and the noise."""
    rerun: int = 0
    """Gives the same subset and initial weights another batch order and other noise."""
    draw: int | None = None
    """Fixes a control's permutation."""

    @cached_property
    def id(self) -> str:
        settings = [part.fingerprint for part in (self.encoder, self.method, self.training)]
        numbers = [self.k, self.seed, self.model_seed, self.rerun, self.draw]
        return compute_checksum([self.task, settings, self.inputs, numbers])[:20]

    @property
    def is_fine_tune(self) -> bool:
        return self.encoder.is_pretrained

    def select_inputs(self, prepared: Mapping[str, Any]) -> dict[str, Any]:
        """Return this run's inputs by role, from the `prepared` data by checksum."""
        return {role: prepared[key] for role, key in self.inputs}

    def get_params(self) -> dict[str, Any]:
        """Return every axis and seed, by its name in study files."""
        seeds = {name: getattr(self, name) for name in ("seed", "model_seed", "rerun", "draw")}
        axes = collect_axes(self.task, self.k or "full", self.encoder, self.method, self.training)
        return axes | seeds


def collect_axes(
    task: str, k: int | str, encoder: EncoderSettings, method: Method, training: TrainingSettings
) -> dict[str, Any]:
    """Return the value of every axis, by its name in study files."""
    names = {"task": task, "encoder": encoder.title, "method": method.name}
    return names | method.get_axes() | {"k": k} | encoder.get_axes() | training.get_axes()
