"""Where a convolutional layer's patches lie in its input, and where its pooled features do."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..features.layout import Layout
from ..randomness import Random

MAX_OUTPUTS = 1_000_000
MAX_PATCH_VALUES = 4096  # whitening needs a square matrix of this side

Pair = tuple[int, int]  # down, then across


@dataclass(frozen=True)
class Patches:
    """Patches lie wholly inside the input, one step apart. A sequence is a grid that is one step high."""

    grid: tuple[int, int, int]  # the input's height, width and channels
    window: Pair
    pool: Pair
    is_sequence: bool

    @staticmethod
    def of(layout: Layout, patch: int, pool: int | None) -> "Patches":
        """Refuses a patch or a pool that doesn't fit that input."""
        if layout.grid is None:
            raise InputError(
                "`patch` needs input with a shape, and this is flat. Put convolutional layers below any dense ones, "
                "and set data.shape for an array, with its channels last. Or remove `patch`."
            )

        def pair(side: int) -> Pair:
            return (1 if layout.is_sequence else side), side

        patches = Patches(layout.grid, pair(patch), pair(pool or 1), layout.is_sequence)
        patches._check()
        return patches

    @property
    def values(self) -> int:
        """How many numbers one patch holds."""
        return math.prod(self.window) * self.grid[2]

    @property
    def positions(self) -> Pair:
        return self.grid[0] - self.window[0] + 1, self.grid[1] - self.window[1] + 1

    @property
    def pooled(self) -> Pair:
        """The positions over the pool, rounded. Where it doesn't divide them, the pools overlap a little."""
        down, across = (int(count / pool + 0.5) for count, pool in zip(self.positions, self.pool, strict=True))
        return down, across

    def output_shape(self, units: int) -> tuple[int, ...]:
        return (self.pooled[1], units) if self.is_sequence else (*self.pooled, units)

    def every(self, rows: Tensor) -> Tensor:
        """A view of all patches, as [rows, down, across, window height, window width, channels]."""
        grids = rows.reshape(len(rows), *self.grid)
        return grids.unfold(1, self.window[0], 1).unfold(2, self.window[1], 1).permute(0, 1, 2, 4, 5, 3)

    def draw(self, rows: Tensor, per_row: int, random: Random) -> Tensor:
        """Patches from random places in each row, as [rows × per_row, values]."""
        owners = torch.arange(len(rows)).repeat_interleave(per_row)
        down = random.integers(self.positions[0], owners.shape)
        across = random.integers(self.positions[1], owners.shape)
        return self.every(rows)[owners, down, across].flatten(1)

    @staticmethod
    def check_outputs(outputs: int) -> None:
        if outputs > MAX_OUTPUTS:
            raise InputError(
                f"it would give {outputs:,} features a row, and the limit is {MAX_OUTPUTS:,}. "
                "Raise `pool`, or lower `units`."
            )

    def _check(self) -> None:
        if min(self.positions) < 1:
            raise InputError(
                f"a patch of {self._written(self.window)} is larger than its input, {self._written(self.grid[:2])}. "
                "Lower `patch`, or the `pool` of the layer below."
            )
        if any(pool > count for pool, count in zip(self.pool, self.positions, strict=True)):
            most = self.positions[1] if self.is_sequence else min(self.positions)
            raise InputError(
                f"a pool of {self._written(self.pool)} leaves nothing of the {self._written(self.positions)} "
                f"positions that the patch has. Lower `pool` to {most} or less."
            )
        if self.values > MAX_PATCH_VALUES:
            raise InputError(
                f"a patch holds {self.values:,} values, and the limit is {MAX_PATCH_VALUES:,}. "
                "Lower `patch`, or the `units` of the layer below."
            )

    def _written(self, pair: Pair) -> str:
        return f"{pair[1]} steps" if self.is_sequence else f"{pair[0]} × {pair[1]}"
