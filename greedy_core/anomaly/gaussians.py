"""A Gaussian for each place of a picture (Defard and others, 2020). Places that are close share a covariance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from .grids import smoothed

MOST_FEATURES = 128  # a covariance of more takes too many pictures
REGIONS = 48  # a side
FAINT = 0.02  # of the mean variance, which is added to every direction's
SHRINKAGE = 0.1  # the share of the whole picture's covariance that is added to each region's


@dataclass(frozen=True, eq=False)
class Gaussians:
    mean: Tensor  # [places, features]
    members: Tensor  # [regions, most places in one]; a smaller region repeats some
    seats: Tensor  # [places]: where each is among the flattened members
    factors: Tensor  # [regions, features, features], each of which whitens its region

    @staticmethod
    def fit(chunks: Iterable[Tensor]) -> "Gaussians":
        """From chunks of [rows, down, across, features]."""
        count = 0
        total = products = torch.zeros(())
        for grids in chunks:
            _, down, across, features = grids.shape
            members = _members(down, across)
            places = _local_means(grids)
            by_region = places[:, members.flatten(0, 1)].transpose(0, 1).flatten(1, 2)
            count += len(grids)
            total = total + places.sum(dim=0).double()
            products = products + (by_region.mT @ by_region).double()

        mean = total / count
        means = mean[members.flatten(0, 1)]
        covariances = (products / count - means.mT @ means) / members.shape[2]  # [regions, features, features]
        overall = covariances.mean(dim=0)
        overall = overall + (FAINT * overall.diagonal().mean() + 1e-8) * torch.eye(features)
        as_grids = covariances.permute(1, 2, 0).unflatten(2, members.shape[:2])
        covariances = smoothed(as_grids.float()).flatten(2).permute(2, 0, 1)
        lower = torch.linalg.cholesky(covariances + max(SHRINKAGE, features / 9 / count) * overall)
        factors = torch.linalg.solve_triangular(lower, torch.eye(features, dtype=lower.dtype), upper=False).mT

        seats = torch.empty(down * across, dtype=torch.long)
        seats[members.flatten()] = torch.arange(members.numel())
        return Gaussians(mean.float(), members.flatten(0, 1), seats, factors.float())

    def distances(self, grids: Tensor) -> Tensor:
        """Mahalanobis' distance at each place of [rows, down, across, features]."""
        by_region = (_local_means(grids) - self.mean)[:, self.members]  # [rows, regions, members, features]
        found = [(row @ self.factors).norm(dim=3) for row in by_region.split(1)]
        return torch.cat(found).flatten(1)[:, self.seats]


def _local_means(grids: Tensor) -> Tensor:
    """As [rows, places, features]."""
    return smoothed(grids.permute(0, 3, 1, 2)).flatten(2).permute(0, 2, 1)


def _members(down: int, across: int) -> Tensor:
    """The places of each region, as [regions down, regions across, members]."""
    rows, columns = _bands(down), _bands(across)
    return (rows[:, None, :, None] * across + columns[None, :, None, :]).flatten(2)


def _bands(side: int) -> Tensor:
    """Runs of equal length that cover a side, as [bands, length]. The last may overlap the one before."""
    length = math.ceil(side / REGIONS)
    starts = torch.arange(0, side, length).clamp(max=side - length)
    return starts[:, None] + torch.arange(length)
