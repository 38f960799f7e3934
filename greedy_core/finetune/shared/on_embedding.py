"""Fine-tuning a stack whose first layer is an embedding: the fine-tuner takes that layer's output for the data."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ...stack import Stack
from ..base import Tuned


@dataclass(frozen=True, eq=False)
class OnEmbedding(Tuned):
    """The embedding, and then `upper`, which was tuned on the other layers and knows nothing of it."""

    upper: Tuned

    @staticmethod
    def of(stack: Stack, upper: Tuned) -> "OnEmbedding":
        return OnEmbedding(upper.settings, stack, upper.task, upper.tensors(), upper)

    def on(self, device: torch.device) -> Self:
        return replace(super().on(device), upper=self.upper.on(device))

    def predict(self, features: Tensor) -> Tensor:
        return self.upper.predict(self.stack.encode(features, 1))

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        codes = self.stack.encode(features, 1)
        return self.upper.encode(codes, None if depth is None else depth - 1)

    def anomaly(self, features: Tensor) -> Tensor:
        if not self.upper.stack.layers:
            return self.stack.anomaly(features)
        return self.upper.anomaly(self.stack.encode(features, 1))
