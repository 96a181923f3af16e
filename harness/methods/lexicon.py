"""Type-level gaze: each word's bins or values are one more input to the encoder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.config import setting
from harness.data.text import Text
from harness.gaze.bins import BIN_COUNT
from harness.gaze.requests import Level
from harness.methods.binned import GazeMethod
from harness.models.config import EncoderInfo
from harness.training.method import Setup, Treatment

PROJECTION_LEARNING_RATE = 1e-3
"""The effective learning rate of a pretrained encoder's projection, times the root of its width."""


@dataclass(frozen=True)
class Lexicon(GazeMethod):
    name: ClassVar[str] = "lexicon"
    version: ClassVar[int] = 2
    level: ClassVar[Level] = "type"

    lexicon_width: int = setting(40, ge=1, le=1024)
    """The width of each slot: a bin's, or for a continuous target the value's and the entry's."""

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        late_chunking = cell["task"] == "chunk" and cell.get("measure") == "late"
        return {"lexicon_width": 70} if late_chunking else {}

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        return 1 + inputs["gaze"].layout.width * self.lexicon_width * 1000 / encoder.macs_per_word

    def attach(self, setup: Setup) -> Treatment:
        view = self.gaze_view(setup)
        add_slot_input(setup, view.look_up, view.layout.measure_count, self.lexicon_width)
        return Treatment(setup.train)


def add_slot_input(
    setup: Setup, look_up: Callable[[Text], np.ndarray], measure_count: int, slot_width: int
) -> None:
    """Give the encoder of `setup` an embedding of each word's row of a view.

    Args:
        setup: The run's setup.
        look_up: Returns the row of each word of a text.
        measure_count: The number of measures in a row.
        slot_width: The width of each column's embedding.
    """
    from harness.models.lexicon_embedding import SlotEmbedding

    scale = 1.0
    if setup.model.encoder.is_pretrained and setup.training.optimiser == "adam":
        # Adam's step is the learning rate whatever the gradient, so this factor fixes how fast
        # the added vectors grow. At the encoder's own rate they swamp it, or never matter.
        # A value has about the norm of its measure's bins, so both targets get one factor.
        width = measure_count * BIN_COUNT * slot_width
        scale = PROJECTION_LEARNING_RATE / (setup.training.learning_rate * width**0.5)
    embedding = SlotEmbedding(look_up, setup.train.text, slot_width, scale, setup.generator)
    setup.model.add_input(embedding, setup.generator)
