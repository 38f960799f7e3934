"""The supervised twin: one hidden layer trained under a temporary head."""

import math
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import linear

from ..features.layout import Layout
from ..randomness import Random
from ..task.labels import Labels, Targets
from ..training.autograd_step import AutogradStep
from ..training.kernels import Activation, Kernels
from ..training.matrix import Finish
from ..training.optimiser import Optimiser
from ..training.step import Step
from .base import Layer, LayerSettings, Lesson, initial_tensors, random_weight

DECODER_STEPS = 300  # enough for the decoder, so in a longer job it sits out some steps
LONGEST_STRIDE = 4


class SupervisedSettings(LayerSettings):
    needs_labels: ClassVar[bool] = True
    learns_from_patches: ClassVar[bool] = False  # a label belongs to a whole row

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
    """A layer that learned from labels. Its decoder shows what the features keep, and never shapes them."""

    settings: SupervisedSettings

    @property
    def activation(self) -> Activation:
        return self.settings.activation

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        assert lesson.labels is not None
        return HeadedStep(self, kernels, lesson.labels)

    def step_within(self, outer: Layer, kernels: Kernels, lesson: Lesson) -> Step:
        """The temporary head reads each unit's mean over the positions."""
        assert lesson.labels is not None
        labels = lesson.labels.to(kernels.device)
        head = self.weight.new_zeros(labels.task.outputs, self.settings.units)
        weights = {
            "weight": self.weight,
            "bias": self.bias,
            "head": head,
            "head_bias": head.new_zeros(labels.task.outputs),
        }

        def loss(tensors: dict[str, Tensor], batch: Tensor, rows: Tensor) -> Tensor:
            layer = outer.with_tensors({"weight": tensors["weight"], "bias": tensors["bias"]})
            code = layer.by_unit(layer.encode(batch)).mean(dim=1)
            code = kernels.dropout(code, self.settings.dropout)
            return labels.subset(rows).loss(linear(code, tensors["head"], tensors["head_bias"]))

        return AutogradStep(weights, loss, self.settings, kernels, lesson.data.rows)

    def completed(self, sample: Tensor) -> Self:
        return self.with_fitted_decoder(sample) if self.settings.patch else self


class HeadedStep(Step):
    """Trains the layer under a temporary head, and beside them a decoder that only reads the features.

    Autograd on the head's loss is the plain one that it must equal.
    """

    def __init__(self, layer: Supervised, kernels: Kernels, labels: Labels) -> None:
        settings = layer.settings
        rows = len(labels.values)
        self.layer = layer
        self.labels = labels.to(kernels.device)
        self.targets = Targets(self.labels)
        self.random = self.kernels = kernels
        self.dtype = kernels.dtype
        self.learning_rate = settings.learning_rate
        self.batch_size = min(rows, settings.batch_size)
        steps = (settings.epochs or 1) * math.ceil(rows / self.batch_size)
        self.stride = max(1, min(LONGEST_STRIDE, steps // DECODER_STEPS))
        head = {
            "head": layer.weight.new_zeros(labels.task.outputs, settings.units),
            "head_bias": layer.weight.new_zeros(labels.task.outputs),
        }
        encoding = {"weight": layer.weight, "bias": layer.bias}
        decoding = {"decoder": layer.decoder, "visible_bias": layer.visible_bias}
        self.optimiser = Optimiser(encoding | head, settings, kernels, matrices=["weight", "head"])
        self.decoding = Optimiser(decoding, settings, kernels, matrices=["decoder"])
        self.encoder = self.optimiser.matrices["weight"]
        self.head = self.optimiser.matrices["head"]
        self.decoder = self.decoding.matrices["decoder"]
        self.state = self.decoding.state | self.optimiser.state | {"decoder_steps": self.decoding.steps}

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        layer = self.layer
        kernels = self.kernels
        gradients = self.optimiser.gradients
        dropout = layer.settings.dropout

        code = kernels.scratch("code", batch.shape[0], layer.settings.units)
        if int(self.optimiser.steps) % self.stride == 0:
            self.encoder.up(batch, code, Finish(layer.bias, layer.activation))
            self._train_decoder(batch, code, progress)
            kernels.activate(code, None, "linear", dropout)
        else:
            self.encoder.up(batch, code, Finish(layer.bias, layer.activation, dropout))

        weights = self.optimiser.weights
        head = kernels.through_head(
            code, weights["head"], weights["head_bias"], gradients["head_bias"], self.targets, rows
        )
        self.head.set_gradient(head.error, code)
        error = kernels.backward(head.gradient, code, layer.activation, dropout)
        self.encoder.set_gradient(error, batch)
        kernels.column_sums(error, gradients["bias"])
        self.optimiser.step(progress, scale=1 / self.batch_size)
        return self.labels.subset(rows).loss(head.outputs).mean() if self.measure else None

    def _train_decoder(self, batch: Tensor, code: Tensor, progress: float) -> None:
        layer = self.layer
        error = self.kernels.empty(*batch.shape)
        if layer.layout.bernoulli == batch.shape[1]:
            self.decoder.down(code, error, Finish(layer.visible_bias, "sigmoid")).sub_(batch)
        else:
            error.copy_(layer.layout.mean(self.decoder.down(code, error) + layer.visible_bias) - batch)
        self.decoder.set_gradient(code, error)
        self.kernels.column_sums(error, self.decoding.gradients["visible_bias"])
        self.decoding.step(progress, scale=1 / self.batch_size)
