"""Training, scoring and sampling of the scanpath generator."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.gaze.paths import JUMPS, Paths, concatenate_paths, get_max_path_lengths
from harness.gaze.recorded_paths import RecordedPaths
from harness.models.rng import TrainingRng
from harness.scanpath.config import GeneratorJob, TrainedGenerator
from harness.scanpath.features import FeatureSource
from harness.scanpath.model import Eyettention
from harness.scanpath.similarity import compute_path_similarity
from harness.training.batching import (
    build_evaluation_batches,
    count_batches,
    sample_training_batches,
)
from harness.training.prerequisite import complete_training
from harness.training.rng import RngStreams
from harness.training.runtime import enable_determinism

LEARNING_RATE, MAX_GRADIENT_NORM = 1e-3, 10.0
LENGTH_BUCKET_COUNT = 4
"""A shuffled batch is read in this many groups of similar path length, to save padding."""


class GeneratorTraining:
    """Trains the generator of `job` on `device` by teacher forcing, with early stopping."""

    can_resume = True

    def __init__(self, job: GeneratorJob, device: str = "cpu") -> None:
        torch_device = torch.device(device)
        enable_determinism(torch_device)
        self._job, self._device, recorded = job, device, job.recorded
        self._streams = streams = RngStreams(("generator", job.request.seed))
        self._features = FeatureSource(job.encoder, recorded.text, torch_device)
        self._train = recorded.get_split_indices("train")
        example = self._features(np.unique(recorded.sentences[self._train]))
        self._model = Eyettention(job.request.settings, example, streams.seed("weights"))
        self._optimizer = torch.optim.Adam(self._model.parameters(), LEARNING_RATE, fused=True)
        self._rng, self._order_rng = TrainingRng(streams.seed, torch_device), streams.numpy("order")
        self._best_weights: dict[str, Tensor] = {}
        self.curve: list[float] = []
        """The development NLL per step after each epoch, in bits."""

    @property
    def is_finished(self) -> bool:
        settings = self._job.request.settings
        return bool(self.curve) and (
            len(self.curve) >= settings.generator_epochs
            or self._count_epochs_since_best() >= settings.generator_patience
        )

    def train_epoch(self) -> None:
        """Train for one epoch, and append its development NLL to `curve`."""
        model, features, recorded = self._model, self._features, self._job.recorded
        batch_size, train = self._job.request.settings.generator_batch_size, self._train
        lengths, steps = recorded.paths.lengths[train], count_batches(len(train), batch_size)
        # A constant divisor gives every step the same weight. Each batch's own mean would favour
        # short paths, and so would batches sorted by length, under gradient clipping and Adam.
        mean_batch_steps = float((lengths + 1).sum()) / steps
        for batch in sample_training_batches(
            lengths, batch_size, steps, self._order_rng, by_length=False
        ):
            by_length = train[batch[lengths[batch].argsort(kind="stable")]]
            losses = _compute_step_losses(
                model, features, recorded, by_length, self._rng, LENGTH_BUCKET_COUNT
            )
            (losses.sum() / mean_batch_steps).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
            self._optimizer.step()
            self._optimizer.zero_grad()
        dev_bits = compute_path_nll(model, features, recorded, recorded.get_split_indices("dev"))
        self.curve.append(float(recorded.average_over_steps(dev_bits, "dev")))
        if self._count_epochs_since_best() == 0:
            self._best_weights = {
                name: value.cpu().clone() for name, value in model.state_dict().items()
            }

    def get_result(self) -> TrainedGenerator:
        """Return the generator of the epoch with the lowest development NLL."""
        job = self._job
        weights = {name: value.numpy().copy() for name, value in self._best_weights.items()}
        checksums = job.checksum, job.encoder.checksum, job.recorded.checksum
        trained = TrainedGenerator(job.request, weights, *checksums, self.curve)
        model, rng = restore_generator(trained, self._features), self._streams.numpy("similarity")
        sample = partial(sample_paths, model, self._features, rng=rng)
        return replace(trained, path_similarity=compute_path_similarity(job.recorded, sample, rng))

    def get_state(self) -> dict[str, Any]:
        """Return the checkpoint state between two epochs. Its tensors are not copied."""
        return {
            "device": self._device,
            "model": self._model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "rng": self._rng.get_generator_states(),
            "order_rng": self._order_rng.bit_generator.state,
            "best_weights": self._best_weights,
            "curve": self.curve,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from a result of `get_state`, unless it is from another kind of device."""
        if state["device"] != self._device:  # their random number generators differ
            return
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        for name, rng_state in state["rng"].items():
            self._rng.get_generator(name).set_state(rng_state)
        self._order_rng.bit_generator.state = state["order_rng"]
        self._best_weights, self.curve = state["best_weights"], state["curve"]

    def _count_epochs_since_best(self) -> int:
        return len(self.curve) - 1 - int(np.nanargmin(self.curve))


