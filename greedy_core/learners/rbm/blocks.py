"""Where a convolutional RBM's hidden units lie, and the three products that join them to its input."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad
from torch.nn.grad import conv2d_weight

from ..patches import Pair, Patches

FEW_CHANNELS = 8


@dataclass(frozen=True)
class Blocks:
    """Pooling blocks that don't overlap. Where they don't divide the positions, the input gets a margin of zeros.

    Visible units are flat rows. Hidden ones are [rows, blocks down, pool down, blocks across, pool across, units].
    Weights are [units, values of a patch], and the products have their precision.
    """

    patches: Patches

    @property
    def pooled(self) -> Pair:
        down, across = self.patches.positions
        return math.ceil(down / self.patches.pool[0]), math.ceil(across / self.patches.pool[1])

    @property
    def members(self) -> int:
        """How many hidden units a block has."""
        return math.prod(self.patches.pool)

    @property
    def positions(self) -> Pair:
        return self.pooled[0] * self.patches.pool[0], self.pooled[1] * self.patches.pool[1]

    @property
    def margins(self) -> tuple[int, int, int, int]:
        """Left, right, top and bottom."""
        down = self.positions[0] - self.patches.positions[0]
        across = self.positions[1] - self.patches.positions[1]
        return across // 2, across - across // 2, down // 2, down - down // 2

    def output_shape(self, units: int) -> tuple[int, ...]:
        return (self.pooled[1], units) if self.patches.is_sequence else (*self.pooled, units)

    def by_block(self, pooled: Tensor) -> Tensor:
        """Flat rows with a value for each block, in the shape that broadcasts over its hidden units."""
        return pooled.reshape(len(pooled), self.pooled[0], 1, self.pooled[1], 1, -1)

    def up(self, visible: Tensor, weight: Tensor) -> Tensor:
        """Each hidden unit's input from the visible ones."""
        maps = conv2d(self._pictures(visible.to(weight.dtype)), self._kernel(weight)).permute(0, 2, 3, 1)
        down, across = self.patches.pool
        return maps.reshape(len(visible), self.pooled[0], down, self.pooled[1], across, len(weight))

    def down(self, hidden: Tensor, weight: Tensor) -> Tensor:
        """Each visible unit's input from the hidden ones, which is the transpose of `up`."""
        maps = self._maps(hidden.to(weight.dtype))
        height, width, channels = self.patches.grid
        is_narrow = channels < FEW_CHANNELS and maps.device.type == "cpu"
        pictures = (_transposed_by_line if is_narrow else conv_transpose2d)(maps, self._kernel(weight))
        left, _, top, _ = self.margins
        return pictures[:, :, top : top + height, left : left + width].permute(0, 2, 3, 1).flatten(1)

    def correlate(self, visible: Tensor, hidden: Tensor) -> Tensor:
        """The gradient of Σ hidden · up(visible) with respect to the weights."""
        units = hidden.shape[-1]
        size = (units, self.patches.grid[2], *self.patches.window)
        kernel = conv2d_weight(self._pictures(visible), size, self._maps(hidden))
        return kernel.permute(0, 2, 3, 1).reshape(units, -1)

    def _pictures(self, visible: Tensor) -> Tensor:
        pictures = visible.reshape(len(visible), *self.patches.grid)
        if any(self.margins):
            pictures = pad(pictures, (0, 0, *self.margins))
        return pictures.permute(0, 3, 1, 2)

    def _maps(self, hidden: Tensor) -> Tensor:
        return hidden.reshape(len(hidden), *self.positions, -1).permute(0, 3, 1, 2)

    def _kernel(self, weight: Tensor) -> Tensor:
        return weight.reshape(len(weight), *self.patches.window, -1).permute(0, 3, 1, 2)


def _transposed_by_line(maps: Tensor, kernel: Tensor) -> Tensor:
    """`conv_transpose2d`, which on a CPU is many times slower than this when it has few channels to write.

    Each line of the filters is given channels of its own, and those are then shifted into place and summed.
    """
    units, channels, height, width = kernel.shape
    lines = kernel.flip(3).permute(2, 1, 0, 3).reshape(height * channels, units, 1, width)
    by_line = conv2d(maps, lines, padding=(0, width - 1)).contiguous().unflatten(1, (height, channels))
    rows, _, _, down, across = by_line.shape
    precise = torch.promote_types(maps.dtype, torch.float32)
    pictures = torch.zeros(rows, channels, down + height - 1, across, dtype=precise)
    for line in range(height):
        pictures[:, :, line : line + down] += by_line[:, line]
    return pictures
