"""Smooth warps of a flat array, learned from its rows alone.

Columns that sample one continuous thing, as pixels do, give away their neighbours: those that predict them best. In a
warp each column takes the value of one nearby, and neighbours take theirs from the same side. No position, order or
number of dimensions is assumed.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..randomness import Random

MOST_COLUMNS = 4096  # their correlations are inverted
FEWEST_ROWS = 500  # fewer would give neighbours by chance
NEIGHBOURS = 6
LEAST_CORRELATION = 0.3
LINKED_SHARE = 0.5  # of the variance: with less in columns that have neighbours, rows sample nothing continuous
RIDGE = 0.3
REACH = 4  # in steps between neighbours
CANDIDATES = 25  # the nearest columns, from which one gives its value
SMOOTHING = 60  # steps that turn noise into hills
WARPS = 1000
TRIAL_ROWS = 200
STEEPNESSES = [0.03 * 1.15**step for step in range(20)]  # the last moves values by about two neighbours


@dataclass(frozen=True, eq=False)
class Warps:
    sources: Tensor  # [warps, columns]: the column from which each one takes its value

    @staticmethod
    def learn(sample: Tensor, size: float, random: Random) -> "Warps | None":
        """Make warps that move a row `size` times as far as its nearest row is.

        The `sample` must be in a random order. Give None where no such warps can be learned.
        """
        if not size or len(sample) < FEWEST_ROWS or sample.shape[1] > MOST_COLUMNS:
            return None
        neighbours = find_neighbours(sample)
        is_linked = neighbours.any(dim=1)
        variances = sample.var(dim=0)
        if variances[is_linked].sum() <= LINKED_SHARE * variances.sum():
            return None

        terrain = _Terrain(neighbours, random)
        rows = sample[:TRIAL_ROWS]
        spacing = _spacing(rows, sample[TRIAL_ROWS:])
        chosen = 0.0
        reached = 0.0
        for steepness in STEEPNESSES:
            warped = rows.gather(1, terrain.climb(steepness, TRIAL_ROWS))
            share = float((warped - rows).norm(dim=1).mean()) / spacing
            if share >= size:
                break
            chosen = steepness
            reached = share
        if reached < min(size, 1) / 2:
            return None
        return Warps(terrain.climb(chosen, WARPS))

    def to(self, device: torch.device) -> "Warps":
        return Warps(self.sources.to(device))

    def __call__(self, rows: Tensor, random: Random) -> Tensor:
        chosen = random.integers(len(self.sources), [len(rows)])
        return rows.gather(1, self.sources[chosen])


def find_neighbours(sample: Tensor) -> Tensor:
    """Whether each pair of columns are neighbours: each is among the other's highest partial correlations.

    Plain correlations would also link columns that are far apart and share a cause, such as an image's brightness.
    """
    width = sample.shape[1]
    standard = (sample - sample.mean(dim=0)) / (sample.std(dim=0, correction=0) + 1e-6)
    correlations = standard.T @ standard / len(sample)
    precision = torch.linalg.inv(correlations + RIDGE * torch.eye(width))
    scale = precision.diagonal().rsqrt()
    partial = -precision * scale * scale[:, None]
    highest = partial.topk(min(NEIGHBOURS, width)).indices
    chosen = torch.zeros(width, width, dtype=torch.bool).scatter_(1, highest, True)
    return chosen & chosen.T & (partial > 0) & (correlations > LEAST_CORRELATION)


def _spacing(rows: Tensor, others: Tensor) -> float:
    """The mean distance from one of the `rows` to the nearest of the `others` that is not its twin."""
    distances = torch.cdist(rows, others, compute_mode="donot_use_mm_for_euclid_dist")  # exact, so twins are at 0
    distances[distances == 0] = torch.inf
    return float(distances.amin(dim=1).mean())


class _Terrain:
    """Random smooth hills over the columns. A column takes its value from uphill, so a slope shifts a whole region."""

    def __init__(self, neighbours: Tensor, random: Random) -> None:
        width = len(neighbours)
        moves = neighbours / (NEIGHBOURS + 1)
        walk = (moves + torch.diag(1 - moves.sum(dim=1))).to_sparse()

        chances = _after(REACH, walk, torch.eye(width))  # [columns, columns]: of a walk's ending at each
        staying = chances.diagonal().sqrt()
        nearness = chances / staying / staying[:, None]  # 1 for a column itself, and less for any other
        nearest = nearness.topk(min(CANDIDATES, width))
        self.candidates = nearest.indices
        self.costs = -nearest.values.log()  # they grow as the squared distance does, and are infinite out of reach

        heights = _after(SMOOTHING, walk, random.normal([width, WARPS]))
        slope = (heights * (heights - walk @ heights)).mean().clamp(min=1e-6).sqrt()
        self.heights = heights.T / slope  # [warps, columns]

    def climb(self, steepness: float, warps: int) -> Tensor:
        """For that many warps, each column's best candidate: the highest, less the cost of reaching it."""
        columns = torch.arange(len(self.candidates))
        sources = []
        for heights in self.heights[:warps].split(100):
            best = (steepness * heights[:, self.candidates] - self.costs).argmax(dim=2)
            sources.append(self.candidates[columns, best])
        return torch.cat(sources)


def _after(steps: int, walk: Tensor, values: Tensor) -> Tensor:
    for _ in range(steps):
        values = walk @ values
    return values
