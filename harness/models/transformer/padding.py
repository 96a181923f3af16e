"""Padding and sequence packing: conversion between concatenated rows and a padded grid."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.data.text import compute_offsets, concatenate_ranges


@dataclass(frozen=True)
class Padding:
    """Index maps between concatenated rows and a padded [examples, positions] grid."""

    grid: Tensor
    mask: Tensor
    cells: Tensor
    first_tokens: Tensor

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, device: torch.device) -> "Padding":
        starts, position = compute_offsets(lengths), np.arange(lengths.max())
        mask = position < lengths[:, None]
        arrays = (starts[:, None] + position * mask, mask, np.flatnonzero(mask), starts)
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))

    def pad(self, rows: Tensor) -> Tensor:
        """Convert [tokens, ...] `rows` to the padded grid."""
        return rows.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """Convert the `padded` grid to [tokens, ...] rows."""
        return padded.flatten(0, 1).index_select(0, self.cells)


@dataclass(frozen=True)
class Packing(Padding):
    """A grid as wide as the longest example, with short examples packed into shared rows.

    `mask` is [rows, positions, positions], True where two positions belong to the same example.
    """

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, device: torch.device) -> "Packing":
        width, starts = lengths.max(), compute_offsets(lengths)
        filled, first_cells = np.zeros_like(lengths), np.empty_like(lengths)
        for example in np.argsort(-lengths, kind="stable"):
            row = (filled + lengths[example] <= width).argmax()
            first_cells[example] = row * width + filled[row]
            filled[row] += lengths[example]
        cells = concatenate_ranges(first_cells, lengths)
        grid, example_ids = np.zeros((2, np.count_nonzero(filled), width), np.int64)
        grid.flat[cells] = np.arange(len(cells))
        example_ids.flat[cells] = np.repeat(np.arange(1, len(lengths) + 1), lengths)
        arrays = (grid, example_ids[:, :, None] == example_ids[:, None], cells, starts)
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))
