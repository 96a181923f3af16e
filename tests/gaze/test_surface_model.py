"""The length-and-frequency reference of the gaze head."""

import numpy as np
import pytest

from harness.data.text import Text
from harness.gaze.surface_model import compute_surface_loss
from harness.gaze.views import TokenView


def build_view(get_targets):
    rng = np.random.default_rng(0)
    words = [letter * length for letter in "abcdefgh" for length in range(1, 7)]
    train, held_out = (Text.from_tokens(rng.choice(words, (n, 10)).tolist()) for n in (300, 50))
    lengths = (np.array(list(map(len, text.forms)))[text.tokens] for text in (train, held_out))
    train_targets, held_out_targets = map(get_targets, lengths)
    return TokenView(train, train_targets, held_out, held_out_targets)


def test_loss_is_entropy_for_constant_histogram():
    view = build_view(lambda lengths: np.tile([0, 2, 1, 1, 0, 0], (len(lengths), 1)))
    assert compute_surface_loss(view, view.text) == pytest.approx(1.5 * np.log(2), abs=0.01)


def test_loss_is_near_zero_if_length_determines_bin():
    view = build_view(lambda lengths: np.eye(6)[np.where(lengths > 3, 5, 1)])
    assert compute_surface_loss(view, view.text) < 0.1
