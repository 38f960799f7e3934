"""How far unlabelled rows can be trusted, and what to fall back on where they can't.

Sharpened guesses and adversarial steps assume that gaps part the classes. Where classes overlap, they make a network
worse. The labels show which holds: with gaps, spreading labels from neighbour to neighbour beats a model of the labels
alone by far. Warps assume that a class survives them, and the labels show that too.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...datasets.folds import Fold, cross_val_predict, deal
from ...disturbances.warps import Warps
from ...probe.graph import Graph
from ...probe.kernel_ridge import KernelRidge
from ...randomness import Random
from ...task.classification import Classification
from ...task.labels import Labels

PENALTY = 0.01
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
        distances = torch.cdist(rows.double(), rows.double())  # among near copies, float32 would make no valid kernel
        reach = float(distances.mean()) + 1e-6
        ridge = KernelRidge.fit((-distances / reach).exp(), labels.targets, PENALTY)
        left_out = labels.targets - ridge.left_out(labels.groups)
        return Fallback(rows, reach, ridge.weight.float(), ridge.prior, float(_mistakes(left_out, labels).mean()))

    def to(self, device: torch.device) -> "Fallback":
        return replace(self, rows=self.rows.to(device), weight=self.weight.to(device), prior=self.prior.to(device))

    def guess(self, features: Tensor) -> Tensor:
        nearness = (-torch.cdist(_rooted(features.float()), self.rows) / self.reach).exp()
        return (Classification.sharpness * (nearness @ self.weight + self.prior)).softmax(dim=1)


def neighbours_error(features: Tensor, labels: Labels, unlabelled: Tensor) -> float:
    """The cross-validated error of spreading the labels over a graph that the `unlabelled` rows join."""
    rows = _rooted(torch.cat([features, unlabelled]))
    graph = Graph.of(rows - rows.mean(dim=0), NEIGHBOURS)

    def reached(fold: Fold) -> Tensor:
        sources = torch.zeros(len(rows), labels.task.outputs)
        sources[fold.visible.known] = fold.visible.given.targets
        spread = sources
        for _ in range(HOPS):
            spread = sources + graph.average(spread)
        # Each class gets its share of the labels in all, however well connected its rows are.
        return (spread * sources.sum(dim=0) / spread.sum(dim=0).clamp(min=1e-12))[fold.held]

    folds = deal(labels, FOLDS, seed=0)
    return float(_mistakes(*cross_val_predict(folds, reached)).mean()) if folds else 1.0


def trust_from(neighbours: float, alone: float, labels: Labels) -> float:
    """From LEAST_TRUST to 1, given the errors of the neighbours and of a model of the labels alone."""
    constant = 1 - float(labels.targets.mean(dim=0).max())
    ratio = neighbours / max(alone, EASY * constant, 1e-6)
    return min(1, max(LEAST_TRUST, (NO_TRUST - ratio) / (NO_TRUST - FULL_TRUST)))


def seem_harmless(warps: Warps, features: Tensor, labels: Labels, random: Random, notes: list[str]) -> bool:
    """True unless warped copies of the labelled rows teach clearly worse than the rows themselves."""
    folds = deal(labels, WARP_FOLDS, seed=0)
    if len(features) < 2 * WARP_FOLDS or len(folds) < WARP_FOLDS:
        notes.append("fine-tune: rows were not warped, as there are too few labels to check for harm.")
        return False
    count = max(1, min(MOST_COPIES, WARPED_ROWS // len(features)))
    copies = [warps(features, random) for _ in range(count)]
    warped = _mistakes_after(torch.stack(copies), features, folds)
    plain = _mistakes_after(features[None], features, folds)
    rises = warped - plain
    standard_error = float(rises.std()) / math.sqrt(len(rises))
    is_kept = float(rises.mean()) <= max(TOLERATED_RISE, standard_error)
    notes.append(
        f"fine-tune: rows {'were' if is_kept else 'were not'} warped along columns that move together. The labels "
        f"alone gave an error of {warped.mean():.1%} with warps, and {plain.mean():.1%} without."
    )
    return is_kept


def _mistakes_after(copies: Tensor, features: Tensor, folds: list[Fold]) -> Tensor:
    """Cross-validate a fit to `copies` of the rows, [copies, rows, columns]. Give 1 for each row that it gets wrong."""

    def guess(fold: Fold) -> Tensor:
        seen = fold.visible
        repeated = Labels(seen.given.values.repeat(len(copies)), seen.task)
        return Fallback.fit(copies[:, seen.known].flatten(end_dim=1), repeated).guess(features[fold.held])

    return _mistakes(*cross_val_predict(folds, guess))


def _rooted(features: Tensor) -> Tensor:
    """Roots of intensities give better distances: a faint mark differs more from none than from a strong one."""
    return features.sign() * features.abs().sqrt()


def _mistakes(scores: Tensor, labels: Labels) -> Tensor:
    return (scores.argmax(dim=1) != labels.values).float()
