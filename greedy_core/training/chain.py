"""A feed-forward network whose gradients are written by hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..task.labels import Targets
from .kernels import ACTIVATIONS, Activation, Kernels
from .matrix import Finish, Matrix
from .optimiser import Optimiser, Training
from .shrinkage import Shrinkage

PARTS = ("weight", "bias")


class Link(Protocol):
    """One layer of a chain: a pretrained layer, or a `Dense` one."""

    @property
    def tensors(self) -> dict[str, Tensor]: ...

    @property
    def activation(self) -> Activation | None: ...

    def encode(self, visible: Tensor) -> Tensor: ...

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self: ...


class Tap(Protocol):
    """Sees, and may change in place, what passes the total input x Wᵀ + b of each link that is no convolution."""

    def up(self, index: int, total: Tensor) -> None: ...

    def down(self, index: int, gradient: Tensor) -> None: ...


@dataclass(frozen=True, eq=False)
class Dense:
    """A plain layer, f(x Wᵀ + b), such as a new head."""

    tensors: dict[str, Tensor]
    activation: Activation = "linear"

    def encode(self, visible: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](linear(visible, self.tensors["weight"], self.tensors["bias"]))

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, tensors=self.tensors | tensors)


def link_tensors(tensors: dict[str, Tensor], index: int) -> dict[str, Tensor]:
    return {part: tensors[f"{index}.{part}"] for part in PARTS}


def _shrinkage(link: Link) -> Shrinkage | None:
    return getattr(link, "shrinkage", None)


class _Stage(NamedTuple):
    """What a step needs of one link, looked up once."""

    matrix: Matrix | None  # None if the link is left to autograd
    activation: Activation
    shrinkage: Shrinkage | None  # which takes the place of an activation in a sparse coder
    units: int
    bias: Tensor
    bias_gradient: Tensor


class Chain:
    """Trains copies of the links' weights and biases, named `<index>.weight` and `<index>.bias`.

    A link that is more than f(x Wᵀ + b), such as a convolution, is left to autograd.
    """

    def __init__(self, links: Sequence[Link], settings: Training, rows: int, device: torch.device) -> None:
        self.weights = {
            f"{index}.{part}": link.tensors[part].to(device, copy=True).contiguous()
            for index, link in enumerate(links)
            for part in PARTS
        }
        self.links = []
        for index, link in enumerate(links):
            fixed = {name: tensor.to(device) for name, tensor in link.tensors.items() if name not in PARTS}
            self.links.append(link.with_tensors(fixed | link_tensors(self.weights, index)))
        size = sum(weight.numel() for weight in self.weights.values())
        self.kernels: Kernels = settings.kernels(device, weights=size, rows=rows)
        dense = [f"{index}.weight" for index, link in enumerate(links) if link.activation or _shrinkage(link)]
        self.optimiser = Optimiser(self.weights, settings, self.kernels, decoupled=True, matrices=dense)
        self._stages = [self._stage(index, link) for index, link in enumerate(self.links)]

    def _stage(self, index: int, link: Link) -> _Stage:
        matrix = self.optimiser.matrices.get(f"{index}.weight")
        bias = link.tensors["bias"]
        shrinkage = _shrinkage(link)
        if shrinkage:
            shrinkage = Shrinkage(shrinkage.mixing.to(self.kernels.dtype), shrinkage.threshold, shrinkage.scale)
        bias_gradient = self.optimiser.gradients[f"{index}.bias"]
        return _Stage(matrix, link.activation or "linear", shrinkage, len(bias), bias, bias_gradient)

    def forward(self, batch: Tensor, input_dropout: float = 0, dropout: float = 0, tap: Tap | None = None) -> Tensor:
        """Give the last link's output, in float32, and remember what `backward` needs.

        Input dropout overwrites `batch`.
        """
        return self._forward(batch, input_dropout, [dropout] * (len(self.links) - 1) + [0], tap).float()

    def backward(self, gradient: Tensor, *, weights: bool = True, inputs: bool = False) -> Tensor:
        """Carry the loss's gradient back from the output of the last `forward`.

        With `weights`, it fills the optimiser's gradients. With `inputs`, the result is the gradient at the input.
        """
        return self._backward(gradient.to(self.kernels.dtype).contiguous(), weights, inputs)

    def learn(self, batch: Tensor, targets: Targets, rows: Tensor, input_dropout: float, dropout: float) -> Tensor:
        """Go `forward`, then `backward` from the losses of those `rows`, and give the outputs.

        A plain head is so small that calling its products takes longer than doing them, so it gets one call.
        """
        top = len(self.links) - 1
        head = self._stages[top]
        if head.matrix is None or self.links[top].activation != "linear" or not top:
            outputs = self.forward(batch, input_dropout, dropout)
            self.backward(targets.gradient(outputs, rows))
            return outputs
        code = self._forward(batch, input_dropout, [dropout] * top)
        weight = self.links[top].tensors["weight"]
        passed = self.kernels.through_head(code, weight, head.bias, head.bias_gradient, targets, rows)
        head.matrix.set_gradient(passed.error, code)
        self._backward(passed.gradient, weights=True, inputs=False)
        return passed.outputs

    def _forward(self, batch: Tensor, input_dropout: float, rates: list[float], tap: Tap | None = None) -> Tensor:
        """Go through as many links as there are dropout rates."""
        kernels = self.kernels
        values = batch.to(kernels.dtype)
        if input_dropout:
            kernels.activate(values, None, "linear", input_dropout)
        rows = values.shape[0]
        self.values = [values]
        self.rates = rates
        self.tap = tap
        self.graphs: dict[int, tuple[Tensor, list[Tensor]]] = {}
        for index, (stage, rate) in enumerate(zip(self._stages, rates, strict=False)):
            if stage.matrix and (stage.shrinkage or tap):
                total = stage.matrix.up(values, kernels.empty(rows, stage.units), Finish(stage.bias))
                if tap:
                    tap.up(index, total)
                if stage.shrinkage:
                    total = stage.shrinkage.forward(total)
                values = kernels.activate(total, None, stage.activation, rate)
            elif stage.matrix:
                is_top = index == len(self.links) - 1  # whose output the caller may keep
                output = kernels.empty(rows, stage.units) if is_top else kernels.scratch(index, rows, stage.units)
                values = stage.matrix.up(values, output, Finish(stage.bias, stage.activation, rate))
            else:
                values = self._forward_by_autograd(index, values.float(), rate).to(kernels.dtype).contiguous()
            self.values.append(values)
        return values

    def _backward(self, gradient: Tensor, weights: bool, inputs: bool) -> Tensor:
        """Go back through the links of the last `_forward`."""
        kernels = self.kernels
        for index in reversed(range(len(self.rates))):
            stage = self._stages[index]
            goes_on = bool(index) or inputs
            if stage.matrix is None:
                gradient = self._backward_by_autograd(index, gradient.float(), weights, inputs=goes_on)
                gradient = gradient.to(kernels.dtype).contiguous() if index else gradient
                continue
            kernels.backward(gradient, self.values[index + 1], stage.activation, self.rates[index])
            if stage.shrinkage:
                gradient = stage.shrinkage.backward(gradient)
            if self.tap:
                self.tap.down(index, gradient)
            if weights:
                stage.matrix.set_gradient(gradient, self.values[index])
                kernels.column_sums(gradient, stage.bias_gradient)
            if goes_on:
                gradient = stage.matrix.down(gradient, kernels.empty(*self.values[index].shape))
        return gradient

    def trained(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}

    @torch.enable_grad()
    def _forward_by_autograd(self, index: int, values: Tensor, dropout: float) -> Tensor:
        link = self.links[index]
        inputs = values.detach().requires_grad_()
        parameters = {part: link.tensors[part].detach().requires_grad_() for part in PARTS}
        with self.kernels.autocast():
            output = link.with_tensors(parameters).encode(inputs).float()
        output = self.kernels.dropout(output, dropout)
        self.graphs[index] = (output, [inputs, *parameters.values()])
        return output.detach()

    def _backward_by_autograd(self, index: int, gradient: Tensor, weights: bool, inputs: bool) -> Tensor:
        output, leaves = self.graphs[index]
        wanted = [leaf for leaf, needed in zip(leaves, (inputs, weights, weights), strict=True) if needed]
        found = torch.autograd.grad(output, wanted, gradient)
        if weights:
            for part, at_part in zip(PARTS, found[-2:], strict=True):
                self.optimiser.gradients[f"{index}.{part}"].copy_(at_part)
        return found[0] if inputs else gradient
