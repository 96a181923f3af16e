"""The optimizer: AdamW or SGD for dense weights, and sparse updates for embedding rows."""

import math
from itertools import chain
from typing import Any, cast

import torch
from torch import Tensor, nn

from harness.training.config import TrainingSettings

INITIAL_ACCUMULATOR = 0.01
"""Adagrad's initial sum of squared gradients, which damps a rare word's first updates."""


class Optimizer:
    """Word vectors get no momentum, so a row with a zero gradient stays exactly as it is.

    That is what lets a gaze loss of weight zero give the baseline, whichever words it reads.

    A module with a `max_learning_rate` attribute is a separate parameter group. Its learning rate
    is capped, and its gradient is clipped by its own norm, so that it cannot scale the model's.
    """

    def __init__(self, model: nn.Module, settings: TrainingSettings) -> None:
        self._settings = settings
        self._tables = [
            module.weight
            for module in model.modules()
            if isinstance(module, nn.Embedding) and module.sparse and module.weight.requires_grad
        ]
        capped = [module for module in model.modules() if hasattr(module, "max_learning_rate")]
        excluded = {*self._tables, *(weights for part in capped for weights in part.parameters())}
        parameters = [[weights for weights in model.parameters() if weights not in excluded]]
        parameters += [list(module.parameters()) for module in capped]
        groups = [[weights for weights in group if weights.requires_grad] for group in parameters]
        caps = [math.inf, *(cast(float, module.max_learning_rate) for module in capped)]
        self._groups = groups
        # Fused updates do not count as writes, by which a change to shared weights is detected.
        torch.autograd.graph.increment_version(list(chain(*groups)))
        self._gradient_buffers: dict[Tensor, Tensor] = {}
        self._clear_gradients()
        optimizer_class = torch.optim.AdamW if settings.optimiser == "adam" else torch.optim.SGD
        self._rates: list[float] = []
        dense_groups = []
        for group, cap in zip(groups, caps, strict=True):
            for weight_decay, members in _group_by_weight_decay(group, settings).items():
                dense_groups.append({"params": members, "weight_decay": weight_decay})
                self._rates.append(min(settings.learning_rate, cap))
        self._dense_optimizer = optimizer_class(dense_groups, fused=True)
        self._squares = [torch.full_like(table, INITIAL_ACCUMULATOR) for table in self._tables]

    @torch.no_grad()
    def step(self, progress: float, warmup: float = 0.0) -> None:
        """Clip, update and clear the gradients.

        Args:
            progress: The fraction of all steps that came before this one.
            warmup: The `progress` at which the learning rates reach their peak.
        """
        settings = self._settings
        if progress < warmup:
            rate_factor = progress / warmup
        elif settings.schedule == "linear":
            rate_factor = (1 - progress) / (1 - warmup)
        else:
            rate_factor = 1.0
        sparse = [table.grad.coalesce() for table in self._tables if table.grad is not None]
        dense = [list(map(self._densify_gradient, group)) for group in self._groups]
        scale = self._clip_gradients(dense[0], sparse)
        for gradients in dense[1:]:
            self._clip_gradients(gradients, [])
        for group, rate in zip(self._dense_optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor
        self._dense_optimizer.step()
        self._clear_gradients()
        for table, squares, gradient in zip(self._tables, self._squares, sparse, strict=True):
            rows, update = gradient.indices()[0], gradient.values() * scale
            if settings.optimiser == "adam":
                accumulated = squares.index_select(0, rows).addcmul_(update, update)
                squares.index_copy_(0, rows, accumulated)
                update = update * accumulated.rsqrt()
            table.index_add_(0, rows, update, alpha=-settings.vector_learning_rate * rate_factor)
            table.grad = None

    def _clear_gradients(self) -> None:
        """Without a gradient to add to, the backward pass stores its result and makes no copy."""
        for weights in chain(*self._groups):
            weights.grad = None

    def _densify_gradient(self, weights: Tensor) -> Tensor:
        """Replace a missing or sparse gradient of `weights` by a dense one, and return it."""
        gradient = weights.grad
        if gradient is not None and not gradient.is_sparse:
            return gradient
        if weights not in self._gradient_buffers:  # kept, as an embedding table is slow to allocate
            self._gradient_buffers[weights] = torch.empty_like(weights)
        dense = weights.grad = self._gradient_buffers[weights].zero_()
        return dense if gradient is None else dense.add_(gradient)

    def _clip_gradients(self, dense: list[Tensor], sparse: list[Tensor]) -> Tensor:
        """Scale `dense` in place by the factor that clips the joint norm, and return the factor."""
        # In float64, so that added zeros cannot change the rounding of the norm.
        norms = [torch.stack(torch._foreach_norm(dense)).double()]
        norms += [gradient.values().double().norm()[None] for gradient in sparse]
        scale: Tensor = (self._settings.clip / torch.cat(norms).norm()).clamp(max=1).float()
        torch._foreach_mul_(dense, scale)
        return scale

    def state_dict(self) -> dict[str, Any]:
        return {"dense": self._dense_optimizer.state_dict(), "squares": self._squares}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._dense_optimizer.load_state_dict(state["dense"])
        for squares, saved in zip(self._squares, state["squares"], strict=True):
            squares.copy_(saved)


def _group_by_weight_decay(
    parameters: list[nn.Parameter], settings: TrainingSettings
) -> dict[float, list[nn.Parameter]]:
    """Group `parameters` by weight decay. As in transformers' `Trainer`, only matrices decay."""
    groups: dict[float, list[nn.Parameter]] = {}
    for weights in parameters:
        groups.setdefault(settings.weight_decay if weights.dim() > 1 else 0.0, []).append(weights)
    return groups
