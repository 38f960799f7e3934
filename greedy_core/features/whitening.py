"""Whitening: the linear map that gives every direction of the data about the same variance."""

from dataclasses import dataclass

import torch
from torch import Tensor

COMPONENTS = 32


@dataclass(frozen=True, eq=False)
class Whitening:
    """ZCA, kept as the sample's principal axes, so that very wide rows need no [width, width] matrix."""

    mean: Tensor  # [width]
    axes: Tensor  # [axes, width]
    gains: Tensor  # [axes]
    other_gain: float  # of the directions that the sample doesn't span

    @staticmethod
    def fit(sample: Tensor, floor: float) -> "Whitening":
        """`floor` is added to every variance, as a share of their mean, so that faint noise is not blown up."""
        mean = sample.mean(dim=0)
        variances, axes = _principal_axes(sample - mean)
        added = floor * float(variances.mean()) + 1e-8
        # One more factor gives the whitened features a variance of 1, on average.
        whitened_variance = float((variances / (variances + added)).sum()) / len(mean)
        scale = whitened_variance**-0.5 if whitened_variance else added**0.5
        return Whitening(mean, axes, scale / (variances + added).sqrt(), scale / added**0.5)

    @staticmethod
    def none(sample: Tensor) -> "Whitening":
        """The map that only centres."""
        return Whitening(sample.mean(dim=0), sample[:0], torch.empty(0), 1.0)

    def with_main_axes(self, count: int) -> "Whitening":
        """The map that treats all but the axes of most variance alike."""
        main = self.gains.argsort(stable=True)[:count]
        return Whitening(self.mean, self.axes[main], self.gains[main], self.other_gain)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.stretch(rows - self.mean)

    def stretch(self, vectors: Tensor) -> Tensor:
        """The map without its centring. It is symmetric, so it also folds the whitening into a layer's weights."""
        along_axes = vectors @ self.axes.T
        return vectors * self.other_gain + (along_axes * (self.gains - self.other_gain)) @ self.axes

    def to(self, device: torch.device) -> "Whitening":
        return Whitening(self.mean.to(device), self.axes.to(device), self.gains.to(device), self.other_gain)


def main_directions(sample: Tensor) -> Tensor:
    """The whitened principal axes, as [width, COMPONENTS]. Few rows leave some at zero."""
    _, lengths, axes = torch.linalg.svd(sample - sample.mean(dim=0), full_matrices=False)
    spreads = lengths[:COMPONENTS] / len(sample) ** 0.5
    directions = axes[:COMPONENTS].T / (spreads + 0.01 * spreads[0] + 1e-6)
    return torch.nn.functional.pad(directions, (0, COMPONENTS - len(spreads))).contiguous()


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, and the axes that have them. For many rows, going by their covariance is several times quicker."""
    rows, width = centred.shape
    if rows > width:
        variances, axes = torch.linalg.eigh(centred.T @ centred / rows)
        return variances.clamp(min=0), axes.T
    _, lengths, axes = torch.linalg.svd(centred, full_matrices=False)
    return lengths.square() / rows, axes
