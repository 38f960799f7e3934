"""The tuned step of a supervised layer. Autograd on the head's loss is the plain one that it must equal."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..labels import Labels, prediction
from .kernels import Kernels
from .loop import Step
from .matrix import Finish
from .optimiser import Optimiser

if TYPE_CHECKING:
    from ..learners.supervised import Supervised

DECODER_STEPS = 300  # enough for the decoder, so in a longer job it sits out some steps
LONGEST_STRIDE = 4


class HeadedStep(Step):
    """Trains the layer under a temporary head, and beside them a decoder that only reads the features."""

    def __init__(self, layer: "Supervised", kernels: Kernels, labels: Labels) -> None:
        settings, rows = layer.settings, len(labels.values)
        self.layer, self.labels = layer, labels.to(kernels.device)
        self.random = self.kernels = kernels
        self.dtype, self.learning_rate = kernels.dtype, settings.learning_rate
        self.batch_size = min(rows, settings.batch_size)
        steps = (settings.epochs or 1) * math.ceil(rows / self.batch_size)
        self.stride = max(1, min(LONGEST_STRIDE, steps // DECODER_STEPS))
        head = {
            "head": layer.weight.new_zeros(labels.outputs, settings.units),
            "head_bias": layer.weight.new_zeros(labels.outputs),
        }
        encoding = {"weight": layer.weight, "bias": layer.bias}
        decoding = {"decoder": layer.decoder, "visible_bias": layer.visible_bias}
        self.optimiser = Optimiser(encoding | head, settings, kernels, matrices=["weight"])
        self.decoding = Optimiser(decoding, settings, kernels, matrices=["decoder"])
        self.encoder, self.decoder = self.optimiser.matrices["weight"], self.decoding.matrices["decoder"]
        self.state = self.decoding.state | self.optimiser.state | {"decoder_steps": self.decoding.steps}

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        layer, kernels, labels = self.layer, self.kernels, self.labels.subset(rows)
        working, gradients, dropout = self.optimiser.working, self.optimiser.gradients, layer.settings.dropout
        code = self.encoder.up(batch, kernels.empty(len(batch), len(layer.bias)), Finish(layer.bias, layer.activation))
        if int(self.optimiser.steps) % self.stride == 0:
            self._train_decoder(batch, code, progress)
        kernels.activate(code, None, "linear", dropout)
        outputs = code @ working["head"].T + working["head_bias"]

        error = (prediction(outputs, labels.classes) - labels.targets).to(self.dtype)
        torch.mm(error.T, code, out=gradients["head"])
        kernels.column_sums(error, gradients["head_bias"])
        error = kernels.backward(error @ working["head"], code, layer.activation, dropout)
        self.encoder.set_gradient(error, batch)
        kernels.column_sums(error, gradients["bias"])
        self.optimiser.step(progress, scale=1 / self.batch_size)
        return labels.loss(outputs).mean() if self.measure else None

    def _train_decoder(self, batch: Tensor, code: Tensor, progress: float) -> None:
        logits = self.decoder.down(code, self.kernels.empty(*batch.shape)) + self.layer.visible_bias
        error = (self.layer.layout.mean(logits) - batch).to(self.dtype)
        self.decoder.set_gradient(code, error)
        self.kernels.column_sums(error, self.decoding.gradients["visible_bias"])
        self.decoding.step(progress, scale=1 / self.batch_size)
