"""The autoencoder: denoising, contractive and sparse, in any mix."""

from functools import cached_property
from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from ..data.dataset import Dataset
from ..data.layout import Layout
from ..errors import InputError
from ..labels import Labels
from ..training.autoencoder_step import AutoencoderStep
from ..training.autograd_step import AutogradStep
from ..training.kernels import Activation, Kernels
from ..training.loop import Step
from ..training.random import Random
from .base import Layer, LayerSettings, initial_tensors, random_weight


class AutoencoderSettings(LayerSettings):
    kind: Literal["autoencoder"]
    activation: Activation | None = None
    tied: bool = True
    noise: Literal["masking", "gaussian", "swap", "none"] | None = None
    noise_level: float = Field(0.3, ge=0, le=100)  # the share of inputs hit, or the Gaussian's standard deviation
    contraction: float = Field(0, ge=0)  # the cost of the Jacobian's squared norm
    sparsity: float | None = Field(None, gt=0, lt=1)  # the target for each unit's mean activity
    sparsity_cost: float = Field(1, ge=0)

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
        untied = {} if self.tied else {"decoder": weight.clone()}
        return self.build(layout, initial_tensors(weight, layout, sample) | untied)


class Autoencoder(Layer):
    settings: AutoencoderSettings

    @property
    def activation(self) -> Activation:
        assert self.settings.activation is not None
        return self.settings.activation

    @cached_property
    def _sources(self) -> Tensor:
        return torch.tensor(self.layout.sources or range(self.layout.width), device=self.weight.device)

    def corrupt(self, clean: Tensor, random: Random) -> Tensor:
        """Masking keeps each input's mean; swapping takes a whole source column from another row of the batch."""
        level = self.settings.noise_level
        match self.settings.noise:
            case "masking":
                return random.dropout(clean, level)
            case "gaussian":
                return clean + level * random.normal(clean.shape)
            case "swap":
                shape = len(clean), max(self.layout.sources, default=self.layout.width - 1) + 1
                own = torch.arange(len(clean), device=clean.device)[:, None]
                donors = torch.where(random.uniform(shape) < level, random.integers(len(clean), shape), own)
                return clean.gather(0, donors[:, self._sources])
        return clean

    def jacobian_norm(self, code: Tensor) -> Tensor:
        """‖∂h/∂x‖² at the input that gave `code`, as [rows]."""
        slope = {"sigmoid": code * (1 - code), "relu": (code > 0).to(code.dtype), "linear": torch.ones_like(code)}
        return slope[self.activation].square() @ self.weight.square().sum(dim=1)

    def sparsity_penalty(self, code: Tensor, target: float) -> Tensor:
        """How far the units' mean activities are from the target: in KL divergence for sigmoids, else squared."""
        if self.activation != "sigmoid":
            return (code.abs().mean(dim=0) - target).square().sum()
        mean = code.mean(dim=0).clamp(1e-6, 1 - 1e-6)
        return (target * (target / mean).log() + (1 - target) * ((1 - target) / (1 - mean)).log()).sum()

    def loss(self, clean: Tensor, random: Random) -> Tensor:
        """The objective, as [rows]."""
        settings, code = self.settings, self.encode(self.corrupt(clean, random)).float()
        loss = self.layout.loss(self.visible_input(code), clean)
        if settings.contraction:
            loss = loss + settings.contraction * self.jacobian_norm(code)
        if settings.sparsity is not None:
            loss = loss + settings.sparsity_cost * self.sparsity_penalty(code, settings.sparsity)
        return loss

    def step(self, kernels: Kernels, data: Dataset, labels: Labels | None) -> Step:
        if not self.settings.contraction and self.settings.sparsity is None:
            return AutoencoderStep(self, kernels, min(data.rows, self.settings.batch_size))

        def loss(tensors: dict[str, Tensor], batch: Tensor, rows: Tensor) -> Tensor:
            return self.with_tensors(tensors).loss(batch, kernels)

        return AutogradStep(self.tensors, loss, self.settings, kernels, data.rows)
