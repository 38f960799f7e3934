"""The supervised twin: one hidden layer trained under a temporary head."""

from typing import ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from ..data.dataset import Dataset
from ..data.layout import Layout
from ..labels import Labels
from ..training.kernels import Activation, Kernels
from ..training.loop import Step
from ..training.random import Random
from ..training.supervised_step import HeadedStep
from .base import Layer, LayerSettings, initial_tensors, random_weight


class SupervisedSettings(LayerSettings):
    needs_labels: ClassVar[bool] = True

    kind: Literal["supervised"]
    activation: Activation = "sigmoid"
    dropout: float = Field(0.1, ge=0, lt=1)

    def resolve(self, layout: Layout, rows: int) -> Self:
        return self.sized(rows, adam=0.003, sgd=0.02)

    @property
    def bounded(self) -> bool:
        return self.activation == "sigmoid"

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Supervised":
        return Supervised(self, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "Supervised":
        weight = random_weight(self.units, layout.width, random)
        return self.build(layout, initial_tensors(weight, layout, sample) | {"decoder": torch.zeros_like(weight)})


class Supervised(Layer):
    """Its decoder only reads the features, to show what they keep of the input; it never shapes them."""

    settings: SupervisedSettings

    @property
    def activation(self) -> Activation:
        return self.settings.activation

    def step(self, kernels: Kernels, data: Dataset, labels: Labels | None) -> Step:
        assert labels is not None
        return HeadedStep(self, kernels, labels)
