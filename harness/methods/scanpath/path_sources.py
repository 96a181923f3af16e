"""Path samplers for the scanpath branch: a tuned generator, a frozen one, or a control."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.data.text import Text
from harness.gaze.paths import (
    Paths,
    build_linear_paths,
    sample_histogram_paths,
    shuffle_within_segments,
)
from harness.methods.scanpath.config import ScanpathSettings
from harness.models.cache import BoundedCache
from harness.scanpath.features import FeatureSource
from harness.scanpath.model import Eyettention
from harness.scanpath.training import restore_generator, sample_gumbel_noise, sample_paths
from harness.training.method import Setup
from harness.training.runtime import autocast

FROZEN_PATH_COUNT = 10
"""The paths per sentence that a frozen generator precomputes. Each step samples one."""
_frozen_paths: dict[tuple[object, ...], Paths] = {}
_features_cache = BoundedCache[FeatureSource](2**28, FeatureSource.count_bytes)
"""The runs of one seed have the same training text."""


@dataclass(frozen=True)
class SampledPaths:
    paths: Paths
    soft_positions: Tensor | None = None
    """The differentiable position of each fixation, if the generator is tuned."""


PathSource = Callable[[np.ndarray, np.random.Generator], SampledPaths]
"""Draws one path for each of the given sentences of the training text."""


def build_path_source(method: ScanpathSettings, setup: Setup, text: Text) -> PathSource:
    """Return the sampler for `method`, over the training `text` with punctuation reattached."""
    sizes = text.lengths
    if method.signal in ("linear", "random"):  # the branch shuffles the tokens of a random order
        return lambda sentences, rng: SampledPaths(build_linear_paths(sizes[sentences]))
    if method.signal == "surface":
        histogram = setup.inputs["paths"].histogram
        return lambda sentences, rng: SampledPaths(
            sample_histogram_paths(histogram, sizes[sentences], rng)
        )
    if method.generator == "frozen" and method.signal != "untrained":
        source = _build_frozen_source(setup, text)
    else:
        source = _build_tuned_source(method, setup, text)
    return _build_shuffled_source(source) if method.signal == "permuted" else source


def _build_features(setup: Setup, text: Text) -> FeatureSource:
    files, precision = setup.inputs["generator_weights"], setup.training.precision
    device = setup.model.encoder.device

    def compute_features() -> FeatureSource:
        with autocast(device, precision):
            return FeatureSource(files, text, device)

    key = (files.checksum, text.checksum, precision, device)
    return _features_cache.get_or_compute(key, compute_features)


def _build_tuned_source(method: ScanpathSettings, setup: Setup, text: Text) -> PathSource:
    features, device = _build_features(setup, text), setup.model.encoder.device
    if method.signal == "untrained":
        example = features(np.arange(min(len(features.text), 1000)))
        model = Eyettention(method.generator_settings, example, setup.streams.seed("untrained"))
    else:
        model = restore_generator(setup.inputs["generator"], features)
    setup.model.additions["generator"] = model

    def sample_batch(sentences: np.ndarray, rng: np.random.Generator) -> SampledPaths:
        words = features(sentences)
        # In float32, so that sampling and the gradient pass use equal probabilities.
        with torch.autocast(device.type, enabled=False):
            encoded = model.encode_words(words)
            gumbel = sample_gumbel_noise(words.sizes, rng, device)
            paths = model.sample(encoded, np.arange(len(sentences)), gumbel)
            return SampledPaths(paths, model.compute_soft_positions(encoded, paths, gumbel))

    return sample_batch


def _build_frozen_source(setup: Setup, text: Text) -> PathSource:
    """Runs of one seed sample the same paths, so a worker caches the latest."""
    trained = setup.inputs["generator"]
    precision, device = setup.training.precision, setup.model.encoder.device
    key = (trained.job_checksum, text.checksum, setup.streams, precision, device)
    if key not in _frozen_paths:
        features = _build_features(setup, text)
        sentences = np.repeat(np.arange(len(text.lengths)), FROZEN_PATH_COUNT)
        model, paths_rng = restore_generator(trained, features), setup.streams.numpy("paths")
        _frozen_paths.clear()
        _frozen_paths[key] = sample_paths(model, features, sentences, paths_rng)
    paths = _frozen_paths[key]
    return lambda sentences, rng: SampledPaths(
        paths.select(
            sentences * FROZEN_PATH_COUNT + rng.integers(FROZEN_PATH_COUNT, size=len(sentences))
        )
    )


def _build_shuffled_source(source: PathSource) -> PathSource:
    def sample_batch(sentences: np.ndarray, rng: np.random.Generator) -> SampledPaths:
        # A separate stream, so that the paths before shuffling equal the gaze arm's.
        (shuffle_rng,), sampled = rng.spawn(1), source(sentences, rng)
        paths, soft_positions = sampled.paths, sampled.soft_positions
        order = shuffle_within_segments(paths.lengths, shuffle_rng)
        if soft_positions is not None:
            index = torch.as_tensor(order, device=soft_positions.device)
            soft_positions = soft_positions.index_select(0, index)
        return SampledPaths(Paths(paths.positions[order], paths.lengths), soft_positions)

    return sample_batch
