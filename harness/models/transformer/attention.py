"""Multi-head self-attention over the unpadded tokens of a packed batch."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harness.models.rng import TrainingRng, apply_keep_mask
from harness.models.transformer.padding import Padding


class PackedAttention:
    """The index maps and masks of one batch, which are computed once for all its layers.

    Args:
        packing: The batch's `Packing`.
        head_count: The number of attention heads.
        layers: The 0-based indices of the layers that will call it.
        dtype: The type of the queries, keys and values.
        probability: The dropout probability of the attention weights.
        rng: The RNG in training, or None for no dropout.
    """

    def __init__(
        self,
        packing: Padding,
        head_count: int,
        layers: range,
        dtype: torch.dtype,
        probability: float,
        rng: TrainingRng | None,
    ) -> None:
        row_count, width = packing.grid.shape
        self._shape = (row_count, head_count, width)
        self._input_indices = _build_head_indices(packing, 3, head_count)
        self._output_indices = _build_head_indices(packing, 1, head_count)[::-1]
        self._probability = probability if rng else 0.0
        self._mask = packing.mask[:, None]
        # The CPU's fused kernel has no dropout, and takes twice as long in bfloat16.
        self._is_fused = not self._mask.is_cpu or (dtype == torch.float32 and not self._probability)
        self._keep_masks: dict[int, Tensor] = {}
        self._rng = rng
        if self._is_fused:
            return
        bias = torch.where(self._mask, 0, -torch.inf).to(dtype)
        self._mask = bias.expand(-1, head_count, -1, -1).flatten(0, 1)
        if rng and probability:
            masks = rng.sample_keep_mask("attention", (len(layers), *self._mask.shape), probability)
            self._keep_masks = dict(zip(layers, masks.unbind(), strict=True))

    def __call__(self, projected: Tensor, layer: int) -> Tensor:
        """Map queries, keys and values, [tokens, 3 * size], to `layer`'s output, [tokens, size]."""
        head_size = projected.shape[1] // (3 * self._shape[1])
        packed = _Gather.apply(projected.view(-1, head_size), *self._input_indices)
        if self._is_fused:
            if self._rng:  # by layer, so that splitting the layers changes no mask
                self._rng.seed_torch(f"attention {layer}")
            query, key, value = packed.view(3, *self._shape, head_size).unbind()
            attended = functional.scaled_dot_product_attention(
                query, key, value, self._mask, self._probability
            )
        else:
            query, key, value = packed.view(3, -1, self._shape[2], head_size).unbind()
            weights = torch.baddbmm(self._mask, query, key.mT, alpha=head_size**-0.5).softmax(dim=2)
            if self._probability:
                weights = apply_keep_mask(weights, self._keep_masks[layer], self._probability)
            attended = weights.bmm(value)
        rows = _Gather.apply(attended.reshape(-1, head_size), *self._output_indices)
        return rows.view(len(projected), -1)


def _build_head_indices(packing: Padding, part_count: int, head_count: int) -> tuple[Tensor, ...]:
    """Return flat indices from [tokens, parts, heads] to [parts, rows, heads, width], and back."""
    row_count, width = packing.grid.shape
    indices = torch.arange(row_count * width * part_count * head_count, device=packing.grid.device)
    to_grid = packing.pad(indices.view(-1, part_count, head_count)).permute(2, 0, 3, 1)
    to_tokens = packing.unpad(indices.view(part_count, -1, head_count, width).permute(1, 3, 0, 2))
    return to_grid.flatten(), to_tokens.flatten()


class _Gather(torch.autograd.Function):
    """`index_select` between tokens and a grid. Its backward pass is the inverse `index_select`.

    That is cheaper than a scatter. It gives padding cells arbitrary gradients, which reach no
    token, because padding attends only to padding.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, indices: Tensor, inverse_indices: Tensor) -> Tensor:
        ctx.inverse_indices = inverse_indices
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.inverse_indices), None, None
