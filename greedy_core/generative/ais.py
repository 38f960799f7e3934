"""Annealed importance sampling, along p_β ∝ p₀^(1−β) p^β from independent units p₀ to a machine p."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ..errors import InputError
from ..training import graphs
from ..training.kernels import Kernels
from ..training.native import choose_kernels
from .dbm import Clamps, Machine

FEW = 50  # chains' worth of weight
RUNAWAY = 1e3  # units are standardised, so a chain this far out is on its way to infinity


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # one standard error


def temperatures(steps: int) -> list[float]:
    """β from 0 to 1, closest together near 1, where chains mix slowest."""
    return [1 - (1 - step / steps) ** 2 for step in range(steps + 1)]


class Annealer:
    """Runs a machine's chains in the fastest precision. `base` holds the biases of p₀."""

    def __init__(self, machine: Machine, base: Sequence[Tensor], *, chains: int, steps: int, seed: int) -> None:
        device, batches = machine.biases[0].device, max(1, chains // 100)
        self.kernels: Kernels = choose_kernels(device, weights=machine.size, batch_size=chains, steps=steps * batches)
        self.kernels.reseed(seed)
        self.machine, self.base = machine.working_copy(self.kernels), list(base)
        self.chains, self.steps = chains, steps
        self.shifts = [bias - start for bias, start in zip(machine.biases, base, strict=True)]

    def from_base(self) -> list[Tensor]:
        layers = zip(self.machine.units, self.base, strict=True)
        return [units.draw_(self.kernels.empty(self.chains, len(b)).zero_(), b, self.kernels) for units, b in layers]

    def move(self, states: list[Tensor], beta: Tensor, clamps: Clamps | None) -> list[Tensor]:
        """One Gibbs sweep of `states`, in place, at that β. Gives the odd layers' fields."""
        machine, fields = self.machine, []
        for layer in machine.sweep:
            field = machine.field(layer, states)
            bias = self.base[layer] + self.shifts[layer] * beta
            if layer % 2:
                fields.append(field)
            state = machine.units[layer].draw_(field * beta, bias, self.kernels)
            states[layer].copy_(clamps[layer].apply(state) if clamps and layer in clamps else state)
        return fields

    def walk(self, states: list[Tensor], betas: Sequence[float], clamps: Clamps) -> None:
        self._repeat(lambda beta: self.move(states, beta, clamps), betas)

    def run(self, clamps: Clamps, *, annealed: float, resample: bool) -> list[Tensor]:
        """States of the machine. That share of the steps is `annealed`, and the rest are at β = 1.

        Annealing alone misjudges the shares of modes that form abruptly. Chains that all have the same clamps can be
        resampled by their importance weights, which corrects that, unless it would leave copies of just a few.
        """
        states, betas = self.from_base(), temperatures(math.ceil(self.steps * annealed))
        if resample:
            self.walk(states, [0], clamps)
            shares = self.log_weights(states, betas, clamps).softmax(dim=0)
            if 1 / shares.square().sum() > max(FEW, self.chains / 4):
                order = self.kernels.uniform([self.chains]).argsort()
                chosen = torch.searchsorted(shares.cumsum(dim=0), (order + 0.5) / self.chains)
                states = [state[chosen] for state in states]
        self.walk(states, ([] if resample else betas) + [1] * max(1, self.steps - len(betas)), clamps)
        return [state.float() for state in _checked(states)]

    def log_weights(self, states: list[Tensor], betas: Sequence[float], clamps: Clamps | None = None) -> Tensor:
        """Each chain's estimate of log Z(last β) − log Z(first β); its exponential is unbiased."""
        total = torch.zeros(self.chains, dtype=torch.float64, device=self.kernels.device)

        def weigh(beta: Tensor, rise: Tensor) -> None:
            fields = self.move(states, beta, clamps)
            # log p − log p₀ up to a constant: every weight has one odd side.
            terms = [(state * field).float().sum(dim=1) for state, field in zip(states[1::2], fields, strict=True)]
            terms += [state.float() @ shift for state, shift in zip(states, self.shifts, strict=True)]
            total.add_(sum(terms[1:], terms[0]) * rise)

        self._repeat(weigh, betas[:-1], [following - beta for beta, following in pairwise(betas)])
        _checked(states)
        return total

    def _repeat(self, sweep: Callable[..., object], *schedules: Sequence[float]) -> None:
        """Call `sweep` along the schedules. It gets their values as tensors, so that a CUDA graph can replay it."""
        call = graphs.Replay(sweep, self.kernels) if graphs.enabled(self.kernels.device) else sweep
        for values in torch.tensor(schedules, dtype=torch.float64, device=self.kernels.device).T:
            call(*values)

    @property
    def base_log_partition(self) -> float:
        layers = zip(self.machine.units, self.base, strict=True)
        return sum(float(units.log_partition(bias.double())) for units, bias in layers)

    def forward(self) -> Estimate:
        """log Z, from p₀ to p. It errs low, which flatters the model."""
        log_weights = self.log_weights(self.from_base(), temperatures(self.steps))
        log_mean = float(log_weights.logsumexp(0)) - math.log(self.chains)
        error = float((log_weights - log_mean).exp().std()) / math.sqrt(self.chains)
        return Estimate(self.base_log_partition + log_mean, error)

    def reverse(self, starts: Sequence[Tensor]) -> Estimate:
        """log Z, from p back to p₀, one chain from each data row (RAISE). It errs high, which understates the model.

        Each chain speaks for its own row, so it is the logarithms that are averaged.
        """
        log_weights = self.log_weights(
            [state.to(self.kernels.dtype, copy=True) for state in starts], temperatures(self.steps)[::-1]
        )
        error = float(log_weights.std()) / math.sqrt(self.chains)
        return Estimate(self.base_log_partition - float(log_weights.mean()), error)


def _checked(states: list[Tensor]) -> list[Tensor]:
    if not all(state.abs().max() < RUNAWAY for state in states):
        raise InputError(
            "This model's Gibbs chains run off to infinity: with real-valued units on both sides, its top RBM's "
            "weights are too large to define a distribution. Give the top layer `hidden: bernoulli`."
        )
    return states
