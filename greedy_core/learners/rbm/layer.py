"""An RBM's maths.

It gives visible units v and hidden units h the energy E(v, h) = base(v) + base(h) − v·c − h·b − hᵀWv. Here `base` is
zero for binary units, and half the squared length for real ones.
"""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import linear, softplus
from torch.special import log_ndtr, ndtr, ndtri

from ...randomness import Random
from ...training.kernels import Activation, Kernels
from ...training.step import Step
from ..base import SAMPLE_ROWS, Layer, Lesson
from .step import RBMStep
from .tempering import TemperedStep

if TYPE_CHECKING:
    from .settings import RBMSettings


class RBM(Layer):
    """An RBM's conditionals, its free energy, and the plain form of its gradient.

    Linear hidden units are unit Gaussians. Rectified ones are unit Gaussians cut off below zero, so that their
    conditionals and free energy are exact; their mean is a smooth max(0, x).
    """

    settings: "RBMSettings"

    @property
    def up(self) -> int:
        """The factor on the weights on the way from the visible units to the hidden ones."""
        return 2 if self.settings.doubling in ("up", "both") else 1

    @property
    def down(self) -> int:
        """The factor on the weights on the way back."""
        return 2 if self.settings.doubling in ("down", "both") else 1

    @property
    def downward_weight(self) -> Tensor:
        return self.down * self.weight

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
        """Give the hidden units' means for that total input."""
        if self.settings.hidden != "rectified":
            return self.output_layout.mean(total)
        total = total.clamp(min=-12)  # further down, the two terms cancel to rounding error
        log_density = -total.square() / 2 - math.log(2 * math.pi) / 2
        return total + (log_density - log_ndtr(total)).exp()

    def hidden_draw(self, total: Tensor, random: Random) -> Tensor:
        """Draw the hidden units' states for that total input."""
        if self.settings.hidden != "rectified":
            return self.output_layout.sample(total, random)
        # This inverts the distribution function of the Gaussian's part above zero.
        precise = total.double().clamp(min=-7)
        share = (1 - random.uniform(total.shape)) * ndtr(precise)
        return (precise - ndtri(share)).clamp(min=0).to(total.dtype)

    def hidden_log_partition(self, total: Tensor) -> Tensor:
        """Sum out the hidden units, or integrate real ones: log Σₕ exp(h·total − base(h)), as [rows]."""
        if self.settings.hidden == "bernoulli":
            return softplus(total).sum(dim=-1)
        gaussian = (total.square() + math.log(2 * math.pi)) / 2
        if self.settings.hidden == "linear":
            return gaussian.sum(dim=-1)
        return (gaussian + log_ndtr(total)).sum(dim=-1)

    def activate(self, total: Tensor) -> Tensor:
        return self.hidden_mean(total)

    def sample_hidden(self, visible: Tensor, random: Random) -> Tensor:
        return self.hidden_draw(self.hidden_input(visible), random)

    def sample_visible(self, hidden: Tensor, random: Random) -> Tensor:
        return self.layout.sample(self.visible_input(hidden), random)

    @property
    def draws_upward(self) -> bool:
        return self.settings.binarize or self.settings.upward == "samples"

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        if self.settings.binarize:
            real, binary, groups = self.layout.split(visible)
            visible = torch.cat([real, random.bernoulli(binary), *groups], dim=1)
        return self.sample_hidden(visible, random) if self.settings.upward == "samples" else self.encode(visible)

    def free_energy(self, visible: Tensor) -> Tensor:
        """Give each row's free energy, which is lower for likelier rows: F(v) = −log Σₕ exp(−E(v, h))."""
        own = self.layout.base_energy(visible) - visible @ self.visible_bias
        return own - self.hidden_log_partition(self.hidden_input(visible))

    def anomaly(self, visible: Tensor) -> Tensor:
        return self.free_energy(visible)

    def reference_gradients(self, data: Tensor, random: Random, chains: Tensor | None = None) -> dict[str, Tensor]:
        """Estimate the gradient of −Σ log P(v) plainly: by CD-k, or by persistent CD from the hidden `chains`."""
        settings = self.settings
        hidden = self.sample_hidden(data, random) if chains is None else chains
        for remaining in reversed(range(settings.gibbs_steps)):
            model = self.sample_visible(hidden, random) if settings.samples_visible else self.decode(hidden)
            if remaining:
                hidden = self.sample_hidden(model, random)
        data_hidden = self.encode(data)
        model_hidden = self.encode(model)
        if settings.sparsity is not None:
            data_hidden = data_hidden + settings.sparsity_cost * (settings.sparsity - data_hidden.mean(dim=0))
        visible_offset = data.mean(dim=0) if settings.centring else 0
        hidden_offset = data_hidden.mean(dim=0) if settings.centring else 0
        data_term = (data_hidden - hidden_offset).T @ (data - visible_offset)
        model_term = (model_hidden - hidden_offset).T @ (model - visible_offset)
        return {
            "weight": model_term - data_term,
            "bias": torch.sum(model_hidden - data_hidden, dim=0),
            "visible_bias": torch.sum(model - data, dim=0),
        }

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        batch_size = min(lesson.data.rows, self.settings.batch_size)
        if self.settings.temperatures is None:
            return RBMStep(self, kernels, batch_size)
        return TemperedStep(self, kernels, batch_size, mean_row=lesson.data.sample(SAMPLE_ROWS).mean(dim=0))
