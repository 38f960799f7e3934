"""Nearest neighbours among the labelled rows, in the frozen features."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..stack import Stack
from ..task.base import Task
from ..task.labels import Labels
from ..training.session import Session
from .base import Tuned, TunerSettings

MAX_ROWS = 100_000  # the model stores the features of each
# Up to this many features are kept as doubles. In float32, cdist's rounding can't order rows that lie close together,
# and which of them it picks depends on the rest of the batch.
PRECISE_CELLS = 4_000_000


class Neighbours(Tuned):
    def predict(self, features: Tensor) -> Tensor:
        """Average the neighbours' labels, each weighted by the inverse of its distance."""
        return torch.cat([self._vote(self.encode(part)) for part in features.split(256)])

    def _vote(self, codes: Tensor) -> Tensor:
        known = self.weights["features"]
        codes = codes.to(known.dtype)
        count = min(self.settings.neighbours, len(known))
        nearest = torch.cdist(codes, known).topk(count, largest=False).indices  # [rows, count]
        # cdist's shortcut through a product is too coarse near zero for an inverse.
        distances = (codes[:, None] - known[nearest]).norm(dim=2).float()
        votes = 1 / (distances + 1e-3)
        assert self.task is not None
        labels = Labels(self.weights["labels"][nearest].flatten(), self.task)
        targets = labels.targets.unflatten(0, votes.shape)  # [rows, count, outputs]
        return (votes[:, :, None] * targets).sum(dim=1) / votes.sum(dim=1, keepdim=True)


class KNNSettings(TunerSettings):
    tunes_layers: ClassVar[bool] = False

    kind: Literal["knn"]
    neighbours: int = Field(5, ge=1, le=1000)

    def check(self, labels: Labels | None) -> None:
        super().check(labels)
        if labels and len(labels.known) > MAX_ROWS:
            raise InputError(
                f"finetune: `knn` keeps every labelled row, and {len(labels.known):,} pass its limit of {MAX_ROWS:,}. "
                "Set data.label_budget, or use `linear` or `backprop`."
            )

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        features = data.subset(labels.known).outputs(stack.on(session.device).encode)
        if features.numel() <= PRECISE_CELLS:
            features = features.double()
        return self.restore(stack, labels.task, {"features": features, "labels": labels.values[labels.known]})

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return Neighbours(self, stack, task, tensors)
