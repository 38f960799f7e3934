"""Disturbances of any rows, and the way to chain disturbances."""

from collections.abc import Callable
from functools import partial, reduce

import torch
from torch import Tensor

from ..features.layout import Layout
from ..randomness import Random

Disturbance = Callable[[Tensor, Random], Tensor]  # it may overwrite the rows


def in_turn(*disturbances: Disturbance) -> Disturbance:
    """Each of these after the other. With none, the rows stay as they are."""
    return lambda rows, random: reduce(lambda changed, disturb: disturb(changed, random), disturbances, rows)


def masking(share: float, in_place: bool = False) -> Disturbance:
    """Zero that share of the values, and scale the rest to keep the mean. A step's own rows are quicker in place."""
    return lambda rows, random: random.dropout_(rows, share) if in_place else random.dropout(rows, share)


def gaussian(deviation: float) -> Disturbance:
    return lambda rows, random: rows + deviation * random.normal(rows.shape).to(rows.dtype)


def blending(share: float) -> Disturbance:
    """Add some of the difference of two other rows, which is noise with the data's own covariance."""
    return lambda rows, random: rows.add_(rows.roll(1, dims=0) - rows.roll(2, dims=0), alpha=share)


def swapping(share: float, layout: Layout, device: torch.device) -> Disturbance:
    """Take that share of the source columns from other rows of the batch."""
    return partial(swapped, share=share, sources=layout.source_of_each(device), columns=layout.source_columns)


def swapped(
    rows: Tensor, random: Random, *, share: float | Tensor, sources: Tensor, columns: int, first_donor: int = 0
) -> Tensor:
    """`sources` says which of the `columns` each feature came from. Each cell may have a `share` of its own."""
    shape = len(rows), columns
    is_swapped = random.uniform(shape) < share
    donors = first_donor + random.integers(len(rows) - first_donor, shape)
    own = torch.arange(len(rows), device=rows.device)[:, None]
    return rows.gather(0, torch.where(is_swapped, donors, own)[:, sources])
