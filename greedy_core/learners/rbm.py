"""The restricted Boltzmann machine: E(v, h) = base(v) + base(h) − v·c − h·b − hᵀWv."""

import math
from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import linear, softplus
from torch.special import log_ndtr, ndtr, ndtri

from ..data.dataset import Dataset
from ..data.layout import Layout
from ..errors import InputError
from ..labels import Labels
from ..training.kernels import Activation, Kernels
from ..training.random import Random
from ..training.rbm_step import RBMStep
from .base import Layer, LayerSettings, initial_tensors, random_weight


class RBMSettings(LayerSettings):
    kind: Literal["rbm"]
    visible: Literal["bernoulli", "gaussian", "mixed"] | None = None  # mixed: each feature as the data has it
    hidden: Literal["bernoulli", "rectified", "linear"] = "bernoulli"
    optimizer: Literal["adam", "sgd"] | None = None  # default: adam, or sgd for a learning_rate of 0.05 or more
    gibbs_steps: int = Field(1, ge=1, le=1000)
    persistent: bool = False
    weight_decay: float = Field(2e-4, ge=0, le=1000)
    sparsity: float | None = Field(None, gt=0, lt=1)  # the target for each unit's mean activity
    sparsity_cost: float = Field(1, ge=0)
    centring: bool = False
    binarize: bool = False  # draw the Bernoulli inputs afresh in every batch
    upward: Literal["probabilities", "samples"] = "probabilities"
    start: Literal["random", "transpose"] = "random"
    doubling: Literal["none", "up", "down", "both"] = "none"  # of the weights, in pretraining for a DBM

    def resolve(self, layout: Layout, rows: int) -> Self:
        if self.visible == "bernoulli" and layout.gaussian:
            seen = f"ranges from {layout.span[0]:.4g} to {layout.span[1]:.4g}" if layout.span else "is unbounded"
            raise InputError(
                f"Bernoulli visible units need input between 0 and 1, but this input {seen}. "
                "Set `visible: gaussian`, or leave `visible` out."
            )
        natural = {layout.bernoulli: "bernoulli", layout.gaussian: "gaussian"}.get(layout.width, "mixed")
        # The papers' rates, such as 0.1, are for SGD. Adam would turn every unit off at such a rate and carry on.
        optimizer = "sgd" if (self.learning_rate or 0) >= 0.05 else "adam"
        resolved = self.with_defaults(visible=natural, optimizer=optimizer)
        binary = resolved.visible == self.hidden == "bernoulli"
        adam = 0.01 if binary and rows < 10_000 else 0.003
        return resolved.sized(rows, adam=adam, sgd=0.05 if binary else 0.001)

    @property
    def bounded(self) -> bool:
        return self.hidden == "bernoulli"

    @property
    def samples_visible(self) -> bool:
        """CD-1 reconstructs with means, which is less noisy; longer chains must be true Gibbs chains."""
        return self.persistent or self.gibbs_steps > 1

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "RBM":
        if self.visible in ("bernoulli", "gaussian"):
            layout = layout.model_copy(
                update={"gaussian": 0, "bernoulli": 0, "softmax": (), self.visible: layout.width}
            )
        return RBM(self, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "RBM":
        if self.start == "random":
            weight = random.normal((self.units, layout.width)) * min(
                0.1, 0.3 / math.sqrt(max(layout.width, self.units))
            )
            return self.build(layout, initial_tensors(weight, self.build(layout, {}).layout, sample))
        assert below is not None, "the stack checks that there is a layer to transpose"
        tensors = {"weight": below.weight.T.contiguous(), "bias": below.visible_bias, "visible_bias": below.bias}
        return self.build(layout, tensors)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> "RBM":
        # Contrastive divergence starts from small weights, through which a deep sigmoid network passes no gradient.
        weight = random_weight(self.units, layout.width, random) * (4 if self.bounded else 1)
        return self.build(layout, initial_tensors(weight, layout, sample))


class RBM(Layer):
    """Linear hidden units are unit Gaussians. Rectified ones are unit Gaussians cut off below zero, so that their
    conditionals and free energy are exact; their mean is a smooth max(0, x)."""

    settings: RBMSettings

    @property
    def up(self) -> int:
        return 2 if self.settings.doubling in ("up", "both") else 1

    @property
    def down(self) -> int:
        return 2 if self.settings.doubling in ("down", "both") else 1

    @property
    def activation(self) -> Activation | None:
        if self.settings.hidden == "rectified" or self.up == 2:
            return None
        return "sigmoid" if self.settings.hidden == "bernoulli" else "linear"

    def hidden_input(self, visible: Tensor) -> Tensor:
        return linear(visible, self.weight if self.up == 1 else 2 * self.weight, self.bias)

    def visible_input(self, hidden: Tensor) -> Tensor:
        return self.down * (hidden @ self.weight) + self.visible_bias

    def hidden_mean(self, total: Tensor) -> Tensor:
        """E[h] for that total input."""
        if self.settings.hidden != "rectified":
            return self.output_layout.mean(total)
        total = total.clamp(min=-12)  # further down, the two terms cancel to rounding error
        return total + (-total.square() / 2 - math.log(2 * math.pi) / 2 - log_ndtr(total)).exp()

    def hidden_draw(self, total: Tensor, random: Random) -> Tensor:
        """A sample of h for that total input."""
        if self.settings.hidden != "rectified":
            return self.output_layout.sample(total, random)
        precise = total.double().clamp(min=-7)
        share = (1 - random.uniform(total.shape)) * ndtr(precise)
        return (precise - ndtri(share)).clamp(min=0).to(total.dtype)

    def hidden_log_partition(self, total: Tensor) -> Tensor:
        """log Σₕ exp(h·total − base(h)), as [rows]; an integral for real units."""
        if self.settings.hidden == "bernoulli":
            return softplus(total).sum(dim=-1)
        gaussian = (total.square() + math.log(2 * math.pi)) / 2
        return (gaussian if self.settings.hidden == "linear" else gaussian + log_ndtr(total)).sum(dim=-1)

    def encode(self, visible: Tensor) -> Tensor:
        return self.hidden_mean(self.hidden_input(visible))

    def sample_hidden(self, visible: Tensor, random: Random) -> Tensor:
        return self.hidden_draw(self.hidden_input(visible), random)

    def sample_visible(self, hidden: Tensor, random: Random) -> Tensor:
        return self.layout.sample(self.visible_input(hidden), random)

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        if self.settings.binarize:
            real, binary, groups = self.layout.split(visible)
            visible = torch.cat([real, random.bernoulli(binary), *groups], dim=1)
        return self.sample_hidden(visible, random) if self.settings.upward == "samples" else self.encode(visible)

    def free_energy(self, visible: Tensor) -> Tensor:
        """F(v) = −log Σₕ exp(−E(v, h)), as [rows]."""
        own = self.layout.base_energy(visible) - visible @ self.visible_bias
        return own - self.hidden_log_partition(self.hidden_input(visible))

    def anomaly(self, visible: Tensor) -> Tensor:
        return self.free_energy(visible)

    def reference_gradients(self, data: Tensor, random: Random, chains: Tensor | None = None) -> dict[str, Tensor]:
        """The plain step: CD-k's estimate of the gradient of −Σ log P(v), or PCD's from the hidden `chains`."""
        settings = self.settings
        hidden = self.sample_hidden(data, random) if chains is None else chains
        for remaining in reversed(range(settings.gibbs_steps)):
            model = self.sample_visible(hidden, random) if settings.samples_visible else self.decode(hidden)
            if remaining:
                hidden = self.sample_hidden(model, random)
        data_hidden, model_hidden = self.encode(data), self.encode(model)
        if settings.sparsity is not None:
            data_hidden = data_hidden + settings.sparsity_cost * (settings.sparsity - data_hidden.mean(dim=0))
        mean, hidden_mean = (data.mean(dim=0), data_hidden.mean(dim=0)) if settings.centring else (0, 0)
        return {
            "weight": (model_hidden - hidden_mean).T @ (model - mean) - (data_hidden - hidden_mean).T @ (data - mean),
            "bias": torch.sum(model_hidden - data_hidden, dim=0),
            "visible_bias": torch.sum(model - data, dim=0),
        }

    def step(self, kernels: Kernels, data: Dataset, labels: Labels | None) -> RBMStep:
        return RBMStep(self, kernels, min(data.rows, self.settings.batch_size))
