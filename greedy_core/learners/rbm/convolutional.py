"""The convolutional RBM with probabilistic max-pooling (Lee, Grosse, Ranganath and Ng, 2009).

It has one energy for the whole row, with a filter and a bias for each map of hidden units. In each block of a map, at
most one unit is on, and the block's pooling unit is on if any is. Unlike plain pooling, that can be run downward.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...errors import InputError
from ...features.layout import Layout
from ...randomness import Random
from ...training.kernels import Kernels
from ...training.optimiser import Optimiser
from ...training.pooling import WITHIN_BLOCK, block_draw, block_means, block_shares
from ...training.step import Step
from ..base import Layer, Lesson, Size
from ..patches import Patches
from .blocks import Blocks
from .layer import RBM

if TYPE_CHECKING:
    from .settings import RBMSettings

POOLS_ON = 0.1  # the share of the pooling units that the default sparsity aims at
ROWS_SEEN = 200_000  # by default; each teaches a filter at every position
DECODING_STEPS = 4
CACHED_CELLS = 1_000_000


class ConvolutionalRBM(RBM):
    """Its features are the pooling units' probabilities. A bias for each visible unit suits the borders."""

    @cached_property
    def blocks(self) -> Blocks:
        return blocks_of(self.settings, self.layout)

    @property
    def output_layout(self) -> Layout:
        return OnWholeRows(self.settings).size(self.layout, 1).output

    @property
    def activation(self) -> None:
        return None

    @property
    def row_cost(self) -> int:
        return self.weight.numel() * math.prod(self.blocks.positions)

    @property
    def step_cost(self) -> int:
        return self.row_cost

    def hidden_input(self, visible: Tensor) -> Tensor:
        return self.blocks.up(visible, self.weight) + self.bias

    def visible_input(self, hidden: Tensor) -> Tensor:
        return self.blocks.down(hidden, self.weight) + self.visible_bias

    def hidden_mean(self, total: Tensor) -> Tensor:
        return block_means(total)

    def hidden_draw(self, total: Tensor, random: Random) -> Tensor:
        return block_draw(block_means(total), random)

    def hidden_log_partition(self, total: Tensor) -> Tensor:
        return softplus(total.logsumexp(dim=WITHIN_BLOCK)).flatten(1).sum(dim=1)

    def hidden_given_pools(self, visible: Tensor, pooled: Tensor) -> Tensor:
        """The hidden units' means, given their pooling units too. The input only settles which of a block is on."""
        return block_shares(self.hidden_input(visible)).mul_(self.blocks.by_block(pooled))

    def activate(self, total: Tensor) -> Tensor:
        return total.logsumexp(dim=WITHIN_BLOCK).sigmoid().flatten(1)

    def encode(self, visible: Tensor) -> Tensor:
        return torch.cat([self.activate(self.hidden_input(part)) for part in self._parts(visible)])

    def anomaly(self, visible: Tensor) -> Tensor:
        return torch.cat([self.free_energy(part) for part in self._parts(visible)])

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        return super().upward(visible, random).half()

    def decode(self, hidden: Tensor) -> Tensor:
        return torch.cat([self.layout.mean(self.settled(pooled)) for pooled in self._parts(hidden)])

    def settled(self, pooled: Tensor) -> Tensor:
        """The visible units' total input, once mean-field has settled under these pooling units."""
        total = self.visible_bias.expand(len(pooled), -1)
        for _ in range(DECODING_STEPS):
            total = self.visible_input(self.hidden_given_pools(self.layout.mean(total), pooled))
        return total

    def blank(self, rows: int) -> Tensor:
        """The visible units' means with every hidden unit off."""
        return self.layout.mean(self.visible_bias).expand(rows, -1)

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        return ConvolutionalStep(self, kernels, min(lesson.data.rows, self.settings.batch_size))

    def _parts(self, rows: Tensor) -> tuple[Tensor, ...]:
        cells = CACHED_CELLS if rows.device.type == "cpu" else 100 * CACHED_CELLS
        return rows.split(max(1, cells // (math.prod(self.blocks.positions) * self.settings.units)))


class ConvolutionalStep(Step):
    """CD-k or persistent CD. Gradients are per position, so that one rate suits rows of any size."""

    def __init__(self, rbm: ConvolutionalRBM, kernels: Kernels, batch_size: int) -> None:
        self.settings = rbm.settings
        self.batch_size = batch_size
        self.random = self.kernels = kernels
        self.learning_rate = rbm.settings.learning_rate
        self.optimiser = Optimiser(rbm.tensors, rbm.settings, kernels)
        self.rbm = rbm.with_tensors(self.optimiser.working)
        self.chains = rbm.blank(batch_size).clone()  # their visible units
        self.activities = rbm.bias.new_empty(2, len(rbm.bias))
        self.state = self.optimiser.state | {"chains": self.chains}

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        rbm = self.rbm
        if self.settings.binarize:
            _, binary, _ = rbm.layout.split(batch)
            binary.copy_(self.kernels.bernoulli(binary))
        data_hidden, hidden = self._up(batch)
        loss = None
        if self.measure:
            loss = (rbm.layout.mean(rbm.visible_input(data_hidden)) - batch).square().sum() / len(batch)
        chains = self.chains[: len(batch)]
        if self.settings.persistent:
            _, hidden = self._up(chains)
        for _ in range(self.settings.gibbs_steps):
            total = rbm.visible_input(hidden)
            model = rbm.layout.sample(total, self.kernels) if self.settings.samples_visible else rbm.layout.mean(total)
            model_hidden, hidden = self._up(model)
        chains.copy_(model)
        self.set_gradients(batch, data_hidden, model, model_hidden)
        self.optimiser.step(progress, scale=-1 / (self.batch_size * math.prod(rbm.blocks.positions)))
        return loss

    def _up(self, visible: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden units' means, and a draw of them."""
        means = self.rbm.blocks.up(visible, self.rbm.weight).contiguous()
        return means, self.kernels.block_sample(means, self.rbm.bias)

    def set_gradients(self, data: Tensor, data_hidden: Tensor, model: Tensor, model_hidden: Tensor) -> None:
        """Write the log-likelihood's gradient, as a sum over the batch. The sparsity target pulls at the biases."""
        settings = self.settings
        assert settings.sparsity is not None
        blocks = self.rbm.blocks
        gradients = self.optimiser.gradients
        dtype = self.kernels.dtype
        from_data = blocks.correlate(data.to(dtype), data_hidden)
        from_model = blocks.correlate(model.to(dtype), model_hidden)
        torch.sub(from_data, from_model, out=gradients["weight"])
        places = len(data) * math.prod(blocks.positions)
        active, model_active = self.activities
        self.kernels.column_sums(data_hidden.reshape(places, -1), active)
        self.kernels.column_sums(model_hidden.reshape(places, -1), model_active)
        torch.sub(active, model_active, out=gradients["bias"])
        gradients["bias"].add_(places * settings.sparsity - active, alpha=settings.sparsity_cost)
        # A visible bias serves one position, and the step's scale divides by all of them.
        gradients["visible_bias"].copy_((data - model).sum(dim=0) * math.prod(blocks.positions))


@dataclass(frozen=True)
class OnWholeRows:
    """An RBM's settings with `pooling: probabilistic`. It offers a stack what they offer for a dense layer."""

    settings: "RBMSettings"

    def resolve(self, layout: Layout, rows: int) -> "RBMSettings":
        settings = self.settings
        blocks = blocks_of(settings, layout)
        blocks.patches.check_outputs(math.prod(blocks.output_shape(settings.units)))
        settings = settings.with_defaults(
            sparsity=POOLS_ON / blocks.members, epochs=min(200, math.ceil(ROWS_SEEN / rows))
        )
        if settings.sparsity and settings.sparsity * blocks.members >= 1:
            raise InputError(
                f"at most one unit in {blocks.members} can be on, so a `sparsity` of {settings.sparsity} is out of "
                f"reach. Lower it to about {POOLS_ON / blocks.members:.2g}, or leave it out."
            )
        return settings.resolve(layout, rows)

    def size(self, layout: Layout, rows: int) -> Size:
        units = self.settings.units
        blocks = blocks_of(self.settings, layout)
        shape = blocks.output_shape(units)
        weights = units * blocks.patches.values
        positions = math.prod(blocks.positions)
        output = Layout(bernoulli=math.prod(shape), shape=shape)
        return Size(output, weights, weights * positions, 5 * rows * weights * positions, units * positions)

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> ConvolutionalRBM:
        return ConvolutionalRBM(self.settings, self.settings.visible_layout(layout), tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> ConvolutionalRBM:
        return self._random(layout, sample, random, length=0.3)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> ConvolutionalRBM:
        return self._random(layout, sample, random, length=4)

    def _random(self, layout: Layout, sample: Tensor, random: Random, length: float) -> ConvolutionalRBM:
        """Filters of that length, with the units at their sparsity target and the input at its mean."""
        settings = self.settings
        assert settings.sparsity is not None
        blocks = blocks_of(settings, layout)
        weight = random.normal((settings.units, blocks.patches.values)) * length / math.sqrt(blocks.patches.values)
        bias = torch.full([settings.units], math.log(settings.sparsity / (1 - settings.sparsity * blocks.members)))
        visible_bias = settings.visible_layout(layout).logits_of(sample.mean(dim=0))
        return self.build(layout, {"weight": weight, "bias": bias, "visible_bias": visible_bias})


def blocks_of(settings: "RBMSettings", layout: Layout) -> Blocks:
    assert settings.patch is not None
    return Blocks(Patches.of(layout, settings.patch, settings.pool))
