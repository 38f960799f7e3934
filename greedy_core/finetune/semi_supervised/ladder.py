"""The Ladder network's denoising costs (Rasmus et al., 2015), which keep each layer's own task on in fine-tuning.

Noise is added to the input and to each layer's total input. A decoder, which starts as the pretrained ones, goes back
down, and at each level restores the clean values from the noisy ones and from what the level above tells it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import linear, mse_loss

from ...learners.base import Layer
from ...training.chain import Chain, Link
from ...training.optimiser import Optimiser, Training

INPUT_NOISE = 1.1  # in standard deviations of a typical input
UNIT_NOISE = 0.3  # in each unit's own
COSTS = (60, 10, 0.1)  # of the input, the first layer, and each above; per value, in units of its variance
GATE_START = (0, 1, 0, 0, 0)  # a gate of zero


class Ladder:
    """A tap on a chain. Level 0 is the input, and level k is the total input of the chain's kth link."""

    def __init__(self, chain: Chain, layers: Sequence[Layer], head: Link, sample: Tensor, settings: Training) -> None:
        self.random = chain.kernels
        device = self.random.device
        self.input_variance = float(sample.var(dim=0, correction=0).mean()) + 1e-6
        self.noises = [noise.to(device) for noise in _unit_noises(layers, head, sample)]
        decoders = [*(layer.downward_weight for layer in layers), head.tensors["weight"]]
        widths = [sample.shape[1], *(len(decoder) for decoder in decoders)]
        weights = {f"decoder{level}": decoder.clone() for level, decoder in enumerate(decoders)}
        for level, width in enumerate(widths):
            for gate in ("centre", "share"):
                weights[f"{gate}{level}"] = torch.tensor(GATE_START, dtype=torch.float32)[:, None].repeat(1, width)
        on_device = {name: weight.to(device).contiguous() for name, weight in weights.items()}
        self.optimiser = Optimiser(on_device, settings, chain.kernels, decoupled=True)
        self.state = {f"ladder/{name}": tensor for name, tensor in self.optimiser.state.items()}
        self.clean: list[Tensor] = []
        self.noisy: list[Tensor] = []
        self.gradients: Sequence[Tensor] = ()

    def watch(self, inputs: Tensor) -> "_Watcher":
        """A tap for the clean pass over these inputs, whose values the decoder must restore."""
        self.clean = [inputs.to(torch.float32, copy=True)]
        return _Watcher(self.clean)

    def corrupt(self, inputs: Tensor) -> Tensor:
        """Begin the noisy pass."""
        noisy = inputs.float() + INPUT_NOISE * self.input_variance**0.5 * self.random.normal(inputs.shape)
        self.noisy = [noisy]
        return noisy

    def up(self, index: int, total: Tensor) -> None:
        total += self.noises[index] * self.random.normal(total.shape)
        self.noisy.append(total.to(torch.float32, copy=True))

    def down(self, index: int, gradient: Tensor) -> None:
        gradient += self.gradients[index]

    def cost(self, weights: dict[str, Tensor], noisy: Sequence[Tensor]) -> Tensor:
        """The weighted error of restoring every level, as a mean over the rows."""
        top = len(noisy) - 1
        total = noisy[0].new_zeros(())
        above = noisy[top].softmax(dim=1) if noisy[top].shape[1] > 1 else noisy[top]
        for level in range(top, -1, -1):
            hint = _standardised(above if level == top else (above @ weights[f"decoder{level}"]).float())
            seen = _standardised(noisy[level]) if level else noisy[level]
            centre = _gate(weights[f"centre{level}"], hint)
            restored = torch.addcmul(centre, seen - centre, _gate(weights[f"share{level}"], hint))
            if level:
                error = mse_loss(restored, _standardised(self.clean[level]))
            else:
                error = mse_loss(restored, self.clean[level]) / self.input_variance
            total = total + COSTS[min(level, len(COSTS) - 1)] * error
            above = restored
        return total

    @torch.enable_grad()
    def learn(self, weight: float, progress: float) -> None:
        """After the noisy pass: update the decoder, and keep that weight times the gradients that `down` adds."""
        leaves = self.optimiser.leaves()
        totals = [total.requires_grad_() for total in self.noisy[1:]]
        with self.random.autocast():
            cost = self.cost(leaves, [self.noisy[0], *totals])
        found = torch.autograd.grad(cost, [*totals, *leaves.values()])
        self.gradients = [weight * gradient for gradient in found[: len(totals)]]
        for name, gradient in zip(leaves, found[len(totals) :], strict=True):
            self.optimiser.gradients[name].copy_(gradient)
        self.optimiser.step(progress)


class _Watcher:
    """A tap that records each link's total input, and changes nothing."""

    def __init__(self, record: list[Tensor]) -> None:
        self.record = record

    def up(self, index: int, total: Tensor) -> None:
        self.record.append(total.to(torch.float32, copy=True))

    def down(self, index: int, gradient: Tensor) -> None:
        pass


def _unit_noises(layers: Sequence[Layer], head: Link, sample: Tensor) -> list[Tensor]:
    """The standard deviation of the noise for each unit of each link."""
    noises = []
    for layer in layers:
        total = linear(sample, layer.weight, layer.bias)
        noises.append(UNIT_NOISE * total.std(dim=0, correction=0))
        sample = layer.encode(sample)
    return [*noises, torch.full_like(head.tensors["bias"], UNIT_NOISE)]


def _gate(weights: Tensor, hint: Tensor) -> Tensor:
    """For each unit, a learned function of its hint: a sigmoid plus a line."""
    height, steepness, offset, slope, level = weights
    return torch.addcmul(torch.addcmul(level, slope, hint), height, torch.addcmul(offset, steepness, hint).sigmoid())


def _standardised(values: Tensor) -> Tensor:
    """Each column, over the batch."""
    return torch.batch_norm(values, None, None, None, None, True, 0, 1e-5, False)
