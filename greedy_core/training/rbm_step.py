"""The tuned RBM step. `RBM.reference_gradients` is the plain one that it must equal."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .kernels import Kernels
from .loop import Step
from .matrix import Finish
from .optimiser import Optimiser

if TYPE_CHECKING:
    from ..learners.rbm import RBM


class RBMStep(Step):
    """Stacks the data's rows on the model's in reused buffers, so that [h; −h′]ᵀ[v; v′] is one product."""

    def __init__(self, rbm: "RBM", kernels: Kernels, batch_size: int) -> None:
        self.rbm, self.settings, self.batch_size = rbm, rbm.settings, batch_size
        self.random = self.kernels = kernels
        self.dtype, self.learning_rate = kernels.dtype, rbm.settings.learning_rate
        self.optimiser = self.replayable = Optimiser(rbm.tensors, rbm.settings, kernels, matrices=["weight"])
        self.matrix = self.optimiser.matrices["weight"]
        units, inputs = rbm.weight.shape
        self.visible, self.hidden = kernels.empty(2 * batch_size, inputs), kernels.empty(2 * batch_size, units)
        self.chains = kernels.empty(batch_size, units).zero_()
        self.state = self.optimiser.state | {"chains": self.chains}
        self.views: dict[int, tuple[Tensor, ...]] = {}

    def room(self, rows: int) -> Tensor:
        return self._buffers(rows)[2]

    def _buffers(self, rows: int) -> tuple[Tensor, ...]:
        """The visible and hidden buffers, the data's and the model's half of each, and the chains. Slicing is slow."""
        if rows not in self.views:
            visible, hidden = self.visible[: 2 * rows], self.hidden[: 2 * rows]
            halves = visible[:rows], visible[rows:], hidden[:rows], hidden[rows:]
            self.views[rows] = visible, hidden, *halves, self.chains[:rows]
        return self.views[rows]

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        settings, count, gradients = self.settings, batch.shape[0], self.optimiser.gradients
        visible, hidden, data, model, data_hidden, model_hidden, chains = self._buffers(count)
        if batch is not data:
            data.copy_(batch)
        if settings.binarize:
            binary = self.rbm.layout.split(data)[1]
            binary.copy_(self.kernels.bernoulli(binary))

        self._up(data, data_hidden, None if settings.persistent else chains)
        loss = self._reconstruction_error(data, data_hidden) if self.measure else None
        for remaining in reversed(range(settings.gibbs_steps)):
            self._down(chains, model, settings.samples_visible)
            self._up(model, model_hidden, chains if remaining or settings.persistent else None)

        if settings.sparsity is not None:
            data_hidden.add_(settings.sparsity - data_hidden.float().mean(dim=0), alpha=settings.sparsity_cost)
        self.kernels.contrast(visible, hidden, gradients["visible_bias"], gradients["bias"])
        if settings.centring:
            offsets = data.float().mean(dim=0), data_hidden.float().mean(dim=0)
            visible.sub_(offsets[0])
            data_hidden.sub_(offsets[1])
            model_hidden.add_(offsets[1])
            self._shift_biases(*offsets, sign=1)
        self.matrix.set_gradient(hidden, visible)
        self.optimiser.step(progress, scale=-1 / self.batch_size)  # a short batch counts for less
        if settings.centring:
            self._shift_biases(*offsets, sign=-1)
        return loss

    def _up(self, visible: Tensor, mean: Tensor, sample: Tensor | None) -> None:
        rbm = self.rbm
        if self.settings.hidden == "bernoulli":
            self.matrix.up(visible, mean, Finish(rbm.bias, "sigmoid", gain=rbm.up), sample)
        else:
            total = self.matrix.up(visible, mean).mul_(rbm.up) + rbm.bias
            mean.copy_(rbm.hidden_mean(total))
            if sample is not None:
                sample.copy_(rbm.hidden_draw(total, self.kernels))

    def _down(self, hidden: Tensor, out: Tensor, sample: bool) -> None:
        rbm, layout = self.rbm, self.rbm.layout
        if layout.bernoulli == layout.width:
            self.matrix.down(hidden, out, Finish(rbm.visible_bias, "sigmoid", gain=rbm.down), out if sample else None)
        else:
            total = self.matrix.down(hidden, out).mul_(rbm.down) + rbm.visible_bias
            out.copy_(layout.sample(total, self.kernels) if sample else layout.mean(total))

    def _reconstruction_error(self, data: Tensor, hidden: Tensor) -> Tensor:
        reconstruction = torch.empty_like(data)
        self._down(hidden, reconstruction, sample=False)
        return (reconstruction - data).float().square().sum() / len(data)

    def _shift_biases(self, visible_offset: Tensor, hidden_offset: Tensor, sign: int) -> None:
        """Move to the centred model's biases and back, so that the stored layer is an ordinary RBM."""
        self.rbm.bias.addmv_(self.rbm.weight, visible_offset, alpha=sign * self.rbm.up)
        self.rbm.visible_bias.addmv_(self.rbm.weight.T, hidden_offset, alpha=sign * self.rbm.down)
