"""A bidirectional LSTM layer over concatenated sequences.

PyTorch's fused CPU kernel is several times faster than its packed-sequence path, but cannot skip
padding. So each direction is its own LSTM, which reads its sequences with the padding last, where
it cannot affect any state that is used.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import compute_offsets


@dataclass(frozen=True)
class Layout:
    """Index maps between concatenated rows and a padded [steps, sequences] grid."""

    row_indices: Tensor
    """[2, steps, sequences]: the row that each direction reads in each cell."""
    cells: Tensor
    """[2, rows]: the cell of the flattened grid in which each direction read each row."""
    final_cells: Tensor
    """[sequences]: the cell in which either direction ends each sequence."""

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, device: torch.device) -> "Layout":
        """Build the index maps on `device` for sequences of the given `lengths`."""
        sequence_count = len(lengths)
        starts = compute_offsets(lengths)
        step = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        sequence = np.repeat(np.arange(sequence_count), lengths)
        position = np.arange(len(sequence)) - starts[sequence]
        arrays = (
            np.stack([starts + step, starts + lengths - 1 - step]),
            np.stack([position, lengths[sequence] - 1 - position]) * sequence_count + sequence,
            (lengths - 1) * sequence_count + np.arange(sequence_count),
        )
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))


class BiLstmLayer(nn.Module):
    def __init__(self, input_width: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = hidden
        self.directions = nn.ModuleList(nn.LSTM(input_width, hidden) for _ in range(2))
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            else:
                self._initialize_weights(parameter, parameter.shape[1], generator)

    def _initialize_weights(
        self, weights: Tensor, input_width: int, generator: torch.Generator
    ) -> None:
        bound = math.sqrt(6 / (input_width + self.hidden))  # Glorot's, gate by gate
        nn.init.uniform_(weights, -bound, bound, generator=generator)

    @torch.no_grad()
    def add_input_columns(self, extra_width: int, generator: torch.Generator) -> None:
        """Append `extra_width` input columns, leaving the existing weights unchanged."""
        for index, old_lstm in enumerate(self.directions):
            weights = old_lstm.state_dict()
            existing = weights["weight_ih_l0"]
            added = torch.empty(len(existing), extra_width)
            self._initialize_weights(added, existing.shape[1] + extra_width, generator)
            weights["weight_ih_l0"] = torch.cat([existing, added.to(existing.device)], dim=1)
            new_lstm = nn.LSTM(existing.shape[1] + extra_width, self.hidden, device=existing.device)
            new_lstm.load_state_dict(weights)
            self.directions[index] = new_lstm

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        """Return both directions' states at every row: [rows, 2 * hidden]."""
        return self._compute_states(rows, layout.row_indices, layout.cells)

    def compute_final_states(self, rows: Tensor, layout: Layout) -> Tensor:
        """Return both directions' final states: [sequences, 2 * hidden]."""
        return self._compute_states(rows, layout.row_indices, layout.final_cells.expand(2, -1))

    def _compute_states(self, rows: Tensor, row_indices: Tensor, cells: Tensor) -> Tensor:
        directions = zip(self.directions, row_indices, cells, strict=True)
        return torch.cat([run_lstm(lstm, rows, *indices) for lstm, *indices in directions], dim=1)


def run_lstm(lstm: nn.Module, rows: Tensor, grid: Tensor, cells: Tensor) -> Tensor:
    """Run `lstm` over `rows[grid]`, and return its states at the flat indices `cells`."""
    if rows.is_cpu and torch.is_autocast_enabled("cpu"):
        # torch checks that oneDNN supports bfloat16 on this CPU only if the input has that type.
        rows = rows.to(torch.get_autocast_dtype("cpu"))
    states, _ = lstm(rows.index_select(0, grid.flatten()).unflatten(0, grid.shape))
    return states.flatten(0, 1).index_select(0, cells)
