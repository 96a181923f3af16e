import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from harness.models import gru as module
from harness.models.gru import run_gru
from tests.support.runs import parametrize_devices


@parametrize_devices
@pytest.mark.parametrize("implementation", [module._run_custom_gru, module._run_torch_gru])
@pytest.mark.parametrize("seed", range(8))
def test_states_and_gradients_match_packed_gru(seed, implementation, device, monkeypatch):
    monkeypatch.setattr(module, "_run_custom_gru", implementation)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    lengths, width = rng.integers(1, 2 + seed, size=1 + seed), int(rng.integers(1, 20))
    gru = nn.GRU(width, width).to(device)
    rows, initial_state, output_gradient = (
        torch.randn(count, width, device=device, requires_grad=True)
        for count in (lengths.sum(), len(lengths), lengths.sum())
    )
    packed = pack_sequence(rows.split(lengths.tolist()), enforce_sorted=False)
    expected = torch.cat(unpack_sequence(gru(packed, initial_state[None])[0]))
    actual = run_gru(gru, rows, lengths, initial_state)

    torch.testing.assert_close(actual, expected)
    inputs = [rows, initial_state, *gru.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(states, inputs, output_gradient) for states in (actual, expected))
    )
