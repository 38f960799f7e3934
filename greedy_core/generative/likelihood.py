"""The log-likelihood of rows, and its variational bound, in nats per row."""

import math
from dataclasses import dataclass
from typing import TypedDict

import torch
from torch import Tensor

from ..errors import InputError
from ..randomness import Random, derive_seed
from ..training.device import choose_device, within_gpu_memory
from ..training.kernels import Kernels
from . import exact
from .ais import Annealer
from .dbm import Machine
from .dbn import BeliefNet
from .source import Generative, Trained, can_sample, dense_rbms, net_of, pretrained_for_dbm

CHAINS = 100
STEPS = 14_500
DRAWS = 10_000  # the fewest that a DBN takes from Q in all; with longer AIS it takes more
MOST_DRAWS_A_ROW = 1000
CHUNK_ROWS = 1000
MEMORY_FIX = "Give it fewer rows, or set GREEDY_DEVICE to cpu."


class Likelihood(TypedDict):
    forward: float  # tends to flatter the model
    reverse: float  # tends to understate it
    exact: float | None  # the likelihood itself, never a bound; None where the model is too large to enumerate
    forward_error: float  # one standard error of the estimate for these rows
    reverse_error: float
    bound: bool  # whether `forward` and `reverse` estimate a lower bound
    # The rest are None but for a DBN.
    estimate_forward: float | None  # the likelihood itself, by importance sampling, with the log Z of `forward`
    estimate_reverse: float | None
    effective_draws: float | None  # for the median row; near 1, the two estimates are still well below the truth


@dataclass(frozen=True)
class _Unnormalised:
    """What is known of the rows' mean log Z·P(v)."""

    value: float  # a lower bound, unless the net is one RBM
    variance: float = 0  # of `value`
    sampled: float | None = None  # a DBN's own value, by importance sampling
    effective_draws: float | None = None

    def estimate(self, log_partition: float) -> float | None:
        return None if self.sampled is None else self.sampled - log_partition


@within_gpu_memory("The likelihood", MEMORY_FIX)
def log_likelihood(
    model: Trained, features: Tensor, *, seed: int = 0, chains: int = CHAINS, steps: int = STEPS
) -> Likelihood:
    """Give the rows' mean log P(v), any target summed out. Bernoulli features between 0 and 1 are drawn first."""
    net = net_of(model).to(choose_device())
    mismatch = _mismatch(net)
    if mismatch:
        raise InputError(
            f"Layer {mismatch} has `visible: gaussian` over Bernoulli units, so the stack has no likelihood. "
            "Leave `visible` out of that layer."
        )
    visible = _binarised(net, features, seed)
    result = estimate(net, visible, seed, chains, steps)
    enumerated = exact.log_likelihood(net, visible)
    result["exact"] = None if enumerated is None else float(enumerated.mean())
    return result


@within_gpu_memory("The likelihood", MEMORY_FIX)
def likelihood_by_depth(
    model: Trained,
    features: Tensor,
    *,
    seed: int = 0,
    chains: int = 32,
    steps: int = 1000,
    device: torch.device | None = None,
) -> dict[str, Likelihood]:
    """Give quick estimates for the first RBM, each deeper DBN and the fine-tuned model, where they have one."""
    results = {}
    for name, net in _nets_by_depth(model).items():
        net = net.to(device or choose_device())
        if not _mismatch(net) and net.machine.proper:
            results[name] = estimate(net, _binarised(net, features, seed), seed, chains, steps)
    return results


def _nets_by_depth(model: Trained) -> dict[str, BeliefNet]:
    if model.stack.shaped:
        return {}
    rbms = dense_rbms(model.stack.layers)
    nets = {}
    if not pretrained_for_dbm(rbms):
        for depth in range(1, len(rbms) + 1):
            nets["1 layer" if depth == 1 else f"{depth} layers"] = BeliefNet.of(rbms[:depth])
    if isinstance(model.tuned, Generative):
        nets["fine-tuned"] = net_of(model)
    elif can_sample(model) and pretrained_for_dbm(rbms):
        nets["joined"] = net_of(model)
    return nets


