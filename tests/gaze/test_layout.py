"""Continuous targets, and views of several measures."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from harness.data.text import Text
from harness.gaze.controls import build_surface_control, permute_view
from harness.gaze.layout import MAX_ABS_VALUE, RowLayout, build_continuous_rows
from harness.gaze.planting import plant_view
from harness.gaze.requests import ViewRequest
from harness.gaze.standardization import Observations
from harness.gaze.summary import summarize_view
from harness.gaze.surface_model import compute_surface_loss
from harness.gaze.view_cache import ViewCache
from harness.gaze.views import build_view, get_rows
from harness.models.gaze_loss import compute_gaze_loss, convert_to_rows

parametrize_targets = pytest.mark.parametrize("target", ["bins", "continuous"])
parametrize_levels = pytest.mark.parametrize("level", ["token", "type"])


@pytest.fixture(scope="module")
def get_view(simulated):
    views = ViewCache(simulated)
    return lambda measure, level, target, corpus="lengths": views.get_view(
        ViewRequest(corpus, measure, "mean", level, target=target)
    )


@pytest.mark.parametrize(
    ("measure", "filled"), [("total", [-1, 0, 4, -1, 9]), ("n400", [-1, 0, 4, 1, 9])]
)
def test_continuous_values_are_standardized_on_training_words(measure, filled):
    text = Text.from_spaced_words([["a", "b", "c", "d"], ["e"]])
    words, z = np.array([0, 0, 1, 2, 3, 4]), np.array([-2, 0, 0, 4, np.nan, 9])
    observed = Observations(text, np.array([True, False]), words, z, {})
    view = build_view(observed, ViewRequest("own", measure, "mean", "token", target="continuous"))
    expected = (filled - np.mean(filled[:4])) / np.std(filled[:4])
    actual = view.layout.compute_magnitudes(np.vstack([view.counts, view.held_out_counts]))
    assert actual[:, 0] == pytest.approx(expected, abs=1e-4)


def test_continuous_rows_clip_outliers_and_zero_constants():
    values = np.column_stack([np.arange(100) == 0, np.full(100, 0.1)])
    rows = build_continuous_rows(values, np.ones(100))
    assert rows[0].tolist() == [1, MAX_ABS_VALUE, 1, 0]
    assert not np.signbit(rows[:, 3]).any()


@parametrize_targets
@parametrize_levels
def test_permutation_moves_measures_together(get_view, level, target):
    view = get_view("early+late", level, target)
    parts = [get_rows(get_view(measure, level, target)) for measure in ("early", "late")]
    assert np.array_equal(get_rows(view), np.hstack(parts))
    permuted = get_rows(permute_view(view, np.random.default_rng(0)))
    assert sorted(permuted.tolist()) == sorted(get_rows(view).tolist()) != permuted.tolist()
    assert (permuted != get_rows(view)).any(axis=1).mean() > 0.5


@parametrize_targets
def test_surface_model_fits_each_measure(simulated, get_view, target):
    task = simulated.get_task("toy")
    joined, *parts = (get_view(name, "token", target) for name in ("early+late", "early", "late"))
    losses = [compute_surface_loss(view, task.train.text) for view in (joined, *parts)]
    assert losses[0] == pytest.approx(np.mean(losses[1:]))
    occupancies = [summarize_view(view, task)["occupancy"] for view in (joined, *parts)]
    assert occupancies[0] == pytest.approx(np.mean(occupancies[1:], axis=0))
    control = build_surface_control(joined, task.train.text, np.random.default_rng(0))
    for index, part in enumerate(parts):
        block = joined.layout.split_blocks(control.counts)[:, index]
        assert sorted(block.tolist()) == sorted(part.counts.tolist())


def test_continuous_surface_loss_is_half_the_unexplained_variance(simulated, get_view):
    task_text = simulated.get_task("toy").train.text
    noise, lengths = (
        compute_surface_loss(get_view("early", "token", "continuous", corpus), task_text)
        for corpus in ("noise", "lengths")
    )
    assert noise == pytest.approx(0.5, abs=0.07)
    assert lengths < 0.15


@parametrize_levels
def test_planted_values_follow_planted_bins(simulated, get_view, level):
    bins, values = (
        plant_view(
            get_view("early", level, target),
            simulated.get_task("toy"),
            np.array([], dtype=int),
            1.0,
            np.random.default_rng(0),
        )
        for target in ("bins", "continuous")
    )
    pairs = set(zip(get_rows(bins).argmax(axis=1), get_rows(values)[:, 1], strict=True))
    assert len(pairs) == len({value for _, value in pairs}) == 6


def test_gaze_loss_matches_torch():
    generator = torch.Generator().manual_seed(0)
    logits, values = torch.randn(5, 12, generator=generator), torch.randn(5, 4, generator=generator)
    labels = torch.randint(6, (5, 2), generator=generator)
    targets = functional.one_hot(labels, 6).flatten(1)
    expected = functional.cross_entropy(logits.reshape(10, 6), labels.flatten(), reduction="sum")
    assert compute_gaze_loss(logits, targets, RowLayout("bins", 2)) == pytest.approx(expected / 2)
    layout, (outputs, gold) = RowLayout("continuous", 2), values.split(2, dim=1)
    expected = functional.gaussian_nll_loss(outputs, gold, 1.0, reduction="sum")
    actual = compute_gaze_loss(outputs, convert_to_rows(gold, layout), layout)
    assert actual == pytest.approx(expected / 2)
