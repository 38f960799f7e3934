"""How far unlabelled rows can be trusted, and what to fall back on where they can't.

Sharpened guesses and adversarial steps assume that gaps part the classes. Where classes overlap, they make a network
worse. The labels show which holds: with gaps, spreading labels from neighbour to neighbour beats a model of the labels
alone by far. Warps assume that a class survives them, and the labels show that too.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...datasets.labels import Labels
from ...randomness import Random
from ..graph import Graph
from ..warps import Warps

PENALTY = 0.01
SHARPNESS = 8  # turns a fit to zeros and ones into logits
NEIGHBOURS = 7
FOLDS = 10
HOPS = 40
EASY = 1 / 6  # as a share of a constant guess's error: below it, classes hardly overlap, whichever model is ahead
FULL_TRUST = 0.55  # the neighbours' error, as a share of the fallback's
NO_TRUST = 0.8
LEAST_TRUST = 0.3  # even where classes overlap, mild disturbances beat none
WARP_FOLDS = 5
WARPED_ROWS = 2000  # copies of the labelled rows, on which warps are checked
MOST_COPIES = 20
TOLERATED_RISE = 0.03  # in that check's error: so much comes from rough copies, and not from lost classes


@dataclass(frozen=True, eq=False)
class Fallback:
    """Kernel ridge regression on the labelled rows alone. It only teaches, and is no part of the model."""

    rows: Tensor
    reach: float  # their mean distance apart
    weight: Tensor  # [rows, classes]
    prior: Tensor
    error: float  # on each row when it is left out, with its group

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
        left_out = labels.targets - labels.left_out(inverse, weight)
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
        is_held = labels.in_turns(FOLDS) == fold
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


def seem_harmless(warps: Warps, features: Tensor, labels: Labels, random: Random, notes: list[str]) -> bool:
    """True unless warped copies of the labelled rows teach clearly worse than the rows themselves."""
    if len(features) < 2 * WARP_FOLDS or labels.in_turns(WARP_FOLDS).max() < WARP_FOLDS - 1:
        notes.append("fine-tune: rows were not warped, as there are too few labels to check for harm.")
        return False
    count = max(1, min(MOST_COPIES, WARPED_ROWS // len(features)))
    copies = [warps.apply(features, random) for _ in range(count)]
    warped = _mistakes(torch.stack(copies), features, labels)
    plain = _mistakes(features[None], features, labels)
    rises = warped - plain
    standard_error = float(rises.std()) / math.sqrt(len(rises))
    is_kept = float(rises.mean()) <= max(TOLERATED_RISE, standard_error)
    notes.append(
        f"fine-tune: rows {'were' if is_kept else 'were not'} warped along columns that move together. The labels "
        f"alone gave an error of {warped.mean():.1%} with warps, and {plain.mean():.1%} without."
    )
    return is_kept


def _mistakes(copies: Tensor, features: Tensor, labels: Labels) -> Tensor:
    """Cross-validate a fit to `copies` of the rows, [copies, rows, columns]. Give 1 for each row that it gets wrong."""
    wrong = torch.zeros(len(features))
    for fold in range(WARP_FOLDS):
        is_held = labels.in_turns(WARP_FOLDS) == fold
        classes = labels.values[~is_held].repeat(len(copies))
        model = Fallback.fit(copies[:, ~is_held].flatten(end_dim=1), Labels(classes, labels.classes))
        guessed = model.guess(features[is_held]).argmax(dim=1)
        wrong[is_held] = (guessed != labels.values[is_held]).float()
    return wrong


def _rooted(features: Tensor) -> Tensor:
    """Roots of intensities give better distances: a faint mark differs more from none than from a strong one."""
    return features.sign() * features.abs().sqrt()


def _error(scores: Tensor, labels: Labels) -> float:
    return float((scores.argmax(dim=1) != labels.values).float().mean())
