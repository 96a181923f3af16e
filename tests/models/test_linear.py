import runpy

import pytest
import torch

from harness.models import linear as module


@pytest.mark.parametrize("uses_onednn", [False, True])
def test_linear_matches_torch_values_and_gradients(monkeypatch, uses_onednn):
    if uses_onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(module, "USES_ONEDNN", uses_onednn)
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(37, 19), torch.randn(53, 37, requires_grad=True)
    results = [
        (out, *torch.autograd.grad(out.square().sum(), [rows, *layer.parameters()]))
        for out in (module.linear(rows, layer.weight, layer.bias), layer(rows))
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("capability", "expected"), [("AVX2", False), ("AVX512", True)])
def test_backend_follows_cpu_capability(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    uses_onednn = runpy.run_path(module.__file__)["USES_ONEDNN"]
    assert uses_onednn == (expected and torch.backends.mkldnn.is_available())
