"""The convolutional deep belief network: convolutional RBMs, with or without a dense net on top.

Each convolutional RBM below the top gives P(its input | its pooling units), and those units get their distribution from
what lies above. That conditional is no product of independent units, so a short Gibbs chain draws from it.
A picture is shown as its means instead, which mean-field finds: pooling units that are drawn would speckle it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..learners.rbm.convolutional import ConvolutionalRBM
from ..randomness import Random
from ..stack import Stack
from ..training.pooling import block_draw
from .ais import temperatures
from .dbm import Clamp
from .dbn import BeliefNet
from .units import Units

DOWN_STEPS = 20  # the pooling units leave only places within blocks to settle
ANNEALED = 1 / 8  # of a top chain's steps
STEPS_A_GRADIENT = 50  # of a chain, that a step of the search for a filling stands for
SEARCH_RATE = 0.3
SUREST = 4  # a unit that started beyond this would be slow to change its mind
GREY_PRIOR = 0.3  # a grey level says more than the coin toss that a Bernoulli unit takes it for
CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class ConvolutionalNet:
    layers: Sequence[ConvolutionalRBM]  # from the input upward
    dense: BeliefNet | None  # on the top layer's pooling units

    @property
    def rows_at_once(self) -> int:
        return max(1, CELLS_AT_ONCE // max(layer.output_layout.width * layer.blocks.members for layer in self.layers))

    def sample(self, rows: int, steps: int, random: Random) -> Tensor:
        """With no dense net: anneal chains in the top RBM, and go down. It gives the visible units' total input."""
        top = self.layers[-1]
        betas = temperatures(max(1, round(ANNEALED * steps)))
        visible = top.layout.sample(top.visible_bias.expand(rows, -1), random)
        for beta in [*betas, *[1] * (steps - len(betas))]:
            hidden = top.hidden_draw(beta * top.blocks.up(visible, top.weight) + top.bias, random)
            total = beta * top.blocks.down(hidden, top.weight) + top.visible_bias
            visible = top.layout.sample(total, random)
        return self.descend(total, len(self.layers) - 1, random)

    def descend(self, total: Tensor, depth: int, random: Random) -> Tensor:
        """From the total input of the pooling units at that depth, go down to that of the visible units."""
        by_means = self.layers[0].layout.image is not None
        for layer in reversed(self.layers[:depth]):
            if by_means:
                total = layer.settled(total.sigmoid())
                continue
            pooled = random.bernoulli(total.sigmoid())
            visible = layer.blank(len(pooled))
            for _ in range(DOWN_STEPS):
                total = layer.visible_input(block_draw(layer.hidden_given_pools(visible, pooled), random))
                visible = layer.layout.sample(total, random)
        return total

    def fill_in(self, given: Clamp, target: Tensor | None, steps: int, random: Random) -> Tensor:
        """Give the visible units' total input, for a draw of the hidden ones given the known values.

        For one RBM that is Gibbs sampling. A stack's chains would stay near their first guess, so it draws from the
        independent units that come closest to the top RBM's posterior, which gradient steps find.
        """
        first = self.layers[0]
        total = first.visible_bias.expand(len(given.values), -1)
        if len(self.layers) == 1 and self.dense is None:
            for _ in range(steps):
                visible = given.apply(first.layout.sample(total, random))
                total = first.visible_input(first.sample_hidden(visible, random))
            return total

        total = self._posterior(given, target, max(1, steps // STEPS_A_GRADIENT))
        would_speckle = first.layout.image and not (self.dense and self.dense.directed)
        return self._evenly_down(self._top_units.mean(total) if would_speckle else self._top_units.draw(total, random))

    @property
    def _lower(self) -> Sequence[ConvolutionalRBM]:
        """The convolutional layers below the top RBM."""
        return self.layers if self.dense else self.layers[:-1]

    @property
    def _top_units(self) -> Units:
        """The top RBM's visible units."""
        return self.dense.machine.units[0] if self.dense else Units(self.layers[-1].layout)

    @torch.enable_grad()
    def _posterior(self, given: Clamp, target: Tensor | None, steps: int) -> Tensor:
        """The total input of the top RBM's visible units that maximises the variational bound on the known values."""
        layout = self.layers[0].layout
        units = self._top_units
        known = given.known.float()
        level = (given.values * known).sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
        recognised = Stack(tuple(self._lower)).encode(given.apply(level.expand_as(known)))
        recognised = self.dense.encode(recognised) if self.dense else recognised
        total = units.layout.logits_of(recognised).clamp(-SUREST, SUREST).requires_grad_()

        optimiser = torch.optim.Adam([total], SEARCH_RATE)
        for _ in range(steps):
            means = units.mean(total)
            entropy = units.log_partition(total) + units.base_energy(means) - (means * total).sum(dim=1)
            prior = (self._log_prior(means, target) + entropy).sum() * (GREY_PRIOR if layout.image else 1)
            visible = self._evenly_down(means)
            error = known * (layout.mean(visible.detach()) - given.values)  # the gradient of the known values' loss
            optimiser.zero_grad()
            ((visible * error).sum() - prior).backward()
            optimiser.step()
        return total.detach()

    def _log_prior(self, state: Tensor, target: Tensor | None) -> Tensor:
        if self.dense is None:
            return -self.layers[-1].free_energy(state)
        machine = self.dense.machine
        return machine.log_marginal(state) if target is None else machine.log_weight([state, None, target])

    def _evenly_down(self, means: Tensor) -> Tensor:
        """The visible units' total input, by means, with each pooling unit shared evenly among its block."""
        for directed in reversed(self.dense.directed if self.dense else ()):
            means = directed.below.mean(directed.down(means))
        for layer in reversed(self._lower):
            down, across = layer.blocks.patches.pool
            hidden = layer.blocks.by_block(means / (down * across)).expand(-1, -1, down, -1, across, -1)
            total = layer.visible_input(hidden)
            means = layer.layout.mean(total)
        return total