def train_generator(job: GeneratorJob, device: str = "cpu") -> TrainedGenerator:
    """Train `job` on `device`, and return the epoch with the lowest development NLL per step."""
    result: TrainedGenerator = complete_training(GeneratorTraining(job, device))
    return result


def restore_generator(trained: TrainedGenerator, features: FeatureSource) -> Eyettention:
    """Build the model with the weights of `trained`, on the device of `features`."""
    model = Eyettention(trained.request.settings, features(np.arange(1)), seed=0)
    model.load_state_dict({name: torch.tensor(value) for name, value in trained.weights.items()})
    return model


@torch.no_grad()
def compute_path_nll(
    model: Eyettention, features: FeatureSource, recorded: RecordedPaths, paths: np.ndarray
) -> np.ndarray:
    """Return the mean NLL per step, in bits and with the end step, of each index in `paths`."""
    bits = np.empty(len(paths))
    for batch in build_evaluation_batches(recorded.paths.lengths[paths]):
        losses = _compute_step_losses(model, features, recorded, paths[batch], None).cpu().numpy()
        bits[batch] = recorded.paths.select(paths[batch]).average_per_path(losses) / math.log(2)
    return bits


def sample_gumbel_noise(
    sizes: np.ndarray, rng: np.random.Generator, device: torch.device
) -> Tensor:
    """Return Gumbel noise, [steps, sentences, jumps], for sentences of `sizes` words."""
    shape = (get_max_path_lengths(sizes).max(), len(sizes), len(JUMPS))
    uniform = rng.random(shape, dtype=np.float32)
    return -(-torch.as_tensor(uniform, device=device).log()).log()


@torch.no_grad()
def sample_paths(
    model: Eyettention, features: FeatureSource, sentences: np.ndarray, rng: np.random.Generator
) -> Paths:
    """Sample one path for each index in `sentences`, which may repeat."""
    batches, sampled = build_evaluation_batches(features.text.lengths[sentences]), []
    for batch in batches:
        distinct, repeats = np.unique(sentences[batch], return_inverse=True)
        encoded = model.encode_words(features(distinct))
        gumbel = sample_gumbel_noise(encoded.features.sizes[repeats], rng, encoded.states.device)
        sampled.append(model.sample(encoded, repeats, gumbel))
    return concatenate_paths(sampled).select(np.concatenate(batches).argsort())


def _compute_step_losses(
    model: Eyettention,
    features: FeatureSource,
    recorded: RecordedPaths,
    path_indices: np.ndarray,
    rng: TrainingRng | None,
    group_count: int = 1,
) -> Tensor:
    distinct, sentences = np.unique(recorded.sentences[path_indices], return_inverse=True)
    encoded = model.encode_words(features(distinct), rng)
    groups = np.array_split(np.arange(len(path_indices)), min(group_count, len(path_indices)))
    paths = recorded.paths.select(path_indices)
    logits = torch.cat(
        [model(encoded, sentences[group], paths.select(group), rng) for group in groups]
    )
    classes = torch.as_tensor(paths.get_step_classes(), device=logits.device)
    return functional.cross_entropy(logits, classes, reduction="none")