def estimate(net: BeliefNet, visible: Tensor, seed: int, chains: int, steps: int) -> Likelihood:
    """Estimate the mean of log Z·P(v) and of its bound, and take off log Z from each direction of AIS."""
    machine = net.machine
    random = Random(derive_seed(seed, "recognise"), visible.device)
    if net.directed:
        draws = max(DRAWS, chains * steps // 2)  # these then cost less than AIS does
        unnormalised = _from_recognition(net, visible, draws, random)
    else:
        marginals = torch.cat([machine.log_marginal(part) for part in visible.split(CHUNK_ROWS)])
        unnormalised = _Unnormalised(float(marginals.double().mean()))

    rows = random.integers(len(visible), [max(chains, CHUNK_ROWS)])
    lowest = net.recognise(visible[rows], random)[-1]
    starts = _posterior_states(machine, lowest, derive_seed(seed, "starts"))
    base = machine.independent_biases(starts)
    annealer = Annealer(machine, base, chains=chains, steps=steps, seed=derive_seed(seed, "anneal"))
    forward = annealer.forward()
    reverse = annealer.reverse([state[:chains] for state in starts])
    return Likelihood(
        forward=unnormalised.value - forward.value,
        reverse=unnormalised.value - reverse.value,
        exact=None,
        forward_error=math.sqrt(forward.error**2 + unnormalised.variance),
        reverse_error=math.sqrt(reverse.error**2 + unnormalised.variance),
        bound=bool(net.directed) or machine.top > 1,
        estimate_forward=unnormalised.estimate(forward.value),
        estimate_reverse=unnormalised.estimate(reverse.value),
        effective_draws=unnormalised.effective_draws,
    )


def _from_recognition(net: BeliefNet, visible: Tensor, draws: int, random: Random) -> _Unnormalised:
    """Weigh about that many draws from Q by Z·P(v, h) / Q(h | v).

    The mean of the weights' logarithms gives the bound. The logarithm of a row's mean weight gives its likelihood: that
    errs low, but is never under the bound, and closes in on the truth as draws are added.
    """
    each = min(MOST_DRAWS_A_ROW, max(2, math.ceil(draws / len(visible))))
    parts = visible.split(max(1, CHUNK_ROWS // each))
    log_weights = torch.cat([net.log_ratio(net.recognise_often(part, each, random)) for part in parts])
    log_weights = log_weights.double()  # [rows, draws]
    effective_draws = 1 / log_weights.softmax(dim=1).square().sum(dim=1)
    return _Unnormalised(
        value=float(log_weights.mean()),
        variance=float(log_weights.var(dim=1).mean() / log_weights.numel()),
        sampled=float(log_weights.logsumexp(dim=1).mean()) - math.log(each),
        effective_draws=float(effective_draws.median()),
    )


def _posterior_states(machine: Machine, visible: Tensor, seed: int, steps: int = 20) -> list[Tensor]:
    """Give a state of the whole machine for each row of `visible`, by drawing the other layers."""
    kernels = Kernels(visible.device)
    kernels.reseed(seed)
    states = machine.mean_field(visible, steps, kernels)
    sweeps = steps if len(states) > 2 else 1  # a single hidden layer is drawn exactly
    for _ in range(sweeps):
        for layer in range(1, len(states)):
            states[layer] = machine.draw(layer, states, kernels)
    return states


def _binarised(net: BeliefNet, features: Tensor, seed: int) -> Tensor:
    if not len(features):
        raise InputError("There are no rows to take the likelihood of.")
    random = Random(derive_seed(seed, "binarise"))
    return net.visible.binarised(features.float(), random).to(net.machine.device)


def _mismatch(net: BeliefNet) -> int | None:
    """Give the number of any layer that gives a density to binary states, whose bound would mean nothing."""
    inputs = [layer.below for layer in net.directed[1:]] + [net.machine.units[0]]
    for number, (layer, seen_as) in enumerate(zip(net.directed, inputs, strict=False), start=2):
        if layer.above.binary != seen_as.binary:
            return number
    return None
