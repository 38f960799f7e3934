"""Seeded random numbers on a device."""

import hashlib
from collections.abc import Sequence

import torch
from torch import Tensor


def derive_seed(*parts: int | str) -> int:
    """An independent 63-bit seed for each distinct list of parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little") >> 1


class Random:
    """A private stream: it neither reads nor moves torch's global generator."""

    def __init__(self, seed: int = 0, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.generator = torch.Generator(self.device)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        return torch.rand(tuple(shape), generator=self.generator, device=self.device)

    def normal(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(tuple(shape), generator=self.generator, device=self.device)

    def integers(self, below: int, shape: Sequence[int]) -> Tensor:
        return torch.randint(below, tuple(shape), generator=self.generator, device=self.device)

    def bernoulli(self, probability: Tensor) -> Tensor:
        return (self.uniform(probability.shape) < probability).to(probability.dtype)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        """Zero a share of the values, and scale the rest to keep the mean."""
        return values * (self.uniform(values.shape) >= rate) / (1 - rate) if rate else values

    def dropout_(self, values: Tensor, rate: float) -> Tensor:
        """The same, in place."""
        return values.copy_(self.dropout(values, rate))
