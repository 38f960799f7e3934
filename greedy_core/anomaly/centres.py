"""Distance from the nearest normal rows. Each is kept only as a centre: the mean of itself and its neighbours."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..features.whitening import Whitening
from ..randomness import Random

WHITENING_FLOOR = 0.3
WHITENING_CELLS = 4_000_000
MOST_AXES = 384
NEAREST = 3  # centres, whose distances are averaged
CROWD = 0.04  # of the rows; a smaller huddle that lies far from the rest may be of bad rows
CROWD_SAMPLE = 1000
REMOTE = 0.02  # the share of the centres that is dropped for lying furthest from a crowd
CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Centres:
    scale: Tensor  # [features], applied before the whitening
    mean: Tensor  # these four are the whitening's
    axes: Tensor
    gains: Tensor
    other_gain: Tensor
    centres: Tensor  # [centres, features]
    reach: Tensor  # [centres]: distances count for less where normal rows are sparse

    @staticmethod
    def fit(points: Tensor, scale: Tensor, count: int, members: int, random: Random) -> "Centres":
        """Up to `count` centres, each of that many `members`."""
        points = points[random.uniform([len(points)]).argsort()] * scale
        sample = points[: max(200, WHITENING_CELLS // points.shape[1])]
        whitening = Whitening.fit(sample, WHITENING_FLOOR).with_main_axes(min(MOST_AXES, max(1, count // 2)))
        points = whitening(points)
        members = min(members, len(points))
        crowd = max(members, math.ceil(CROWD * min(len(points), CROWD_SAMPLE)))

        centres = []
        spreads = []
        remoteness = []
        for seeds in points[:count].split(max(1, CELLS_AT_ONCE // max(len(points), members * points.shape[1]))):
            distances = torch.cdist(seeds, points)
            near = points[distances.topk(members, largest=False).indices]  # [seeds, members, features]
            centres.append(near.mean(dim=1))
            spreads.append(near.var(dim=1, correction=0).sum(dim=1))
            remoteness.append(distances[:, :CROWD_SAMPLE].kthvalue(crowd).values)
        kept = torch.cat(remoteness).argsort(stable=True)[: math.ceil((1 - REMOTE) * min(count, len(points)))]
        spread = torch.cat(spreads)[kept]
        reach = (spread + 0.05 * spread.mean() + 1e-6) ** 0.25
        other_gain = torch.tensor(whitening.other_gain)
        parts = (whitening.mean, whitening.axes, whitening.gains, other_gain)
        return Centres(scale, *parts, torch.cat(centres)[kept], reach / reach.mean())

    def distances(self, points: Tensor) -> Tensor:
        """For [..., features] points, as [...]."""
        flat = points.reshape(-1, points.shape[-1])
        found = []
        for part in flat.split(max(1, CELLS_AT_ONCE // max(self.centres.shape))):
            offsets, nearest = self._offsets(part)
            found.append((offsets.norm(dim=2) / self.reach[nearest]).mean(dim=1))
        return torch.cat(found)

    def blame(self, points: Tensor) -> Tensor:
        """Each feature's part of the squared distances, as [rows, features]."""
        return self._offsets(points)[0].square().mean(dim=1)

    @cached_property
    def _biases(self) -> Tensor:
        """The nearest centre is the one with the greatest x·c − |c|²/2."""
        return -self.centres.square().sum(dim=1) / 2

    def _offsets(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """From the nearest centres, as [rows, nearest, features], and which those are."""
        whitened = Whitening(self.mean, self.axes, self.gains, float(self.other_gain))(points * self.scale)
        closeness = linear(whitened, self.centres, self._biases)
        nearest = closeness.topk(min(NEAREST, len(self.centres))).indices
        return whitened[:, None] - self.centres[nearest], nearest
