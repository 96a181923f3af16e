"""The lexicon embedding of Plank & Agić (2018), centered on the training text."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import Text
from harness.models.model import ExtraInput


class SlotEmbedding(ExtraInput):
    """One slot for each bin: its embedding, times the bin's presence minus its mean presence.

    Uncentered, most of the input is the same for every word. Adam moves all the weights that read
    that part in the same direction, by the learning rate each, so it acts as a bias with tens of
    times that rate. It saturates an LSTM's gates, and outgrows a transformer's word embeddings.

    Args:
        look_up: Returns [words, slots] for a text: each bin's presence, from 0 to 1, or a value.
        train: The text over which the mean presence is taken.
        slot_width: The width of each bin's embedding.
        scale: A constant factor on the output.
        generator: For the initial embeddings.
    """

    def __init__(
        self,
        look_up: Callable[[Text], np.ndarray],
        train: Text,
        slot_width: int,
        scale: float,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self._look_up, self._scale = look_up, scale
        self._mean_presence = look_up(train).mean(axis=0, dtype=float)
        slots = len(self._mean_presence)
        self.width = slots * slot_width
        bound = (3 / slot_width) ** 0.5  # each embedding starts at about unit length
        table = torch.empty(slots, slot_width).uniform_(-bound, bound, generator=generator)
        self.table = nn.Parameter(table)

    def features(self, text: Text) -> Tensor:
        centered = self._look_up(text) - self._mean_presence
        return torch.tensor(self._scale * centered, dtype=torch.float32)

    def forward(self, presence: Tensor) -> Tensor:
        return (presence[:, :, None] * self.table).flatten(1)
