"""Which rows are most worth labelling: those that stand for many rows which no label is near yet.

As labels grow, the rows that the model doubts count for more.
"""

import heapq

import numpy as np
import torch
from torch import Tensor

from ..randomness import Random
from ..task.base import Task

DIMENSIONS = 256  # wider features are projected at random, which keeps their distances
NEARNESS_CELLS = 25_000_000  # candidates × the rows that they may stand for
TRUSTED_AT = 10  # labels per class, at which doubt and spread count the same


def narrowed(codes: Tensor) -> Tensor:
    """The codes with at most `DIMENSIONS` features. The projection is the same on every call."""
    if codes.shape[1] <= DIMENSIONS:
        return codes
    return codes @ Random().normal((codes.shape[1], DIMENSIONS)) / DIMENSIONS**0.5


def importance(task: Task, outputs: Tensor, labels: int) -> Tensor:
    """How much each row matters, with a mean of 1. A model's doubt means little until it has seen enough labels."""
    doubt = task.doubt(outputs)
    trust = labels / (labels + TRUSTED_AT * task.outputs)
    return (1 - trust) + trust * doubt / doubt.mean()


def choose(candidates: Tensor, labelled: Tensor, count: int, weights: Tensor | None = None) -> list[int]:
    """The positions of `count` candidates, the most useful first. All are given as codes, in random order.

    Every row is covered by its nearness to the nearest label. Each choice is the candidate that adds the most cover,
    summed over the rows with their `weights`.
    """
    rows = candidates[: max(1, NEARNESS_CELLS // len(candidates))]
    weights = torch.ones(len(rows)) if weights is None else weights[: len(rows)]
    reach = _reach(rows, labels=len(labelled) + count)
    nearness = _nearness(candidates, rows, reach)
    cover = _nearness(labelled, rows, reach).amax(dim=0) if len(labelled) else torch.zeros(len(rows))

    def gain(candidate: int) -> float:
        return float((nearness[candidate] - cover).clamp(min=0) @ weights)

    # A gain only shrinks as the cover grows, so a candidate is looked at again only when its old gain is the best.
    queue = [(-gain(candidate), candidate) for candidate in range(len(candidates))]
    heapq.heapify(queue)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, candidate = heapq.heappop(queue)
        entry = (-gain(candidate), candidate)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
            continue
        chosen.append(candidate)
        cover = torch.maximum(cover, nearness[candidate])
    return chosen


def _reach(rows: Tensor, labels: int) -> float:
    """How far a label speaks for other rows: the usual distance to the nearest of that many random ones."""
    split = min(labels, len(rows) // 2)
    if not split:
        return 1.0
    distances = torch.cdist(rows[split:], rows[:split]).amin(dim=1).numpy()
    return float(np.median(distances)) or float(distances.max()) or 1.0


def _nearness(first: Tensor, second: Tensor, reach: float) -> Tensor:
    return torch.cdist(first, second).div_(reach).square_().neg_().exp_()
