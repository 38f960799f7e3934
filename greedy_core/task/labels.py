"""The targets of a dataset's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..randomness import Random, derive_seed

if TYPE_CHECKING:
    from .base import Task

RARE = 0.2  # a class is rare below this fraction of an even share


@dataclass(frozen=True)
class Labels:
    """A value for each row, such as the index of its class; NaN where a row has none."""

    values: Tensor  # [rows], float32
    task: "Task"
    groups: Tensor | None = None  # [rows], int64; rows that share one stay on one side of every split

    @property
    def known(self) -> Tensor:
        """The indices of the labelled rows."""
        return (~self.values.isnan()).nonzero().flatten()

    @property
    def given(self) -> "Labels":
        """Those of the labelled rows alone."""
        return self.subset(self.known)

    def some_unknown(self, most: int, seed: int) -> Tensor:
        """The indices of up to that many random rows with no label, in order."""
        unknown = self.values.isnan().nonzero().flatten()
        order = Random(derive_seed(seed, "unlabelled")).uniform([len(unknown)]).argsort()
        return unknown[order[:most]].sort().values

    def subset(self, rows: Tensor) -> "Labels":
        return Labels(self.values[rows], self.task, None if self.groups is None else self.groups[rows])

    def without(self, rows: Tensor) -> "Labels":
        """The same rows, with the labels of these hidden."""
        return replace(self, values=self.values.index_fill(0, rows, torch.nan))

    def with_copies_grouped(self, hashes: np.ndarray) -> "Labels":
        """The same labels, with a group for each row and its copies. `hashes` are those of the labelled rows."""
        distinct, copy_of = np.unique(hashes, return_inverse=True)
        if self.groups is not None or len(distinct) == len(hashes):
            return self
        groups = len(distinct) + torch.arange(len(self.values))
        groups[self.known] = torch.from_numpy(copy_of)
        return replace(self, groups=groups)

    def apart_from(self, rows: Tensor) -> Tensor:
        """A mask of the rows that are in none of these rows' groups. Without groups, that is every row."""
        if self.groups is None:
            return torch.ones(len(self.values), dtype=torch.bool)
        return ~torch.isin(self.groups, self.groups[rows])

    def predicted(self, predict: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """The outputs that the known labels are scored against."""
        return predict(features[self.known])

    def to(self, device: torch.device) -> "Labels":
        """The values alone, on that device: training steps need no groups."""
        return Labels(self.values.to(device), self.task)

    @property
    def targets(self) -> Tensor:
        """What a perfect prediction would be, as [rows, outputs]. Every row must have a label."""
        return self.task.targets(self.values)

    @property
    def strata(self) -> Tensor:
        return self.task.strata(self.values)

    def loss(self, logits: Tensor) -> Tensor:
        """Each row's loss in training. Its gradient is task.prediction(logits) − targets."""
        return self.task.units.loss(logits.float(), self.targets)

    def weights(self, rule: str) -> Tensor:
        """A weight for each row, with a mean of 1. The rule `rare` lifts only rare classes, to get them learned."""
        if rule == "none":
            return torch.ones_like(self.values)
        share = self.strata.bincount()[self.strata] * self.task.outputs / len(self.values)  # 1 if classes are even
        weights = 1 / share if rule == "balanced" else (RARE / share).clamp(min=1)
        return weights / weights.mean()

    def squared_error(self, outputs: Tensor, class_weights: str = "none") -> float:
        """The loss by which choices are made on held-out rows. For classes it is the Brier score.

        That is smoother than the error, and unlike the log loss it is not ruled by a few rows.
        """
        errors = (outputs - self.targets).square().sum(dim=1)
        return float((errors * self.weights(class_weights)).mean())


class Targets:
    """Labelled rows as a training step wants them: a table of targets, made once, in which each batch is looked up."""

    def __init__(self, labels: Labels, smoothing: float = 0, weights: Tensor | None = None) -> None:
        self.task = labels.task
        self.weights = None if weights is None or bool((weights == 1).all()) else weights.contiguous()[:, None]
        self.table, self.entries = labels.task.target_table(labels.values, smoothing)

    def gradient(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The gradient of those rows' weighted losses at their `logits`, in float32."""
        entries = rows if self.entries is None else self.entries.index_select(0, rows)
        error = self.task.prediction(logits) - self.table.index_select(0, entries)
        return error if self.weights is None else error.mul_(self.weights.index_select(0, rows))
