from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from harness.data.text import Text
from harness.gaze.bins import assign_bins
from harness.gaze.controls import build_surface_control, compute_frequency_bands, permute_view
from harness.gaze.reading_times import compute_reading_times
from harness.gaze.requests import ViewRequest, ViewUnavailableError
from harness.gaze.standardization import Observations, standardize_measure
from harness.gaze.summary import summarize_view
from harness.gaze.view_cache import ViewCache
from harness.gaze.views import TypeView, build_view
from harness.registries.aggregations import AGGREGATIONS

NULL = np.nan
REQUESTS = [
    ViewRequest("planted", "late", *axes)
    for axes in product(AGGREGATIONS, ["token", "type"], ["paper", "quantile"])
]


def build_example_view(view, level):
    """Three readers of 'a b a c', then a held-out 'a'."""
    z = [[1.2, NULL, -0.2, NULL, 9], [0.2, -2, -0.6, NULL, 9], [NULL, NULL, -1.0, NULL, 9]]
    text = Text.from_tokens([["a", "b", "a", "c"], ["a"]])
    observed = Observations(
        text, np.array([True, False]), np.tile(np.arange(5), 3), np.ravel(z), {}
    )
    return build_view(observed, ViewRequest("own", "early", view, level, "paper"))


def build_corpus_view(corpus, request):
    return build_view(
        standardize_measure(corpus, compute_reading_times(corpus), request.measure), request
    )


def test_paper_bins_are_left_closed():
    values = np.array([NULL, -1.01, -1, -0.5, 0.49, 0.5, 1])
    assert assign_bins(values, "paper", np.ones(7)).tolist() == [0, 1, 2, 3, 3, 4, 5]


def test_quantile_bins_use_training_weights():
    values = np.array([1.0, 2, 3, 4, 5, 6, 99])
    weights = np.array([1, 1, 2, 2, 2, 2, 0])
    assert assign_bins(values, "quantile", weights).tolist() == [1, 1, 2, 3, 4, 5, 5]


def test_token_views_match_worked_example():
    assert build_example_view("mean", "token").counts.argmax(1).tolist() == [4, 1, 2, 0]
    assert build_example_view("median", "token").counts.argmax(1).tolist() == [4, 1, 2, 0]
    # The variances are 0.5 and 0.16, whose z-scores are 0.71 and -0.71.
    assert build_example_view("variance", "token").counts.argmax(1).tolist() == [4, 0, 2, 0]
    union = build_example_view("union", "token")
    assert union.counts[[0, 3]].tolist() == [[1, 0, 0, 1, 0, 1], [3, 0, 0, 0, 0, 0]]
    assert union.held_out_counts.tolist() == [[0, 0, 0, 0, 0, 3]]


