"""The deep Boltzmann machine: −E(s) = Σₗ sₗ·bₗ − baseₗ(sₗ) + sₗ₊₁ᵀWₗsₗ. With two layers it is an RBM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..features.layout import Layout
from ..learners.rbm import RBM
from ..training.kernels import Kernels
from .units import Units

# A regression target is summed over these standardised values. Given the inputs it is a mixture of unit Gaussians,
# for which a sum at unit spacing equals the integral to nine digits.
TARGET_GRID = range(-12, 13)


class Clamp(NamedTuple):
    """Holds a layer's units at `values` wherever `known`. Both broadcast to [rows, width]."""

    values: Tensor
    known: Tensor

    def apply(self, state: Tensor) -> Tensor:
        return torch.where(self.known, self.values.to(state.dtype), state)


Clamps = Mapping[int, Clamp]  # by layer


@dataclass(frozen=True, eq=False)
class Machine:
    """Layers of units, each joined to the next by undirected weights.

    Layer 0 is visible. If the machine is `labelled`, the last layer is the target, which is visible too.
    """

    units: tuple[Units, ...]
    weights: tuple[Tensor, ...]  # Wₗ is [width of l + 1, width of l]
    biases: tuple[Tensor, ...]
    labelled: bool = False

    @staticmethod
    def joined(rbms: Sequence[RBM]) -> "Machine":
        """Compose RBMs into one machine.

        A middle layer gets input from both sides, so a middle RBM's weights are halved. An RBM that was pretrained with
        doubled weights stores the halves already.
        """
        units = (Units(rbms[0].layout), *map(Units.hidden, rbms))
        weights = []
        biases = [rbms[0].visible_bias.clone()]
        for index, rbm in enumerate(rbms):
            is_top = index == len(rbms) - 1
            is_middle = index > 0 and not is_top
            share = 0.5 if is_middle and rbm.up == rbm.down == 1 else 1.0
            weights.append(rbm.weight * share)
            # A shared layer takes each RBM's bias in the proportion in which it takes that RBM's input.
            if index:
                biases[-1] += rbm.visible_bias * share / rbm.down
            biases.append(rbm.bias * share / (1 if is_top else rbm.up))
        return Machine(units, tuple(weights), tuple(biases))

    def with_target(self, layout: Layout) -> "Machine":
        """Attach target units to the top layer by zero weights, which leave the distribution as it is."""
        target = Units(layout)
        top = self.biases[-1]
        weight = top.new_zeros(target.layout.width, len(top))
        bias = top.new_zeros(len(weight))
        return Machine((*self.units, target), (*self.weights, weight), (*self.biases, bias), labelled=True)

    def tensors(self) -> dict[str, Tensor]:
        weights = {f"machine.weight.{index}": weight for index, weight in enumerate(self.weights)}
        return weights | {f"machine.bias.{index}": bias for index, bias in enumerate(self.biases)}

    def target_tensors(self) -> dict[str, Tensor]:
        names = f"machine.weight.{self.top}", f"machine.bias.{self.top + 1}"
        return {name: tensor for name, tensor in self.tensors().items() if name in names}

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> "Machine":
        own = [tensors[name] for name in self.tensors()]
        return replace(self, weights=tuple(own[: len(self.weights)]), biases=tuple(own[len(self.weights) :]))

    def working_copy(self, kernels: Kernels) -> "Machine":
        weights = tuple(weight.to(kernels.device, kernels.dtype) for weight in self.weights)
        return replace(self, weights=weights, biases=tuple(bias.to(kernels.device) for bias in self.biases))

    def independent_biases(self, states: Sequence[Tensor]) -> list[Tensor]:
        """Give the biases under which units with no weights would have the means of these states."""
        return [units.layout.logits_of(state.mean(dim=0)) for units, state in zip(self.units, states, strict=True)]

    @property
    def device(self) -> torch.device:
        return self.biases[0].device

    @property
    def top(self) -> int:
        """The highest hidden layer."""
        return len(self.weights) - self.labelled

    @property
    def size(self) -> int:
        return sum(weight.numel() for weight in self.weights)

    @property
    def proper(self) -> bool:
        """Whether Z is surely finite: between real-valued units, weights must be too weak to overcome ½‖s‖²."""
        for weight, below, above in zip(self.weights, self.units, self.units[1:], strict=False):
            between_reals = weight[: above.layout.gaussian, : below.layout.gaussian]
            if between_reals.numel() and torch.linalg.matrix_norm(between_reals, 2) >= 1:
                return False
        return True

    @property
    def targets(self) -> Tensor:
        """Every state of the target layer, as [states, width]."""
        bias = self.biases[-1]
        is_class = bool(self.units[-1].layout.softmax)
        states = torch.eye(len(bias)) if is_class else torch.tensor(TARGET_GRID)[:, None]
        return states.to(bias)

    def field(self, layer: int, states: Sequence[Tensor]) -> Tensor:
        """Give a layer's input from its neighbours, without its bias."""
        if layer == 0:
            return states[1] @ self.weights[0]
        upward = states[layer - 1] @ self.weights[layer - 1].T
        return upward if layer == len(self.weights) else upward.addmm_(states[layer + 1], self.weights[layer])

    def log_weight(self, states: Sequence[Tensor | None]) -> Tensor:
        """Give the states' unnormalised log-probability, summing out the layers given as None: log Σ exp(−E).

        No two such layers may be adjacent. Leading dimensions broadcast.
        """
        result = self.biases[0].new_zeros(())
        for layer, (units, state) in enumerate(zip(self.units, states, strict=True)):
            total = self.biases[layer]
            below = states[layer - 1] if layer else None
            if below is not None:
                total = total + below @ self.weights[layer - 1].T
            if state is not None:
                result = result + (state * total).sum(dim=-1) - units.base_energy(state)
                continue
            above = states[layer + 1] if layer < len(self.weights) else None
            if above is not None:
                total = total + above @ self.weights[layer]
            result = result + units.log_partition(total)
        return result

    def log_weight_by_target(self, visible: Tensor) -> Tensor:
        """Give a labelled RBM's −F(v, y) for every target y, as [rows, targets]."""
        rows = max(1, 2**22 // (len(self.targets) * len(self.biases[1])))
        return torch.cat([self.log_weight([part[:, None], None, self.targets]) for part in visible.split(rows)])

    def log_marginal(self, visible: Tensor, steps: int = 30) -> Tensor:
        """Give each row's unnormalised log-probability, log Σₕ exp(−E(v, h)).

        It is exact for one hidden layer. For more, it is the mean-field lower bound.
        """
        if self.top == 1 and self.labelled:
            return self.log_weight_by_target(visible).logsumexp(1)
        if self.top == 1:
            return self.log_weight([visible, None])
        means = self.mean_field(visible, steps, Kernels(visible.device, visible.dtype))
        bound = visible @ self.biases[0] - self.units[0].base_energy(visible)
        for layer in range(1, len(means)):
            units = self.units[layer]
            total = self.field(layer, means) + self.biases[layer]
            means[layer] = units.mean(total)
            from_below = means[layer - 1] @ self.weights[layer - 1].T + self.biases[layer]
            # log_partition(total) − mean·total is the entropy, less the expected base energy.
            bound = bound + (means[layer] * (from_below - total)).sum(dim=1) + units.log_partition(total)
        return bound

    def mean_field(self, visible: Tensor, steps: int, kernels: Kernels, target: Clamp | None = None) -> list[Tensor]:
        """Give every layer's mean under the factorial posterior, after that many rounds of updates."""
        last = len(self.weights)
        from_visible = visible @ self.weights[0].T

        def settle(layer: int, field: Tensor) -> Tensor:
            mean = self.units[layer].mean_(field, self.biases[layer], kernels)
            return target.apply(mean) if target and layer == last else mean

        means = [visible]
        for layer in range(1, last + 1):
            upward = from_visible if layer == 1 else means[-1] @ self.weights[layer - 1].T
            means.append(settle(layer, upward * (2 if layer < self.top else 1)))  # doubled for the input not yet known
        for _ in range(steps if last > 1 else 0):
            means[1] = settle(1, torch.addmm(from_visible, means[2], self.weights[1]))
            for layer in range(2, last + 1):
                means[layer] = settle(layer, self.field(layer, means))
        return means

    def gibbs(self, states: Sequence[Tensor], steps: int, kernels: Kernels) -> list[Tensor]:
        """Draw the even layers, then the odd ones, `steps` times."""
        states = list(states)
        for layer in self.sweep * steps:
            states[layer] = self.draw(layer, states, kernels)
        return states

    def draw(self, layer: int, states: Sequence[Tensor], kernels: Kernels) -> Tensor:
        return self.units[layer].draw_(self.field(layer, states), self.biases[layer], kernels)

    @property
    def sweep(self) -> list[int]:
        """The order in which a Gibbs step draws the layers."""
        return [*range(0, len(self.units), 2), *range(1, len(self.units), 2)]

    def contrast(self, data: Sequence[Tensor], model: Sequence[Tensor], out: "Machine", kernels: Kernels) -> None:
        """Write the log-likelihood's gradient into `out`: Σ ∂(−E)/∂θ over `data`, less that over `model`."""
        rows = len(data[0])
        both = [torch.cat(pair) for pair in zip(data, model, strict=True)]
        for layer, states in enumerate(both):
            kernels.column_sums(states, out.biases[layer], minus_from=rows)
        for odd in both[1::2]:  # each weight has one odd side
            odd[rows:].neg_()
        for layer, weight in enumerate(out.weights):
            torch.mm(both[layer + 1].T, both[layer], out=weight)
