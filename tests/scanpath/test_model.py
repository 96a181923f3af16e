import numpy as np
import pytest
import torch

from harness.gaze.paths import JUMPS, Paths, build_linear_paths, get_valid_steps
from harness.gaze.recorded_paths import RecordedPaths
from harness.gaze.requests import PathsRequest
from harness.gaze.view_cache import ViewCache
from harness.scanpath.config import GeneratorJob, GeneratorRequest, GeneratorSettings
from harness.scanpath.evaluation import score_generator
from harness.scanpath.features import FeatureSource
from harness.scanpath.model import Eyettention
from harness.scanpath.training import (
    restore_generator,
    sample_gumbel_noise,
    sample_paths,
    train_generator,
)
from tests.support.runs import parametrize_devices

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def features(toy_data):
    return FeatureSource(toy_data.get_encoder("tiny-bert"), toy_data.get_task("toy").dev.text, CPU)


@pytest.fixture(scope="module")
def model(features):
    model = Eyettention(
        GeneratorSettings(generator_layers=3, generator_width=16), features(np.arange(9)), 0
    )
    with torch.no_grad():  # sharper, and mostly short forward jumps, so that paths are long
        for weights in [*model.decoder.parameters(), model.output.weight]:
            weights *= 3
        model.last_jump.weight.normal_()
        model.output.bias += torch.tensor(np.isin(JUMPS, [-1, 0, 1, 2]) * 8.0)
    return model


def test_next_step_depends_on_earlier_fixations(features, model):
    # The two paths end with the same jump to the same word.
    paths = Paths(np.array([1, 2, 4, 3, 2, 4]), np.array([3, 3]))
    logits = model(model.encode_words(features(np.array([0]))), np.array([0, 0]), paths).view(
        2, 4, -1
    )
    assert torch.equal(logits[0, 0], logits[1, 0])
    assert (logits[0, 3] - logits[1, 3]).abs().max() > 1e-3


def test_sampling_is_autoregressive(features, model):
    encoded = model.encode_words(features(np.arange(30)))
    gumbel = sample_gumbel_noise(encoded.features.sizes, np.random.default_rng(0), CPU)
    paths = model.sample(encoded, np.arange(30), gumbel)
    logits = model(encoded, np.arange(30), paths).split((paths.lengths + 1).tolist())
    assert paths.lengths.mean() > 4
    for index, path in enumerate(paths.to_lists()):
        origins, scores = (
            np.array([0, *path[:-1]]),
            logits[index][:-1] + gumbel[: len(path), index],
        )
        is_valid = get_valid_steps(origins, encoded.features.sizes[[index]])
        chosen = np.where(is_valid, scores.detach(), -np.inf).argmax(1)
        assert (origins + JUMPS[chosen]).tolist() == path


def test_sampled_path_is_batch_invariant(features, model):
    encoded = model.encode_words(features(np.arange(30)))
    gumbel = sample_gumbel_noise(encoded.features.sizes, np.random.default_rng(1), CPU)
    together = model.sample(encoded, np.arange(30), gumbel).to_lists()
    for index in range(0, 30, 4):
        alone = model.encode_words(features(np.array([index])))
        assert model.sample(alone, np.array([0]), gumbel[:, [index]]).to_lists() == [
            together[index]
        ]


def test_cached_features_equal_uncached(toy_data, features, monkeypatch):
    monkeypatch.setattr("harness.scanpath.features.MAX_CACHED_WORDS", 0)
    uncached = FeatureSource(
        toy_data.get_encoder("tiny-bert"), toy_data.get_task("toy").dev.text, CPU
    )
    sentences = np.array([7, 2, 40])
    torch.testing.assert_close(
        uncached(sentences).columns, features(sentences).columns, equal_nan=True
    )


@parametrize_devices
def test_generator_beats_histogram_on_test_split(toy_data, device):
    settings = GeneratorSettings(
        generator_layers=1, generator_width=32, generator_batch_size=32, generator_epochs=10
    )
    request = GeneratorRequest(PathsRequest("noise"), "tiny-bert", settings, 0)
    job = GeneratorJob(
        request, ViewCache(toy_data).get_paths(request.paths), toy_data.get_encoder("tiny-bert")
    )
    scores = score_generator(train_generator(job, device), job.encoder, job.recorded, device)
    assert scores["nll_bits"]["generator"] < scores["nll_bits"]["jump histogram"] - 0.2
    assert scores["skip_rate"]["generator"] == pytest.approx(
        scores["skip_rate"]["readers"], abs=0.1
    )


def test_sampled_paths_are_never_empty(features):
    model = Eyettention(GeneratorSettings(generator_layers=1), features(np.arange(9)), 0)
    with torch.no_grad():
        model.output.bias += torch.tensor((JUMPS > 15) * 20.0)  # the end, or past the last word
    paths = sample_paths(model, features, np.arange(30), np.random.default_rng(0))
    assert set(paths.lengths) == {1}


def test_generator_learns_mean_path_length(toy_data):
    """Half of the paths stop at the first word. Weighting by path would raise that to 5 in 6."""
    text = toy_data.get_task("toy").dev.text
    sentences = np.repeat(np.arange(len(text)), 8)
    lengths = np.where(np.arange(len(sentences)) % 2, text.lengths[sentences], 1)
    splits = np.resize(["train"] * 4 + ["dev"], len(text))
    recorded = RecordedPaths(text, splits, build_linear_paths(lengths), sentences)
    settings = GeneratorSettings(
        generator_layers=1, generator_width=32, generator_batch_size=32, generator_epochs=15
    )
    request = GeneratorRequest(PathsRequest(""), "tiny-bert", settings, 0)
    trained = train_generator(GeneratorJob(request, recorded, toy_data.get_encoder("tiny-bert")))
    features = FeatureSource(toy_data.get_encoder("tiny-bert"), text, CPU)
    paths = sample_paths(
        restore_generator(trained, features), features, sentences, np.random.default_rng(0)
    )
    assert paths.lengths.mean() == pytest.approx(lengths.mean(), rel=0.15)