def test_type_views_match_worked_example():
    assert build_example_view("mean", "type").slots.argmax(1).tolist() == [3, 1, 0]
    assert build_example_view("median", "type").slots.argmax(1).tolist() == [3, 1, 0]
    assert build_example_view("union", "type").slots[:2].tolist() == [
        [1, 0, 1, 1, 0, 1],
        [1, 1, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize("level", ["token", "type"])
@pytest.mark.parametrize("view", AGGREGATIONS)
def test_aggregations_differ_on_skewed_values(view, level):
    # Means: 1.1, -0.8, 0.6. Medians: 0.3, 0, 0.6. Standardized variances: 0.67, 0.48, -1.15.
    z = [[0, -2.6, 0.4], [0.3, 0, 0.8], [3, 0.2, NULL]]
    expected = {
        "mean": [[5], [2], [4]],
        "median": [[3], [3], [4]],
        "variance": [[4], [3], [1]],
        "union": [[3, 5], [1, 3], [0, 3, 4]],
    }
    text = Text.from_tokens([["a", "b", "c"], ["a"]])
    observed = Observations(
        text, np.array([True, False]), np.tile(np.arange(3), 3), np.ravel(z), {}
    )
    result = build_view(observed, ViewRequest("own", "early", view, level, "paper"))
    rows = result.counts if level == "token" else result.slots
    assert [np.flatnonzero(row).tolist() for row in rows] == expected[view]


def test_lookup_falls_back_to_lowercase_then_stripped_form():
    view = TypeView(
        Text.from_tokens([["US", "us", "us", "dog.", "--"]]), np.eye(6, dtype=np.float32)[:4]
    )
    slots = view.look_up(Text.from_tokens([["US", "Us", "(Dog", "cat", "?"]]))
    assert slots.argmax(1)[:3].tolist() == [0, 1, 2]
    assert not slots[3:].any()


def test_readers_are_standardized_on_training_texts(simulated):
    corpus = simulated.get_corpus("planted")
    times = compute_reading_times(corpus)
    observed = standardize_measure(corpus, times, "early")
    training = np.repeat(corpus.training_sentences, corpus.text.lengths)[observed.word]
    by_reader = times.rows.assign(z=observed.z)[training].groupby("reader")["z"]
    assert by_reader.mean().tolist() == pytest.approx([0] * 6)
    assert by_reader.std().tolist() == pytest.approx([1] * 6)


@pytest.mark.parametrize("view_request", REQUESTS, ids=str)
def test_view_ignores_reader_order_speed_and_held_out_texts(simulated, view_request):
    corpus = simulated.get_corpus("planted")
    fixations = corpus.fixations
    factors = np.where(fixations["reader"] == 2, 3, 1) * np.where(fixations["text"] % 10 == 0, 5, 1)
    changed = fixations.assign(
        reader=5 - fixations["reader"], duration=fixations["duration"] * factors
    )
    changed = changed.sort_values(["reader", "text"], kind="stable", ignore_index=True)
    before, after = (
        build_corpus_view(corpus, view_request),
        build_corpus_view(replace(corpus, fixations=changed), view_request),
    )
    field = "counts" if view_request.level == "token" else "slots"
    assert np.array_equal(getattr(before, field), getattr(after, field))


def test_pooling_preserves_corpus_values(simulated):
    view_cache = ViewCache(simulated)
    noise, planted, pooled = (
        view_cache.get_view(ViewRequest(name, "early", "mean", "token", "paper"))
        for name in ("noise", "planted", "noise+planted")
    )
    assert np.array_equal(pooled.counts, np.concatenate([noise.counts, planted.counts]))


def test_permutation_preserves_values_and_frequency_bands(simulated):
    view_cache, rng = ViewCache(simulated), np.random.default_rng(0)
    tokens = view_cache.get_view(ViewRequest("planted", "early", "mean", "token"))
    shuffled = permute_view(tokens, rng)
    assert np.array_equal(shuffled.counts.sum(0), tokens.counts.sum(0))
    assert (shuffled.counts.argmax(1) == tokens.counts.argmax(1)).mean() < 0.25

    types = view_cache.get_view(ViewRequest("planted", "early", "mean", "type"))
    shuffled, bands = permute_view(types, rng), compute_frequency_bands(types.text.type_counts)
    assert (shuffled.slots.argmax(1) == types.slots.argmax(1)).mean() < 0.35
    assert np.unique(bands, return_counts=True)[1].min() >= 10
    for band in set(bands):
        assert np.array_equal(
            shuffled.slots[bands == band].sum(0), types.slots[bands == band].sum(0)
        )


def test_early_view_requires_first_pass(real_data):
    with pytest.raises(ViewUnavailableError, match="geco_total has no first-pass"):
        ViewCache(real_data).get_view(ViewRequest("geco_total", "early", "mean", "type"))


@pytest.mark.parametrize("corpus", ["provo", "ucl"])
def test_only_paper_bins_give_near_constant_lexicons(real_data, corpus):
    view_cache, task = ViewCache(real_data), real_data.get_task("pos")

    def summarize(view, bins):
        return summarize_view(
            view_cache.get_view(ViewRequest(corpus, "early", view, "type", bins)), task
        )

    assert 93 <= round(summarize("mean", "paper")["occupancy"][3]) <= 97
    assert summarize("union", "paper")["near_constant"]
    assert max(summarize("mean", "quantile")["occupancy"]) < 40


@pytest.mark.parametrize("level", ["token", "type"])
def test_surface_control_preserves_distribution_and_surface_signal(simulated, level):
    def compute_bins(corpus):
        view = ViewCache(simulated).get_view(ViewRequest(corpus, "early", "mean", level))
        control = build_surface_control(
            view, simulated.get_task("toy").train.text, np.random.default_rng(0)
        )
        rows = (v.counts if level == "token" else v.slots[v.text.tokens] for v in (view, control))
        return [values.argmax(axis=1) for values in rows]

    for corpus, low, high in (("lengths", 0.85, 1), ("planted", -0.1, 0.3)):
        real, control = compute_bins(corpus)
        assert low < np.corrcoef(real, control)[0, 1] < high
        assert np.bincount(control) / len(real) == pytest.approx(
            np.bincount(real) / len(real), abs=0.06
        )


def test_surface_features_predict_only_length_dependent_gaze(simulated):
    def compute_surface_advantage(corpus):
        view = ViewCache(simulated).get_view(ViewRequest(corpus, "early", "mean", "token"))
        summary = summarize_view(view, simulated.get_task("toy"))
        return summary["surface_accuracy"] - summary["majority_accuracy"]

    assert compute_surface_advantage("lengths") > 20 > 5 > compute_surface_advantage("noise")
