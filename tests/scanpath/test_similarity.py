"""The scale of `path_similarity`."""

import numpy as np
import pytest

from harness.data.text import Text
from harness.gaze.paths import JUMPS, build_linear_paths, sample_histogram_paths
from harness.gaze.recorded_paths import RecordedPaths
from harness.methods.scanpath.method import Scanpath
from harness.scanpath.cache import read_generator, write_generator
from harness.scanpath.similarity import compute_path_similarity
from tests.support.runs import SMALL_GENERATOR, build_run, get_inputs, resolve_in_memory

SIZES = np.full(100, 8)
HISTOGRAM = 0.8 * (JUMPS == 1) + 0.1 * (JUMPS == 2) + 0.1 * (JUMPS == -1)


def compute_similarity(sample, reader_count=8, split="test"):
    rng = np.random.default_rng(0)
    sentences = np.repeat(np.arange(len(SIZES)), reader_count)
    text = Text.from_tokens([["word"] * size for size in SIZES])
    paths = sample_histogram_paths(HISTOGRAM, SIZES[sentences], rng)
    recorded = RecordedPaths(text, np.full(len(SIZES), split), paths, sentences)
    return compute_path_similarity(recorded, lambda indices: sample(SIZES[indices], rng), rng)


def sample_reader_paths(sizes, rng):
    return sample_histogram_paths(HISTOGRAM, sizes, rng)


def test_other_readers_score_one():
    assert compute_similarity(sample_reader_paths) == pytest.approx(1, abs=0.15)


def test_left_to_right_paths_score_zero():
    assert compute_similarity(lambda sizes, rng: build_linear_paths(sizes)) == 0


def test_short_paths_score_below_zero():
    assert compute_similarity(lambda sizes, rng: build_linear_paths(sizes // 4)) < 0


@pytest.mark.parametrize("options", [{"reader_count": 1}, {"split": "train"}])
def test_undefined_without_two_held_out_readers(options):
    assert compute_similarity(sample_reader_paths, **options) is None


def test_gaze_arm_reports_stored_similarity(toy_data, tmp_path):
    def get_diagnostics(signal):
        return build_run(toy_data, method="scanpath", signal=signal, epochs=1).finish().diagnostics

    inputs = get_inputs(toy_data)
    similarity = get_diagnostics("gaze")["path_similarity"]
    job = inputs.load_input(
        Scanpath(corpus="planted", **SMALL_GENERATOR).get_input_requests()["generator"], "toy"
    )
    write_generator(resolve_in_memory(job), tmp_path / "generator.safetensors")
    assert read_generator(tmp_path / "generator.safetensors").path_similarity == similarity
    assert "path_similarity" not in get_diagnostics("permuted")
