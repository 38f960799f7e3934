"""The tuned step of a denoising autoencoder. Autograd on `Autoencoder.loss` is the plain one that it must equal."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .kernels import Kernels
from .loop import Step
from .optimiser import Optimiser

if TYPE_CHECKING:
    from ..learners.autoencoder import Autoencoder


class AutoencoderStep(Step):
    """With tied weights, both of their gradients come from one product: [δh; h]ᵀ[x̃; δx]."""

    def __init__(self, layer: "Autoencoder", kernels: Kernels, batch_size: int) -> None:
        self.layer, self.batch_size = layer, batch_size
        self.random = self.kernels = kernels
        self.dtype, self.learning_rate = kernels.dtype, layer.settings.learning_rate
        self.optimiser = self.replayable = Optimiser(layer.tensors, layer.settings, kernels)
        self.state = self.optimiser.state
        units, inputs = layer.weight.shape
        self.visible, self.hidden = kernels.empty(2 * batch_size, inputs), kernels.empty(2 * batch_size, units)

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        layer, kernels, count = self.layer, self.kernels, len(batch)
        working, gradients = self.optimiser.working, self.optimiser.gradients
        decoder = working.get("decoder", working["weight"])
        visible, hidden = self.visible[: 2 * count], self.hidden[: 2 * count]
        noisy, error, code_error, code = visible[:count], visible[count:], hidden[:count], hidden[count:]

        if layer.settings.noise == "masking":
            kernels.activate(noisy.copy_(batch), None, "linear", layer.settings.noise_level)
        else:
            noisy.copy_(layer.corrupt(batch, kernels))
        kernels.activate(torch.mm(noisy, working["weight"].T, out=code), layer.bias, layer.activation)
        torch.mm(code, decoder, out=error)
        loss = layer.layout.loss(error + layer.visible_bias, batch.float()).mean() if self.measure else None
        if layer.layout.bernoulli == batch.shape[1]:
            kernels.activate(error, layer.visible_bias, "sigmoid").sub_(batch)
        else:
            error.copy_(layer.layout.mean(error + layer.visible_bias) - batch)

        kernels.backward(torch.mm(error, decoder.T, out=code_error), code, layer.activation, 0)
        kernels.column_sums(error, gradients["visible_bias"])
        kernels.column_sums(code_error, gradients["bias"])
        if layer.settings.tied:
            torch.mm(hidden.T, visible, out=gradients["weight"])
        else:
            torch.mm(code_error.T, noisy, out=gradients["weight"])
            torch.mm(code.T, error, out=gradients["decoder"])
        self.optimiser.step(progress, scale=1 / self.batch_size)
        return loss
