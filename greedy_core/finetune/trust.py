"""How far unlabelled rows can be trusted, and what to fall back on where they can't.

Sharpened guesses and adversarial steps assume that gaps part the classes. Where classes overlap, they make a network
worse. The labels show which holds: with gaps, spreading labels from neighbour to neighbour beats a model of the labels
alone by far.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..datasets.labels import Labels
from .graph import Graph

PENALTY = 0.01
SHARPNESS = 8  # turns a fit to zeros and ones into logits
NEIGHBOURS = 7
FOLDS = 10
HOPS = 40
EASY = 1 / 6  # as a share of a constant guess's error: below it, classes hardly overlap, whichever model is ahead
FULL_TRUST = 0.55  # the neighbours' error, as a share of the fallback's
NO_TRUST = 0.8
LEAST_TRUST = 0.3  # even where classes overlap, mild disturbances beat none


@dataclass(frozen=True, eq=False)
class Fallback:
    """Kernel ridge regression on the labelled rows alone. It only teaches, and is no part of the model."""

    rows: Tensor
    reach: float  # their mean distance apart
    weight: Tensor  # [rows, classes]
    prior: Tensor
    error: float  # on each row when it is left out

    @staticmethod
    def fit(features: Tensor, labels: Labels) -> "Fallback":
        rows = _rooted(features)
        distances = torch.cdist(rows, rows)
        reach = float(distances.mean()) + 1e-6
        kernel = (-distances / reach).exp().double()
        kernel.diagonal().add_(PENALTY)
        inverse = torch.linalg.inv(kernel)
        prior = labels.targets.mean(dim=0)
        weight = inverse @ (labels.targets - prior).double()
        left_out = labels.targets - weight / inverse.diagonal()[:, None]
        return Fallback(rows, reach, weight.float(), prior, _error(left_out, labels))

    def to(self, device: torch.device) -> "Fallback":
        return replace(self, rows=self.rows.to(device), weight=self.weight.to(device), prior=self.prior.to(device))

    def guess(self, features: Tensor) -> Tensor:
        nearness = (-torch.cdist(_rooted(features.float()), self.rows) / self.reach).exp()
        return (SHARPNESS * (nearness @ self.weight + self.prior)).softmax(dim=1)


def neighbours_error(features: Tensor, labels: Labels, unlabelled: Tensor) -> float:
    """The cross-validated error of spreading the labels over a graph that the `unlabelled` rows join."""
    rows = _rooted(torch.cat([features, unlabelled]))
    graph = Graph.of(rows - rows.mean(dim=0), NEIGHBOURS)
    count = len(features)
    reached = torch.zeros(count, labels.outputs)
    for fold in range(FOLDS):
        is_held = torch.arange(count) % FOLDS == fold
        sources = torch.zeros(len(rows), labels.outputs)
        sources[:count] = labels.targets * ~is_held[:, None]
        spread = sources
        for _ in range(HOPS):
            spread = sources + graph.average(spread)
        # Each class gets its share of the labels in all, however well connected its rows are.
        spread = spread * sources.sum(dim=0) / spread.sum(dim=0).clamp(min=1e-12)
        reached[is_held] = spread[:count][is_held]
    return _error(reached, labels)


def trust_from(neighbours: float, alone: float, labels: Labels) -> float:
    """From LEAST_TRUST to 1, given the errors of the neighbours and of a model of the labels alone."""
    constant = 1 - float(labels.targets.mean(dim=0).max())
    ratio = neighbours / max(alone, EASY * constant, 1e-6)
    return min(1, max(LEAST_TRUST, (NO_TRUST - ratio) / (NO_TRUST - FULL_TRUST)))


def _rooted(features: Tensor) -> Tensor:
    """Roots of intensities give better distances: a faint mark differs more from none than from a strong one."""
    return features.sign() * features.abs().sqrt()


def _error(scores: Tensor, labels: Labels) -> float:
    return float((scores.argmax(dim=1) != labels.values).float().mean())
