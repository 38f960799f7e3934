"""The elementwise passes of a training step, in plain torch. `native` fuses each into one loop."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..randomness import Random
from ..task.labels import Targets
from .pooling import block_draw, block_means

Activation = Literal["linear", "sigmoid", "relu"]
ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": lambda values: values,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
}
Factor = float | Tensor
Update = Callable[[float, float, Factor, Factor, float, Factor], None]  # scale, decay, shrink, rate, momentum, forget


class Pass(NamedTuple):
    """A batch's way through a linear head and back."""

    outputs: Tensor  # in float32
    error: Tensor  # the loss's gradient at the outputs
    gradient: Tensor  # and at the head's input


class Kernels(Random):
    """In-place passes over [rows, columns] matrices of `dtype`. Biases and master weights are float32."""

    def __init__(self, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        super().__init__(0, device)
        self.dtype = dtype

    def autocast(self) -> torch.autocast:
        """A block in which torch's own products have this precision."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def empty(self, rows: int, columns: int) -> Tensor:
        return torch.empty(rows, columns, dtype=self.dtype, device=self.device)

    def scratch(self, use: Hashable, rows: int, columns: int, dtype: torch.dtype | None = None) -> Tensor:
        """Like `empty`, for a matrix that is done with by the next time that the same `use` asks for one."""
        return torch.empty(rows, columns, dtype=dtype or self.dtype, device=self.device)

    def activate(self, values: Tensor, bias: Tensor | None, activation: Activation, dropout: float = 0) -> Tensor:
        """Finish a layer in place: values ← dropout(activation(values + bias))."""
        total = values if bias is None else values + bias
        return values.copy_(self.dropout(ACTIVATIONS[activation](total), dropout))

    def dropout_(self, values: Tensor, rate: float) -> Tensor:
        return self.activate(values, None, "linear", rate)

    def sigmoid_sample(self, values: Tensor, bias: Tensor, sample: Tensor) -> None:
        """Turn `values` into σ(values + bias), and fill `sample` with a draw from that. The two may be one tensor."""
        probability = (values + bias).sigmoid_()
        values.copy_(probability)
        sample.copy_(self.uniform(values.shape) < probability)

    def block_sample(self, values: Tensor, bias: Tensor) -> Tensor:
        """Turn `values` into `block_means(values + bias)`, and give a draw from those."""
        means = block_means(values + bias)
        values.copy_(means)
        return block_draw(means, self).to(values.dtype)

    def backward(self, gradient: Tensor, output: Tensor, activation: Activation, dropout: float) -> Tensor:
        """Carry `gradient` back through the `activate` that gave `output`."""
        if activation == "sigmoid":
            return gradient.mul_(output * (1 - output * (1 - dropout)))
        if activation == "relu" or dropout:
            return gradient.mul_(output != 0).div_(1 - dropout)
        return gradient

    def column_sums(self, values: Tensor, out: Tensor, minus_from: int | None = None) -> None:
        """Write the sum of the rows to `out`. Rows from `minus_from` on count negatively."""
        torch.sum(values[:minus_from], dim=0, dtype=torch.float32, out=out)
        if minus_from is not None:
            out.sub_(values[minus_from:].sum(dim=0, dtype=torch.float32))

    def contrast(self, visible: Tensor, hidden: Tensor, visible_out: Tensor, hidden_out: Tensor) -> None:
        """Write an RBM's bias gradients: the sum of the first half of the rows, less that of the second half.

        The second half of `hidden` is left negated, so that one product then gives the weights' gradient.
        """
        half = len(visible) // 2
        self.column_sums(visible, visible_out, half)
        self.column_sums(hidden, hidden_out, half)
        hidden[half:].neg_()

    def through_head(
        self, code: Tensor, weight: Tensor, bias: Tensor, bias_gradient: Tensor, targets: Targets, rows: Tensor
    ) -> Pass:
        """Apply a head to the `code` of those `rows`, and carry their losses back. It fills `bias_gradient`."""
        working = weight.to(self.dtype)
        outputs = torch.mm(code, working.T) + bias
        error = targets.gradient(outputs, rows).to(self.dtype)
        self.column_sums(error, bias_gradient)
        return Pass(outputs, error, torch.mm(error, working))

    def updater(self, weight: Tensor, working: Tensor, gradient: Tensor, mean: Tensor, square: Tensor | None) -> Update:
        """Make the function that updates `weight` and its `working` copy: by Adam, or with no `square` by SGD.

        The gradient is scale·gradient + decay·weight, and `forget` is its share in the running square.
        """
        spare = torch.empty_like(weight)

        def update(scale: float, decay: float, shrink: Factor, rate: Factor, momentum: float, forget: Factor) -> None:
            total = spare.copy_(gradient).mul_(scale)
            if decay:
                total.add_(weight, alpha=decay)
            if square is None:
                mean.mul_(momentum).add_(total)
                change = torch.mul(mean, rate, out=spare)
            else:
                mean.lerp_(total, 1 - momentum)
                square.lerp_(total.square_(), forget)
                root = torch.sqrt(square, out=spare).add_(1e-8)
                change = torch.div(mean, root, out=spare).mul_(rate)
            weight.mul_(shrink).sub_(change)
            working.copy_(weight)

        return update


class KeyedKernels(Kernels):
    """The plain passes on the CPU, with the very random numbers that native.c draws.

    A long job uses these where it can't compile, so that its weights don't depend on there being a compiler.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__("cpu", dtype)

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self.key = seed

    def next_key(self) -> int:
        """Give the key for the next tensor of draws, each of which is a hash of the key and its position."""
        self.key = (self.key * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.key ^ self.key >> 32

    def uniform(self, shape: Sequence[int]) -> Tensor:
        high, low = divmod(self.next_key(), 2**32)
        bits = np.arange(math.prod(shape), dtype=np.uint32)  # torch has no arithmetic for this type
        bits = bits * np.uint32(0x9E3779B1) + np.uint32(low)
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B) + np.uint32(high)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        top_bits = (bits ^ bits >> 16) >> 9
        draws = torch.from_numpy(top_bits.astype(np.float32)).add_(0.5).mul_(2**-23)
        return draws.view(tuple(shape))

    def normal(self, shape: Sequence[int]) -> Tensor:
        return self.uniform(shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))
