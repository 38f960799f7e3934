"""Smoothing and resizing grids of [..., down, across]. Each is two products, which an ONNX graph can hold."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, interpolate


def smoothed(grids: Tensor) -> Tensor:
    """The mean of each place and the eight around it."""
    down, across = (avg_pool1d(torch.eye(side), 3, 1, 1, count_include_pad=False) for side in grids.shape[-2:])
    return down.T @ (grids @ across)


def resized(grids: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(grids.shape[-2:]) == tuple(size):
        return grids
    sides = zip(grids.shape[-2:], size, strict=True)
    down, across = (interpolate(torch.eye(old)[None], new, mode="linear")[0] for old, new in sides)
    return down.T @ (grids @ across)
