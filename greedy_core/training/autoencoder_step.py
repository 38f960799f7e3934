"""The tuned step of a denoising autoencoder. Autograd on `Autoencoder.loss` is the plain one that it must equal."""

from typing import TYPE_CHECKING

from torch import Tensor

from .kernels import Kernels
from .loop import Step
from .matrix import Finish
from .optimiser import Optimiser

if TYPE_CHECKING:
    from ..learners.autoencoder import Autoencoder

MATRICES = "weight", "decoder"


class AutoencoderStep(Step):
    """With tied weights, both of their gradients come from one product: [δh; h]ᵀ[x̃; δx]."""

    def __init__(self, layer: "Autoencoder", kernels: Kernels, batch_size: int) -> None:
        self.layer, self.batch_size = layer, batch_size
        self.random = self.kernels = kernels
        self.dtype, self.learning_rate = kernels.dtype, layer.settings.learning_rate
        self.optimiser = self.replayable = Optimiser(layer.tensors, layer.settings, kernels, matrices=MATRICES)
        self.encoder = self.optimiser.matrices["weight"]
        self.decoder = self.optimiser.matrices.get("decoder", self.encoder)
        self.state = self.optimiser.state
        units, inputs = layer.weight.shape
        self.visible, self.hidden = kernels.empty(2 * batch_size, inputs), kernels.empty(2 * batch_size, units)

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        layer, kernels, count = self.layer, self.kernels, len(batch)
        encoder, decoder, gradients = self.encoder, self.decoder, self.optimiser.gradients
        visible, hidden = self.visible[: 2 * count], self.hidden[: 2 * count]
        noisy, error, code_error, code = visible[:count], visible[count:], hidden[:count], hidden[count:]

        if layer.settings.noise == "masking":
            kernels.activate(noisy.copy_(batch), None, "linear", layer.settings.noise_level)
        else:
            noisy.copy_(layer.corrupt(batch, kernels))
        encoder.up(noisy, code, Finish(layer.bias, layer.activation))
        decoder.down(code, error)
        loss = layer.layout.loss(error + layer.visible_bias, batch.float()).mean() if self.measure else None
        if layer.layout.bernoulli == batch.shape[1]:
            kernels.activate(error, layer.visible_bias, "sigmoid").sub_(batch)
        else:
            error.copy_(layer.layout.mean(error + layer.visible_bias) - batch)

        kernels.backward(decoder.up(error, code_error), code, layer.activation, 0)
        kernels.column_sums(error, gradients["visible_bias"])
        kernels.column_sums(code_error, gradients["bias"])
        if layer.settings.tied:
            encoder.set_gradient(hidden, visible)
        else:
            encoder.set_gradient(code_error, noisy)
            decoder.set_gradient(code, error)
        self.optimiser.step(progress, scale=1 / self.batch_size)
        return loss
