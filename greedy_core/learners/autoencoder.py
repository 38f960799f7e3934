"""The autoencoder: denoising, contractive and sparse, in any mix."""

from functools import cached_property
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from ..config import is_unset
from ..disturbances import noise
from ..errors import InputError
from ..features.layout import Layout
from ..randomness import Random
from ..training.autograd_step import AutogradStep
from ..training.kernels import Activation, Kernels
from ..training.matrix import Finish
from ..training.optimiser import Optimiser
from ..training.step import Step
from .base import Layer, LayerSettings, Lesson, initial_tensors, random_weight

MATRICES = "weight", "decoder"


class AutoencoderSettings(LayerSettings):
    dead_unit_cause: ClassVar[str] = "`initial_scale` to 0.1 and `learning_rate` to 0.001, or any sparsity penalty"

    kind: Literal["autoencoder"]
    activation: Activation | None = None
    tied: bool = True
    noise: Literal["masking", "gaussian", "swap", "none"] | None = None
    noise_level: float = Field(0.3, ge=0, le=100)  # the share of inputs hit, or the Gaussian's standard deviation
    contraction: float = Field(0, ge=0)  # the cost of the Jacobian's squared norm
    sparsity: float | None = Field(None, gt=0, lt=1)  # the target for each unit's mean activity
    sparsity_cost: float = Field(1, ge=0)
    initial_scale: float | None = Field(None, gt=0, le=10, exclude_if=is_unset)  # as a share of Glorot's; default: 1

    def above(self, lower: LayerSettings) -> Self:
        """On unbounded units, weights of the usual size decode to noise, and the first steps cure that by turning half
        the units off for good. It takes both smaller weights and a lower rate to keep them alive.
        """
        return self if lower.bounded or self.patch else self.with_defaults(initial_scale=0.1, learning_rate=0.001)

    def resolve(self, layout: Layout, rows: int) -> Self:
        if self.noise != "gaussian" and self.noise_level >= 1:
            raise InputError(f"a noise_level of {self.noise_level:g} would corrupt every input. Set it below 1.")
        return self.with_defaults(
            activation="sigmoid" if layout.bernoulli == layout.width else "relu",
            noise="swap" if layout.sources else "masking",
        ).sized(rows, adam=0.003, sgd=0.003)

    @property
    def bounded(self) -> bool:
        return self.activation == "sigmoid"

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Autoencoder":
        return Autoencoder(self, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "Autoencoder":
        weight = random_weight(self.units, layout.width, random)
        return self._starting_from((self.initial_scale or 1) * weight, layout, sample)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> "Autoencoder":
        # Small weights help only in pretraining. They would hold back the network that it is compared with.
        return self._starting_from(random_weight(self.units, layout.width, random), layout, sample)

    def _starting_from(self, weight: Tensor, layout: Layout, sample: Tensor) -> "Autoencoder":
        untied = {} if self.tied else {"decoder": weight.clone()}
        return self.build(layout, initial_tensors(weight, layout, sample) | untied)


class Autoencoder(Layer):
    settings: AutoencoderSettings

    @property
    def activation(self) -> Activation:
        assert self.settings.activation is not None
        return self.settings.activation

    @cached_property
    def _noise(self) -> noise.Disturbance:
        level = self.settings.noise_level
        by_name = {
            "masking": noise.masking(level),
            "gaussian": noise.gaussian(level),
            "swap": noise.swapping(level, self.layout, self.weight.device),
        }
        return by_name.get(self.settings.noise or "none", noise.in_turn())

    def corrupt(self, clean: Tensor, random: Random) -> Tensor:
        return self._noise(clean, random)

    def jacobian_norm(self, code: Tensor) -> Tensor:
        """Measure how fast the code changes with the input that gave it: ‖∂h/∂x‖², as [rows]."""
        if self.activation == "sigmoid":
            slope = code * (1 - code)
        elif self.activation == "relu":
            slope = (code > 0).to(code.dtype)
        else:
            slope = torch.ones_like(code)
        return slope.square() @ self.weight.square().sum(dim=1)

    def sparsity_penalty(self, code: Tensor, target: float) -> Tensor:
        """Measure how far the units' mean activities are from the target: by KL divergence, for sigmoids."""
        if self.activation != "sigmoid":
            return (code.abs().mean(dim=0) - target).square().sum()
        mean = code.mean(dim=0).clamp(1e-6, 1 - 1e-6)
        when_on = target * (target / mean).log()
        when_off = (1 - target) * ((1 - target) / (1 - mean)).log()
        return (when_on + when_off).sum()

    def loss(self, clean: Tensor, random: Random) -> Tensor:
        """Give each row's loss when it is rebuilt from a corrupted copy, with any penalties added."""
        settings = self.settings
        noisy = self.corrupt(clean, random)
        code = self.encode(noisy).float()
        loss = self.layout.loss(self.visible_input(code), clean)
        if settings.contraction:
            loss = loss + settings.contraction * self.jacobian_norm(code)
        if settings.sparsity is not None:
            loss = loss + settings.sparsity_cost * self.sparsity_penalty(code, settings.sparsity)
        return loss

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        if not self.settings.contraction and self.settings.sparsity is None:
            return AutoencoderStep(self, kernels, min(lesson.data.rows, self.settings.batch_size))

        def loss(tensors: dict[str, Tensor], batch: Tensor, rows: Tensor) -> Tensor:
            return self.with_tensors(tensors).loss(batch, kernels)

        return AutogradStep(self.tensors, loss, self.settings, kernels, lesson.data.rows)


class AutoencoderStep(Step):
    """The fast form of autograd on `Autoencoder.loss`, which it must equal.

    Tied weights have a gradient as the encoder and one as the decoder. One product gives their sum: [δh; h]ᵀ[x̃; δx].
    """

    def __init__(self, layer: Autoencoder, kernels: Kernels, batch_size: int) -> None:
        self.layer = layer
        self.batch_size = batch_size
        self.random = self.kernels = kernels
        self.dtype = kernels.dtype
        self.learning_rate = layer.settings.learning_rate
        self.optimiser = self.replayable = Optimiser(layer.tensors, layer.settings, kernels, matrices=MATRICES)
        self.encoder = self.optimiser.matrices["weight"]
        self.decoder = self.optimiser.matrices.get("decoder", self.encoder)
        self.state = self.optimiser.state
        units, inputs = layer.weight.shape
        self.visible = kernels.empty(2 * batch_size, inputs)
        self.hidden = kernels.empty(2 * batch_size, units)

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        layer = self.layer
        kernels = self.kernels
        gradients = self.optimiser.gradients
        count = len(batch)
        visible = self.visible[: 2 * count]
        noisy = visible[:count]
        error = visible[count:]  # it first holds the decoder's output
        hidden = self.hidden[: 2 * count]
        code_error = hidden[:count]
        code = hidden[count:]

        if layer.settings.noise == "masking":
            kernels.activate(noisy.copy_(batch), None, "linear", layer.settings.noise_level)
        else:
            noisy.copy_(layer.corrupt(batch, kernels))
        self.encoder.up(noisy, code, Finish(layer.bias, layer.activation))
        self.decoder.down(code, error)
        loss = layer.layout.loss(error + layer.visible_bias, batch.float()).mean() if self.measure else None
        if layer.layout.bernoulli == batch.shape[1]:
            kernels.activate(error, layer.visible_bias, "sigmoid").sub_(batch)
        else:
            error.copy_(layer.layout.mean(error + layer.visible_bias) - batch)

        self.decoder.up(error, code_error)
        kernels.backward(code_error, code, layer.activation, 0)
        kernels.column_sums(error, gradients["visible_bias"])
        kernels.column_sums(code_error, gradients["bias"])
        if layer.settings.tied:
            self.encoder.set_gradient(hidden, visible)
        else:
            self.encoder.set_gradient(code_error, noisy)
            self.decoder.set_gradient(code, error)
        self.optimiser.step(progress, scale=1 / self.batch_size)
        return loss
