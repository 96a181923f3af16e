"""The least time of a fine-tune: its matrix products, and the optimizer's memory traffic."""

from functools import cache
from typing import Any

import numpy as np
import torch

from benchmarks.speed.our_runs import Data, build_run
from benchmarks.speed.timing import measure_seconds

ADAM_BYTES_PER_WEIGHT = 28
"""It reads a weight, its gradient and two moments in float32, and writes all but the gradient."""


def estimate_floor_seconds(data: Data, *, device: str, **axes: Any) -> float:
    """Return the floor of the run with `axes`, at the bfloat16 and copy rates of `device`."""
    run = build_run(data, **axes)
    encoder, training = run.model.encoder, run.spec.training
    train, dev, test = (
        len(encoder.tokenize(split.text)(np.arange(len(split))).id_indices)
        for split in (run.train, run.dev, run.task.test)
    )
    layer_weight_count, weight_count = (
        sum(weights.numel() for weights in module.parameters())
        for module in (encoder.stock.base_model.encoder, encoder)
    )
    flop_count = 2 * layer_weight_count * (training.epochs * (3 * train + dev) + test)
    step_count = training.epochs * training.count_epoch_steps(len(run.train))
    flop_rate, byte_rate = _measure_rates(device)
    return flop_count / flop_rate + step_count * weight_count * ADAM_BYTES_PER_WEIGHT / byte_rate


@cache
def _measure_rates(device: str) -> tuple[float, float]:
    """Return the FLOP/s of a bfloat16 product, and the bytes/s that a copy reads and writes."""
    size = 256 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).bfloat16()
    source, target = torch.zeros(2, 4 * size**2, device=device)
    product_seconds, copy_seconds = (
        min(measure_seconds(operation) for _ in range(5))
        for operation in (lambda: matrix @ matrix, lambda: target.copy_(source))
    )
    return 2 * size**3 / product_seconds, 2 * source.nbytes / copy_seconds
