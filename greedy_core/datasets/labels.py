"""The targets of a dataset's rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from ..randomness import Random, derive_seed


@dataclass(frozen=True)
class Labels:
    """A class index or a standardised value per row; NaN where a row has none. Regression has 0 classes."""

    values: Tensor  # [rows], float32
    classes: int
    groups: Tensor | None = None  # [rows], int64; rows that share one stay on one side of every split

    @property
    def known(self) -> Tensor:
        """The indices of the labelled rows."""
        return (~self.values.isnan()).nonzero().flatten()

    @property
    def outputs(self) -> int:
        return self.classes or 1

    def some_unknown(self, most: int, seed: int) -> Tensor:
        """The indices of up to that many random rows with no label, in order."""
        unknown = self.values.isnan().nonzero().flatten()
        order = Random(derive_seed(seed, "unlabelled")).uniform([len(unknown)]).argsort()
        return unknown[order[:most]].sort().values

    def subset(self, rows: Tensor) -> "Labels":
        return Labels(self.values[rows], self.classes, None if self.groups is None else self.groups[rows])

    def without(self, rows: Tensor) -> "Labels":
        """The same rows, with the labels of these hidden."""
        return Labels(self.values.index_fill(0, rows, torch.nan), self.classes, self.groups)

    def with_copies_grouped(self, hashes: np.ndarray) -> "Labels":
        """The same labels, with a group for each row and its copies. `hashes` are those of the labelled rows."""
        distinct, copy_of = np.unique(hashes, return_inverse=True)
        if self.groups is not None or len(distinct) == len(hashes):
            return self
        groups = len(distinct) + torch.arange(len(self.values))
        groups[self.known] = torch.from_numpy(copy_of)
        return Labels(self.values, self.classes, groups)

    def apart_from(self, rows: Tensor) -> Tensor:
        """A mask of the rows that are in none of these rows' groups. Without groups, that is every row."""
        if self.groups is None:
            return torch.ones(len(self.values), dtype=torch.bool)
        return ~torch.isin(self.groups, self.groups[rows])

    def in_turns(self, folds: int) -> Tensor:
        """A fold for each row. Rows, or whole groups, are dealt in turn."""
        turns = torch.arange(len(self.values)) if self.groups is None else self.groups.unique(return_inverse=True)[1]
        return turns % folds

    def left_out(self, inverse: Tensor, weights: Tensor) -> Tensor:
        """A kernel ridge's residual for each row, had the row and its group been left out of the fit.

        `inverse` is that of the penalised kernel, and `weights` are the fit's.
        """
        if self.groups is None:
            return weights / inverse.diagonal()[:, None]
        residuals = torch.empty_like(weights)
        for group in self.groups.unique():
            held = (self.groups == group).nonzero().flatten()
            residuals[held] = torch.linalg.solve(inverse[held[:, None], held], weights[held])
        return residuals

    def predicted(self, predict: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """The outputs that the known labels are scored against."""
        return predict(features[self.known])

    def to(self, device: torch.device) -> "Labels":
        """The values alone, on that device: training steps need no groups."""
        return Labels(self.values.to(device), self.classes)

    @property
    def targets(self) -> Tensor:
        """What a perfect prediction would be, as [rows, outputs]. Every row must have a label."""
        return one_hot(self.values.long(), self.classes).float() if self.classes else self.values[:, None]

    def loss(self, outputs: Tensor) -> Tensor:
        """Cross-entropy or half the squared error, as [rows]. Its gradient is prediction(outputs) − targets."""
        if self.classes:
            return cross_entropy(outputs.float(), self.values.long(), reduction="none")
        return (outputs[:, 0] - self.values).square() / 2


class Targets:
    """Labelled rows as a training step wants them: a table of targets, made once, in which each batch is looked up."""

    def __init__(self, labels: Labels, smoothing: float = 0, weights: Tensor | None = None) -> None:
        self.classes = labels.classes
        self.weights = None if weights is None or bool((weights == 1).all()) else weights.contiguous()[:, None]
        self.entries = labels.values.long() if labels.classes else None  # each row's line of the table
        if labels.classes:
            assert bool((labels.values >= 0).all()), "every row has a known class"
            certain = torch.eye(labels.classes, device=labels.values.device)
            self.table = certain * (1 - smoothing) + smoothing / labels.classes
        else:
            self.table = labels.targets.float().contiguous()

    def gradient(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """The gradient of those rows' weighted losses at their `outputs`, in float32."""
        entries = rows if self.entries is None else self.entries.index_select(0, rows)
        error = prediction(outputs, self.classes) - self.table.index_select(0, entries)
        return error if self.weights is None else error.mul_(self.weights.index_select(0, rows))


def prediction(outputs: Tensor, classes: int | None) -> Tensor:
    """A head's outputs as probabilities, or as they are for regression."""
    return outputs.softmax(dim=1) if classes else outputs
