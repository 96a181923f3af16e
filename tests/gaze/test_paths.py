import numpy as np
import pytest

from benchmarks.generator_quality import split_every_fifth_text
from harness.data.text import Text
from harness.gaze.paths import (
    END,
    JUMPS,
    Paths,
    compute_jump_histogram,
    get_max_path_lengths,
    roll_out_paths,
    sample_histogram_paths,
)
from harness.gaze.recorded_paths import RecordedPaths, extract_recorded_paths
from tests.support.builders import build_corpus


def test_rollout_clamps_and_terminates():
    def get_step_class(jump):
        return jump - JUMPS[0]

    steps = [
        [get_step_class(-3), get_step_class(2), END, get_step_class(0)],
        [get_step_class(2), get_step_class(2), 0, get_step_class(0)],
    ]
    sizes = np.array([3, 3, 3, 2])
    paths = roll_out_paths(
        lambda _, step: np.array(steps[step] if step < 2 else [END] * 3 + [get_step_class(0)]),
        sizes,
    )
    assert paths.to_lists() == [[1, 3], [2], [], [1] * get_max_path_lengths(sizes)[3]]


def test_step_classes_and_path_averages():
    paths = Paths(np.array([1, 40, 2, 3]), np.array([3, 0, 1]))
    assert JUMPS[paths.get_step_classes()].tolist() == [1, 22, -21, 23, 23, 3, 23]
    assert paths.average_per_path(np.arange(7.0)).tolist() == [1.5, 4, 5.5]


def test_sampled_paths_match_histogram():
    histogram = (JUMPS == 1) * 0.7 + (JUMPS == 2) * 0.3
    sampled = compute_jump_histogram(
        sample_histogram_paths(histogram, np.full(300, 100), np.random.default_rng(0))
    )
    assert sampled[JUMPS == 2] / sampled[JUMPS == 1] == pytest.approx(3 / 7, rel=0.05)


def test_recorded_paths_drop_short_and_off_word_fixations(tmp_path):
    texts = "text,position,word\n" + "".join(
        f"{t},1,Go\n{t},2,on.\n{t},3,Stop.\n" for t in range(10)
    )
    rows = "".join(
        f"a,{t},{p},{d}\n"
        for t in range(10)
        for p, d in [(1, 90), (2, 30), ("", 90), (3, 90), (2, 90)]
    )
    corpus = build_corpus(tmp_path, texts=texts, fixations="reader,text,position,duration\n" + rows)
    assert extract_recorded_paths(corpus).paths.to_lists() == [[1, 2], [1]] * 10


@pytest.mark.parametrize(("name", "bits"), [("ucl", 2.78), ("zuco", 3.35)])
def test_jump_histogram_matches_reference_nll(real_data, name, bits):
    recorded = split_every_fifth_text(real_data.get_corpus(name), with_dev=False)
    test = recorded.paths.select(recorded.get_split_indices("test"))
    nll = test.average_per_path(-np.log2(recorded.histogram[test.get_step_classes()])).mean()
    assert nll == pytest.approx(bits, abs=0.006)


def test_sampled_paths_reach_sentence_end():
    histogram = np.where(np.arange(len(JUMPS)) == END, 0.5, (JUMPS == 1) * 0.5)
    assert set(
        sample_histogram_paths(histogram, np.full(20, 30), np.random.default_rng(0)).lengths
    ) == {30}


def test_sampled_paths_are_nonempty():
    histogram = np.where(JUMPS == 1, 0.01, 0.99 * (JUMPS == 5))
    paths = sample_histogram_paths(histogram, np.full(200, 3), np.random.default_rng(0))
    assert paths.to_lists() == [[1, *path[1:]] for path in paths.to_lists()]


def test_step_average_weights_paths_by_length():
    paths = Paths(np.array([1, 1, 2, 1, 2]), np.array([1, 4]))
    recorded = RecordedPaths(
        Text.from_tokens([["a", "b"]]), np.array(["dev"]), paths, np.array([0, 0])
    )
    step_values = np.arange(7.0)
    assert recorded.average_over_steps(paths.average_per_path(step_values), "dev") == pytest.approx(
        3
    )
