"""Word vectors (embeddings) and their lookup."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.hashing import compute_checksum


@dataclass(frozen=True, eq=False)
class WordVectors:
    rows: dict[str, int]
    values: np.ndarray

    def get_key(self, word: str) -> str:
        """Return `word` if it has a vector, else its lower-case form."""
        return word if word in self.rows else word.lower()

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(list(self.rows), self.values)
