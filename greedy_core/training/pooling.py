"""Probabilistic max-pooling: blocks of binary units, of which at most one is on.

Units are [rows, blocks down, pool down, blocks across, pool across, maps].
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..randomness import Random

WITHIN_BLOCK = (2, 4)


def block_means(total: Tensor) -> Tensor:
    """P(unit on) = exp(I) / (1 + Σ exp(I)), for each unit's total input I and the sum over its block."""
    top = _over_block(torch.amax, total).clamp(min=0)  # taken off, so that nothing overflows
    weights = (total - top).exp_()
    return weights.div_(_over_block(torch.sum, weights) + (-top).exp())


def block_shares(total: Tensor) -> Tensor:
    """P(unit on), given that one of its block is."""
    weights = (total - _over_block(torch.amax, total)).exp_()
    return weights.div_(_over_block(torch.sum, weights))


def block_draw(means: Tensor, random: Random) -> Tensor:
    """One draw a block turns on the unit, if any, at which the running sum of the means passes it."""
    rows, down, pool_down, across, pool_across, maps = means.shape
    left = random.uniform([rows, down, across, maps])
    states = torch.empty_like(means)
    for line in range(pool_down):
        for column in range(pool_across):
            is_open = left >= 0
            left = left - means[:, :, line, :, column]
            states[:, :, line, :, column] = is_open & (left < 0)
    return states


def _over_block(reduce: Callable[..., Tensor], values: Tensor) -> Tensor:
    """One axis at a time is quicker than both at once."""
    down, across = WITHIN_BLOCK
    return reduce(reduce(values, dim=down, keepdim=True), dim=across, keepdim=True)
