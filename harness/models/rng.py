"""Random number generation for dropout and noise in training, from named streams."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


class TrainingRng:
    """One generator per stream name, so that a method's draws never shift the baseline's."""

    def __init__(self, get_seed: Callable[[str], int], device: torch.device) -> None:
        self._get_seed = get_seed
        self._device = device
        self._generators: dict[str, torch.Generator] = {}
        self._reseed_counts: Counter[str] = Counter()

    def get_generator(self, name: str) -> torch.Generator:
        """Return the generator of the stream `name`, seeding it on first use."""
        if name not in self._generators:
            self._generators[name] = torch.Generator(self._device).manual_seed(self._get_seed(name))
        return self._generators[name]

    def get_generator_states(self) -> dict[str, Tensor]:
        """Return the state of each stream that `get_generator` has seeded, by name."""
        return {name: generator.get_state() for name, generator in self._generators.items()}

    def sample_uniform(self, name: str, count: int) -> Tensor:
        """Return `count` samples in [0, 1) from the stream `name`."""
        return torch.rand(count, generator=self.get_generator(name), device=self._device)

    def add_gaussian_noise(self, name: str, values: Tensor, sd: float) -> Tensor:
        """Return `values` plus Gaussian noise with standard deviation `sd`."""
        if sd == 0:
            return values
        draw = torch.randn(values.shape, generator=self.get_generator(name), device=self._device)
        return values.add(draw, alpha=sd)

    def sample_keep_mask(self, name: str, shape: Sequence[int], probability: float) -> Tensor:
        """Return a boolean tensor of `shape`, in which each entry is False with `probability`.

        Each 64-bit draw masks four entries, because sampling dominates dropout's cost on a CPU.
        """
        count = math.prod(shape)
        draws = torch.empty((count + 3) // 4, dtype=torch.int64, device=self._device)
        draws.random_(-(2**63), None, generator=self.get_generator(name))
        return draws.view(torch.int16)[:count].view(shape) >= round((probability - 0.5) * 2**16)

    def dropout(self, name: str, values: Tensor, probability: float) -> Tensor:
        """Apply inverted dropout with `probability` to `values`."""
        if probability == 0:
            return values
        keep_mask = self.sample_keep_mask(name, values.shape, probability)
        return apply_keep_mask(values, keep_mask, probability)

    def seed_torch(self, name: str) -> None:
        """Reseed torch's global generator, which dropout in library code draws from."""
        self._reseed_counts[name] += 1
        seed = self._get_seed(f"{name} {self._reseed_counts[name]}")
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


def dropout(rng: TrainingRng | None, name: str, values: Tensor, probability: float) -> Tensor:
    """Apply dropout from the stream `name`, or return `values` if `rng` is None."""
    return rng.dropout(name, values, probability) if rng else values


def apply_keep_mask(values: Tensor, keep_mask: Tensor, probability: float) -> Tensor:
    """Zero `values` where `keep_mask` is False, and divide the others by `1 - probability`."""
    return _MaskedScale.apply(values, keep_mask, 1 / (1 - probability))


class _MaskedScale(torch.autograd.Function):
    """`values * mask * scale`, which is one operation in each pass, and one kernel on a GPU."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(mask)
        ctx.scale = scale
        return torch.ops.aten.native_dropout_backward(values, mask, scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (mask,) = ctx.saved_tensors
        return torch.ops.aten.native_dropout_backward(gradient, mask, ctx.scale), None, None
