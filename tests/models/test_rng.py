import pytest
import torch

from harness.models.rng import TrainingRng


def test_dropout_matches_probability_and_preserves_mean():
    dropped = TrainingRng(lambda name: 0, torch.device("cpu")).dropout(
        "test", torch.ones(333, 601), 0.1
    )
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean().item() == pytest.approx(1, abs=0.004)


def test_dropout_gradient_has_same_mask_and_scale():
    values = torch.ones(7, 33, requires_grad=True)
    dropped = TrainingRng(lambda name: 0, torch.device("cpu")).dropout("test", values, 0.5)
    assert set(dropped.flatten().tolist()) == {0, 2}
    assert torch.equal(torch.autograd.grad(dropped.sum(), values)[0], dropped)
