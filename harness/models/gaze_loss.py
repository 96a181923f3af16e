"""The loss and predictions of a head that predicts the rows of a gaze view."""

import torch
from torch import Tensor

from harness.gaze.layout import RowLayout


def compute_gaze_loss(outputs: Tensor, targets: Tensor, layout: RowLayout) -> Tensor:
    """Return the loss of `outputs` [n, output_width] on `targets` [n, width], summed over rows.

    It is the mean over measures of the cross-entropy, or of half the squared error. Both are
    negative log-likelihoods in nats, the second of a unit-variance normal without its constant. An
    uninformed head has a gradient norm of 0.89 a word on five equal bins, and 1 on values.
    """
    blocks = targets.unflatten(1, (layout.measure_count, -1))
    if layout.is_continuous:
        total = (outputs - blocks[:, :, 1]).square().sum() / 2
    else:
        logits = outputs.unflatten(1, (layout.measure_count, -1))
        total = -(blocks * logits.log_softmax(dim=2)).sum()
    return total / layout.measure_count


def convert_to_rows(outputs: Tensor, layout: RowLayout) -> Tensor:
    """Return `outputs` [n, output_width] as rows [n, width]: bin probabilities, or (1, value)."""
    if layout.is_continuous:
        return torch.stack([torch.ones_like(outputs), outputs], dim=2).flatten(1)
    return outputs.unflatten(1, (layout.measure_count, -1)).softmax(dim=2).flatten(1)
