"""A one-layer GRU over concatenated sequences, with a custom backward pass for the CPU.

PyTorch has no fused CPU GRU, and computes the weight gradients in one small matrix product per
step. Here only the state recurrence is sequential; the rest is three large products.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from harness.data.text import compute_segment_positions
from harness.models.linear import linear


def run_gru(gru: nn.GRU, rows: Tensor, lengths: np.ndarray, initial_state: Tensor) -> Tensor:
    """Return the state at each of `rows`, [rows, width], given each sequence's `initial_state`."""
    longest_first = np.argsort(-lengths, kind="stable")
    steps = compute_segment_positions(lengths)
    by_step = np.lexsort([longest_first.argsort().repeat(lengths), steps])
    batch_sizes = np.bincount(steps)

    def reorder(values: Tensor, order: np.ndarray) -> Tensor:
        return values.index_select(0, torch.as_tensor(order, device=rows.device))

    with torch.autocast(rows.device.type, enabled=False):
        rows, state = reorder(rows.float(), by_step), reorder(initial_state.float(), longest_first)
        run_steps = _run_custom_gru if rows.is_cpu else _run_torch_gru
        states = run_steps(gru, rows, batch_sizes, state)
    return reorder(states, by_step.argsort())


def _run_torch_gru(gru: nn.GRU, rows: Tensor, batch_sizes: np.ndarray, state: Tensor) -> Tensor:
    return gru(PackedSequence(rows, torch.as_tensor(batch_sizes)), state[None])[0].data


def _run_custom_gru(gru: nn.GRU, rows: Tensor, batch_sizes: np.ndarray, state: Tensor) -> Tensor:
    weight_in, weight, bias_in, bias = gru.parameters()
    projected = linear(rows, weight_in, bias_in)
    return _Recurrence.apply(projected, state, weight, bias, batch_sizes.tolist())


class _Recurrence(torch.autograd.Function):
    """Rows are sorted by time step, with `batch_sizes` rows per step, as in a `PackedSequence`."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        state: Tensor,
        weight: Tensor,
        bias: Tensor,
        batch_sizes: list[int],
    ) -> Tensor:
        width, transposed_weight = state.shape[1], weight.T.contiguous()
        # Each step completes its rows in place: the reset gate, the update gate and the recurrent
        # projection of the new state in `gates`, and the new state in `new`.
        gates, new = bias.repeat(len(inputs), 1), inputs[:, 2 * width :].clone()
        gates[:, : 2 * width].add_(inputs[:, : 2 * width])
        states, previous_states = inputs.new_empty(len(inputs), width), []
        chunks = (tensor.split(batch_sizes) for tensor in (gates, new, states))
        for step_gates, step_new, next_state in zip(*chunks, strict=True):
            previous_states.append(state := state[: len(next_state)])
            step_gates.addmm_(state, transposed_weight)[:, : 2 * width].sigmoid_()
            reset, update, recurrent_new = step_gates.chunk(3, dim=1)
            step_new.addcmul_(reset, recurrent_new).tanh_()
            state = torch.lerp(step_new, state, update, out=next_state)
        ctx.batch_sizes = batch_sizes
        ctx.save_for_backward(weight, gates, new, torch.cat(previous_states))
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, new, previous_states = ctx.saved_tensors
        reset, update, recurrent_new = gates.chunk(3, dim=1)
        sizes = ctx.batch_sizes
        # Derivatives of a state with respect to each gate's input and recurrent projections.
        new_grad = (1 - update) * (1 - new * new)
        reset_grad = new_grad * recurrent_new * reset * (1 - reset)
        update_grad = (previous_states - new) * update * (1 - update)
        recurrent = torch.stack([reset_grad, update_grad, new_grad * reset], dim=1)

        total_grad, initial_grad = gradient.clone(), gradient.new_zeros(sizes[0], new.shape[1])
        grads, recurrent_grads, updates = (
            tensor.split(sizes) for tensor in (total_grad, recurrent, update)
        )
        for step in reversed(range(len(sizes))):
            previous_grad = grads[step - 1][: sizes[step]] if step else initial_grad
            recurrent_grad = recurrent_grads[step].mul_(grads[step][:, None]).flatten(1)
            previous_grad.addcmul_(grads[step], updates[step]).addmm_(recurrent_grad, weight)

        recurrent = recurrent.flatten(1)
        input_grad = torch.cat([recurrent[:, : -new.shape[1]], total_grad * new_grad], dim=1)
        with torch.autocast("cpu", enabled=False):
            weight_grad = linear(recurrent.T.contiguous(), previous_states.T.contiguous())
        return input_grad, initial_grad, weight_grad, recurrent.sum(dim=0), None
