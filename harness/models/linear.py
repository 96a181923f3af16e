"""Linear layers, with the CPU backend that is faster for the processor's instruction set."""

import torch
from torch import Tensor
from torch.nn import functional

USES_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""Decided by features and never by a timing, so that a run repeats on the same processor."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `functional.linear`, through oneDNN for float32 on a CPU with AVX-512.

    torch sends float32 products to MKL, which reaches half the throughput of an AMD core with
    AVX-512, but is faster than oneDNN with only AVX2. It already sends bfloat16 products to oneDNN.
    """
    if USES_ONEDNN and rows.is_cpu and not torch.is_autocast_enabled("cpu"):
        return functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(rows, weight, bias)
