"""A feed-forward network whose gradients are written by hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from .kernels import ACTIVATIONS, Activation, Kernels
from .matrix import Finish
from .optimiser import Optimiser, Training

PARTS = ("weight", "bias")


class Link(Protocol):
    """A pretrained layer, or a `Dense` one."""

    @property
    def tensors(self) -> dict[str, Tensor]: ...

    @property
    def activation(self) -> Activation | None: ...

    def encode(self, visible: Tensor) -> Tensor: ...

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self: ...


@dataclass(frozen=True, eq=False)
class Dense:
    tensors: dict[str, Tensor]
    activation: Activation = "linear"

    def encode(self, visible: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](linear(visible, self.tensors["weight"], self.tensors["bias"]))

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, tensors=self.tensors | tensors)


def link_tensors(tensors: dict[str, Tensor], index: int) -> dict[str, Tensor]:
    return {part: tensors[f"{index}.{part}"] for part in PARTS}


class Chain:
    """Trains copies of the links' weights and biases, named `<index>.weight` and `<index>.bias`.

    A link that is more than f(x Wᵀ + b), such as an unrolled sparse coder, is left to autograd.
    """

    def __init__(self, links: Sequence[Link], settings: Training, rows: int, device: torch.device) -> None:
        self.weights = {
            f"{index}.{part}": link.tensors[part].to(device, copy=True).contiguous()
            for index, link in enumerate(links)
            for part in PARTS
        }
        self.links = [link.with_tensors(link_tensors(self.weights, index)) for index, link in enumerate(links)]
        self.kernels: Kernels = settings.kernels(
            device, weights=sum(map(Tensor.numel, self.weights.values())), rows=rows
        )
        dense = [f"{index}.weight" for index, link in enumerate(links) if link.activation]
        self.optimiser = Optimiser(self.weights, settings, self.kernels, decoupled=True, matrices=dense)

    def forward(self, batch: Tensor, input_dropout: float = 0, dropout: float = 0) -> Tensor:
        """The last link's output, in float32. It remembers what `backward` needs; input dropout overwrites `batch`."""
        kernels, values = self.kernels, batch.to(self.kernels.dtype)
        if input_dropout:
            kernels.activate(values, None, "linear", input_dropout)
        self.values, self.rates = [values], [dropout] * (len(self.links) - 1) + [0]
        self.graphs: dict[int, tuple[Tensor, list[Tensor]]] = {}
        for index, (link, rate) in enumerate(zip(self.links, self.rates, strict=True)):
            if link.activation:
                bias, matrix = link.tensors["bias"], self.optimiser.matrices[f"{index}.weight"]
                values = matrix.up(values, kernels.empty(len(values), len(bias)), Finish(bias, link.activation, rate))
            else:
                values = self._forward_by_autograd(index, values.float(), rate).to(kernels.dtype)
            self.values.append(values)
        return values.float()

    def backward(self, gradient: Tensor, *, weights: bool = True, inputs: bool = False) -> Tensor:
        """From the loss's gradient at the output, fill the optimiser's gradients or give the one at the input."""
        kernels, out = self.kernels, self.optimiser.gradients
        for index, link in reversed(list(enumerate(self.links))):
            if not link.activation:
                output, leaves = self.graphs[index]
                gradient, *found = torch.autograd.grad(output, leaves, gradient.float())
                for part, value in zip(PARTS, found if weights else (), strict=False):
                    out[f"{index}.{part}"].copy_(value)
                continue
            gradient, matrix = gradient.to(kernels.dtype).contiguous(), self.optimiser.matrices[f"{index}.weight"]
            kernels.backward(gradient, self.values[index + 1], link.activation, self.rates[index])
            if weights:
                matrix.set_gradient(gradient, self.values[index])
                kernels.column_sums(gradient, out[f"{index}.bias"])
            if index or inputs:
                gradient = matrix.down(gradient, kernels.empty(*self.values[index].shape))
        return gradient

    def trained(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}

    @torch.enable_grad()
    def _forward_by_autograd(self, index: int, values: Tensor, dropout: float) -> Tensor:
        link = self.links[index]
        leaves = [tensor.detach().requires_grad_() for tensor in (values, *(link.tensors[part] for part in PARTS))]
        output = link.with_tensors(dict(zip(PARTS, leaves[1:], strict=True))).encode(leaves[0])
        self.graphs[index] = (output := self.kernels.dropout(output, dropout)), leaves
        return output.detach()
