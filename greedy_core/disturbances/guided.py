"""Disturbances that go by the network which is being trained."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..features.layout import Layout
from ..randomness import Random
from .noise import Disturbance, swapped

MOST_SWAPPED = 0.8
RELEVANCE_EVERY = 10  # batches
RELEVANCE_RATE = 0.3

Slope = Callable[[Tensor], Tensor]  # for each row, the direction in which its prediction worsens fastest; costs a pass


def spread(sample: Tensor) -> float:
    """Measure a row's typical distance from the mean."""
    return float(sample.var(dim=0, correction=0).sum().sqrt())


def adversarial(radius: float, slope: Slope) -> Disturbance:
    """Step that far towards another prediction, as in (virtual) adversarial training."""
    if not radius:
        return lambda rows, random: rows
    return lambda rows, random: rows.add_(normalize(slope(rows), eps=1e-20).to(rows.dtype), alpha=radius)


class GuidedSwap:
    """Swaps more often the columns that matter less, so that the network learns to ignore them.

    The first `labelled` rows of each batch have labels. They are swapped less, and give no values to others.
    """

    def __init__(self, share: float, layout: Layout, labelled: int, slope: Slope, device: torch.device) -> None:
        self.share = share
        self.labelled = labelled
        self.slope = slope
        self.sources = layout.source_of_each(device)
        self.relevance = torch.ones(layout.source_columns, device=device)
        self.batches = torch.tensor(0)
        self.state = {"relevance": self.relevance, "swapped_batches": self.batches}

    def __call__(self, rows: Tensor, random: Random) -> Tensor:
        if self.batches % RELEVANCE_EVERY == 0:
            self._weigh_columns(rows.float(), self.slope(rows))
        self.batches += 1
        typical = self.relevance.square().sum() / self.relevance.sum()  # idle columns don't pull this mean down
        shares = (self.share * typical / self.relevance).repeat(len(rows), 1)
        shares[: self.labelled] /= 2  # a wrong label does more harm than a wrong guess
        shares.clamp_(max=MOST_SWAPPED)
        columns = len(self.relevance)
        return swapped(rows, random, share=shares, sources=self.sources, columns=columns, first_donor=self.labelled)

    def _weigh_columns(self, rows: Tensor, slope: Tensor) -> None:
        """Update each column's relevance: to first order, how far swapping it moves the prediction."""
        changes = rows.new_zeros(len(rows), len(self.relevance))
        changes.index_add_(1, self.sources, slope * (rows - rows.roll(1, dims=0)))
        effect = changes.norm(dim=0) + 1e-12
        self.relevance.lerp_(effect / effect.mean(), RELEVANCE_RATE)
