"""Named random streams and seed derivation, which pair the arms of a comparison."""

from dataclasses import dataclass

import numpy as np

from harness.hashing import compute_checksum


@dataclass(frozen=True)
class RngStreams:
    """A node in a tree of independent streams. `streams / name` is a child node."""

    path: tuple[str | int, ...]

    def __truediv__(self, name: str | int) -> "RngStreams":
        return RngStreams((*self.path, name))

    def seed(self, name: str) -> int:
        """Return the 60-bit seed of the stream `name`."""
        return int(compute_checksum([*self.path, name])[:15], 16)

    def numpy(self, name: str) -> np.random.Generator:
        """Return a new NumPy generator for the stream `name`."""
        return np.random.default_rng(self.seed(name))
