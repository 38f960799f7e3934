"""Annealed importance sampling, along p_β ∝ p₀^(1−β) p^β from independent units p₀ to a machine p."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from ..training import graphs
from ..training.kernels import Kernels
from ..training.native import choose_kernels
from .dbm import Clamps, Machine

FEW = 50  # chains' worth of weight
RUNAWAY = 1e3  # units are standardised, so a chain this far out is on its way to infinity
FEWEST_JUDGED = 10  # fewer chains can't show a drift
DRIFT_ERRORS = 4  # a drift is real when it passes this many standard errors
DRIFT_SPREADS = 0.1  # and it matters when it passes this share of the chains' own spread


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # one standard error


class Chains(NamedTuple):
    states: list[Tensor]  # one for each layer, as [chains, width]
    drifting: bool  # whether their free energy was still moving when they stopped


def temperatures(steps: int) -> list[float]:
    """Give β from 0 to 1, in steps that are smallest near 1, where chains mix slowest."""
    return [1 - (1 - step / steps) ** 2 for step in range(steps + 1)]


class Annealer:
    """Runs a machine's chains in the fastest precision. `base` holds the biases of p₀."""

    def __init__(self, machine: Machine, base: Sequence[Tensor], *, chains: int, steps: int, seed: int) -> None:
        batches = steps * max(1, chains // 100)  # the work, counted as training counts it
        self.kernels: Kernels = choose_kernels(machine.device, weights=machine.size, batch_size=chains, steps=batches)
        self.kernels.reseed(seed)
        self.precise = machine
        self.machine = machine.working_copy(self.kernels)
        self.base = list(base)
        self.chains = chains
        self.steps = steps
        self.shifts = [bias - start for bias, start in zip(machine.biases, base, strict=True)]

    def from_base(self) -> list[Tensor]:
        """Draw each chain's state from p₀."""
        states = []
        for units, bias in zip(self.machine.units, self.base, strict=True):
            no_field = self.kernels.empty(self.chains, len(bias)).zero_()
            states.append(units.draw_(no_field, bias, self.kernels))
        return states

    def move(self, states: list[Tensor], beta: Tensor, clamps: Clamps | None) -> list[Tensor]:
        """Make one Gibbs sweep of `states`, in place, at that β. Give the odd layers' fields."""
        machine = self.machine
        fields = []
        for layer in machine.sweep:
            field = machine.field(layer, states)
            bias = self.base[layer] + self.shifts[layer] * beta
            if layer % 2:
                fields.append(field)
            state = machine.units[layer].draw_(field * beta, bias, self.kernels)
            if clamps and layer in clamps:
                state = clamps[layer].apply(state)
            states[layer].copy_(state)
        return fields

    def walk(self, states: list[Tensor], betas: Sequence[float], clamps: Clamps) -> None:
        """Make one sweep at each β."""
        self._repeat(lambda beta: self.move(states, beta, clamps), betas)

    def run(self, clamps: Clamps, *, annealed: float, resample: bool) -> Chains:
        """Draw states of the machine. That share of the steps is `annealed`, and the rest are at β = 1.

        Annealing alone misjudges the shares of modes that form abruptly. Chains that all have the same clamps can be
        resampled by their importance weights, which corrects that.
        """
        states = self.from_base()
        betas = temperatures(math.ceil(self.steps * annealed))
        if resample:
            self.walk(states, [0], clamps)
            states = self._resampled(states, self.log_weights(states, betas, clamps))
        else:
            self.walk(states, betas, clamps)

        return self._settle(states, clamps, max(1, self.steps - len(betas)))

    def run_from(self, means: Tensor, clamps: Clamps) -> Chains:
        """Draw states of an RBM, from chains that start at these means of its visible units."""
        states = self.from_base()
        states[0].copy_(means)
        for layer, clamp in clamps.items():
            states[layer].copy_(clamp.apply(states[layer]))
        states[1].copy_(self.machine.draw(1, states, self.kernels))
        return self._settle(states, clamps, self.steps)

    def _settle(self, states: list[Tensor], clamps: Clamps, remaining: int) -> Chains:
        self.walk(states, [1] * (remaining // 2), clamps)
        halfway = self._free_energy(states)
        self.walk(states, [1] * (remaining - remaining // 2), clamps)
        _refuse_runaway(states)
        return Chains([state.float() for state in states], _has_drifted(halfway, self._free_energy(states)))

    def _resampled(self, states: list[Tensor], log_weights: Tensor) -> list[Tensor]:
        """Repeat each chain in proportion to its weight, unless that would leave copies of just a few."""
        shares = log_weights.softmax(dim=0)
        effective_chains = 1 / shares.square().sum()
        if not effective_chains > max(FEW, self.chains / 4):
            return states
        order = self.kernels.uniform([self.chains]).argsort()
        chosen = torch.searchsorted(shares.cumsum(dim=0), (order + 0.5) / self.chains)
        return [state[chosen] for state in states]

    def _free_energy(self, states: list[Tensor]) -> Tensor:
        """Give each chain's free energy, with the odd layers summed out."""
        even = [None if layer % 2 else state.float() for layer, state in enumerate(states)]
        return -self.precise.log_weight(even)

    def log_weights(self, states: list[Tensor], betas: Sequence[float], clamps: Clamps | None = None) -> Tensor:
        """Give each chain's estimate of log Z(last β) − log Z(first β). Its exponential is unbiased."""
        total = torch.zeros(self.chains, dtype=torch.float64, device=self.kernels.device)

        def weigh(beta: Tensor, rise: Tensor) -> None:
            fields = self.move(states, beta, clamps)
            # These terms sum to log p − log p₀, up to a constant, since every weight has one odd side.
            terms = [(state * field).float().sum(dim=1) for state, field in zip(states[1::2], fields, strict=True)]
            terms += [state.float() @ shift for state, shift in zip(states, self.shifts, strict=True)]
            total.add_(sum(terms[1:], terms[0]) * rise)

        rises = [following - beta for beta, following in pairwise(betas)]
        self._repeat(weigh, betas[:-1], rises)
        _refuse_runaway(states)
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
        """Estimate log Z by going from p₀ to p. It errs low, which flatters the model."""
        log_weights = self.log_weights(self.from_base(), temperatures(self.steps))
        log_mean = float(log_weights.logsumexp(0)) - math.log(self.chains)
        error = float((log_weights - log_mean).exp().std()) / math.sqrt(self.chains)
        return Estimate(self.base_log_partition + log_mean, error)

    def reverse(self, starts: Sequence[Tensor]) -> Estimate:
        """Estimate log Z by going from data rows back to p₀ (RAISE). It errs high, which understates the model.

        Each chain speaks for its own row, so it is the logarithms that are averaged.
        """
        states = [state.to(self.kernels.dtype, copy=True) for state in starts]
        log_weights = self.log_weights(states, temperatures(self.steps)[::-1])
        error = float(log_weights.std()) / math.sqrt(self.chains)
        return Estimate(self.base_log_partition - float(log_weights.mean()), error)


def _has_drifted(earlier: Tensor, later: Tensor) -> bool:
    """Say whether the chains' mean free energy has moved. That of settled chains moves only by chance."""
    if len(later) < FEWEST_JUDGED:
        return False
    changes = later - earlier
    drift = changes.mean().abs()
    standard_error = changes.std() / math.sqrt(len(changes))
    return bool(drift > DRIFT_ERRORS * standard_error and drift > DRIFT_SPREADS * later.std())


def _refuse_runaway(states: list[Tensor]) -> None:
    if not all(state.abs().max() < RUNAWAY for state in states):
        raise InputError(
            "This model's Gibbs chains run off to infinity: with real-valued units on both sides, its top RBM's "
            "weights are too large to define a distribution. Give the top layer `hidden: bernoulli`."
        )
