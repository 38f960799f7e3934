"""One layer of stochastic units, visible or hidden."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..features.layout import Layout
from ..learners.rbm import RBM
from ..randomness import Random
from ..training.kernels import Kernels


@dataclass(frozen=True, eq=False)
class Units:
    """Units that are independent given their total input.

    p(s | total) = exp(s·total − base_energy(s) − log_partition(total)).
    """

    layout: Layout
    rectifier: RBM | None = None  # the layer whose rectified units these are; no layout describes them

    @staticmethod
    def hidden(rbm: RBM) -> "Units":
        return Units(rbm.output_layout, rbm if rbm.settings.hidden == "rectified" else None)

    @property
    def binary(self) -> bool:
        return self.layout.bernoulli == self.layout.width

    @property
    def state_count(self) -> float:
        if self.layout.gaussian or self.layout.bernoulli > 100:
            return math.inf
        return math.prod(map(float, self.layout.softmax), start=2.0**self.layout.bernoulli)

    def states(self, numbers: Tensor) -> Tensor:
        """Give the discrete states with these numbers, from 0 to `state_count` − 1, as [numbers, width]."""
        places = torch.arange(self.layout.bernoulli, device=numbers.device)
        parts = [(numbers[:, None] >> places) & 1]
        numbers = numbers >> self.layout.bernoulli
        for size in self.layout.softmax:
            parts.append(torch.nn.functional.one_hot(numbers % size, size))
            numbers = numbers // size
        return torch.cat(parts, dim=1)

    def mean(self, total: Tensor) -> Tensor:
        return self.rectifier.hidden_mean(total) if self.rectifier else self.layout.mean(total)

    def draw(self, total: Tensor, random: Random) -> Tensor:
        return self.rectifier.hidden_draw(total, random) if self.rectifier else self.layout.sample(total, random)

    def base_energy(self, state: Tensor) -> Tensor:
        return self.layout.base_energy(state)

    def log_partition(self, total: Tensor) -> Tensor:
        if self.rectifier:
            return self.rectifier.hidden_log_partition(total)
        return self.layout.log_partition(total) + self.layout.gaussian * math.log(2 * math.pi) / 2

    def log_probability(self, state: Tensor, total: Tensor) -> Tensor:
        return (state * total).sum(dim=-1) - self.base_energy(state) - self.log_partition(total)

    def binarised(self, values: Tensor, random: Random) -> Tensor:
        """Draw each Bernoulli feature of `values` as 0 or 1, and keep the others."""
        real, binary, groups = self.layout.split(values)
        return torch.cat([real, random.bernoulli(binary), *groups], dim=-1)

    def mean_(self, field: Tensor, bias: Tensor, kernels: Kernels) -> Tensor:
        """Overwrite `field` with `mean(field + bias)`."""
        return kernels.activate(field, bias, "sigmoid") if self.binary else field.copy_(self.mean(field + bias))

    def draw_(self, field: Tensor, bias: Tensor, kernels: Kernels) -> Tensor:
        """Overwrite `field` with `draw(field + bias)`."""
        if not self.binary:
            return field.copy_(self.draw(field + bias, kernels))
        kernels.sigmoid_sample(field, bias, field)
        return field
