"""The disturbances that a spec can name. They belong to the data, and every kind of training shares them."""

from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from ..config import Config
from ..errors import InputError
from ..features.layout import Layout
from ..randomness import Random
from .noise import Disturbance, gaussian, swapping

NEED_A_SHAPE = ("shift", "zoom", "flip", "brightness", "colour", "scale", "gain", "tilt", "mask")
TINT = 0.2  # each channel's own change of brightness, as a share of `colour`


class Disturbances(Config):
    """A spec's `data.disturbances`. Each amount is the most that a row gets, and 0 turns it off."""

    shift: float = Field(0, ge=0, le=0.5)  # as a share of each side
    zoom: float = Field(0, ge=0, le=0.9)  # the share of each side that a crop may cut away
    flip: bool = False  # left to right
    brightness: float = Field(0, ge=0, le=2)  # the log of a factor on all values
    colour: float = Field(0, ge=0, le=1)  # the change in saturation
    scale: float = Field(0, ge=0, le=2)  # the log of a factor on each channel
    rotation: float = Field(0, ge=0, le=4)  # the standard deviation, in radians, of a turn about each of x, y and z
    gain: float = Field(0, ge=0, le=10)  # what is added to all values; on a log scale, a change of loudness
    tilt: float = Field(0, ge=0, le=10)  # what is added to the last channel and taken from the first
    mask: float = Field(0, ge=0, le=0.9)  # the share of the steps, and of the channels, that a blank stripe covers
    noise: float = Field(0, ge=0, le=10)  # the standard deviation of Gaussian noise
    swap: float = Field(0, ge=0, lt=1)  # the share of source columns taken from other rows

    def check(self, layout: Layout) -> None:
        """Refuse those that make no sense for these rows."""
        misfits = [name for name in NEED_A_SHAPE if getattr(self, name) and layout.grid is None]
        if misfits:
            raise InputError(
                f"data.disturbances: `{misfits[0]}` needs rows with a shape, and these are flat. "
                "Remove it, or set data.shape."
            )
        if self.colour and (layout.image is None or layout.image[2] != 3):
            raise InputError("data.disturbances: `colour` needs pictures in colour. Remove it.")
        if self.rotation and not layout.axes:
            raise InputError(
                "data.disturbances: `rotation` needs a data.sequence with three columns whose names differ only in "
                "x, y and z. Remove it, or name them so."
            )

    def on(self, layout: Layout) -> Disturbance:
        return lambda rows, random: self.apply(rows, layout, random)

    def without(self, names: Iterable[str]) -> "Disturbances":
        return Disturbances.model_validate(self.model_dump(exclude=set(names)))

    def apply(self, rows: Tensor, layout: Layout, random: Random) -> Tensor:
        """A disturbed copy of [rows, layout.width] features, with new draws for every row."""
        if layout.grid:
            # In bf16, the places of neighbouring steps and pixels would be rounded to one.
            with torch.autocast(rows.device.type, enabled=False):
                grids = rows.float().reshape(len(rows), *layout.grid)
                grids = self._recoloured(self._moved(grids, random), random)
                grids = self._remounted(grids, layout, random)
                grids = self._masked(self._equalised(grids, random), random)
            grids = grids if layout.gaussian else grids.clamp(0, 1)
            rows = grids.flatten(1).to(rows.dtype)
        if self.noise:
            rows = gaussian(self.noise)(rows, random)
        if self.swap:
            rows = swapping(self.swap, layout, rows.device)(rows, random)
        return rows

    def _moved(self, grids: Tensor, random: Random) -> Tensor:
        """Crop, shift and flip [rows, height, width, channels] in one resampling."""
        if not (self.shift or self.zoom or self.flip):
            return grids
        count = len(grids)
        # Resampling blurs, so half the rows keep their size, and every shift is by whole pixels.
        size = 1 - self.zoom * _either_way(random, count).clamp(min=0)
        reach = 1 - size + 2 * self.shift  # coordinates run from −1 to 1, and a crop may lie anywhere
        offsets = reach[:, None] * _either_way(random, count, 2)
        down_pixels = grids.shape[1] / 2  # in one unit of those coordinates
        across_pixels = grids.shape[2] / 2
        offset_across = (offsets[:, 0] * across_pixels).round() / across_pixels
        offset_down = (offsets[:, 1] * down_pixels).round() / down_pixels
        direction = 1 - 2 * self.flip * (random.uniform([count]) < 0.5)
        zero = torch.zeros_like(size)
        across = torch.stack([size * direction, zero, offset_across], dim=1)
        down = torch.stack([zero, size, offset_down], dim=1)
        pictures = grids.permute(0, 3, 1, 2)
        places = affine_grid(torch.stack([across, down], dim=1), list(pictures.shape), align_corners=False)
        return grid_sample(pictures, places, padding_mode="reflection", align_corners=False).permute(0, 2, 3, 1)

    def _remounted(self, grids: Tensor, layout: Layout, random: Random) -> Tensor:
        """What sensors would read if they were turned a little, all together, and were more or less sensitive."""
        if not (self.rotation or self.scale):
            return grids
        count, channels = len(grids), grids.shape[3]
        mixing = torch.eye(channels, device=grids.device).repeat(count, 1, 1)
        if self.rotation:
            turns = _rotations(self.rotation * random.normal((count, 3)))
            for triple in torch.tensor(layout.axes, device=grids.device):
                mixing[:, triple[:, None], triple] = turns
        factors = (self.scale * _either_way(random, count, 1, channels)).exp()
        return (grids.flatten(1, 2) @ (mixing * factors)).reshape(grids.shape)

    def _equalised(self, grids: Tensor, random: Random) -> Tensor:
        """A log spectrum as another microphone might give it."""
        if not (self.gain or self.tilt):
            return grids
        level, slope = _either_way(random, 2, len(grids), 1, 1, 1)
        return (
            grids + self.gain * level + self.tilt * slope * torch.linspace(-1, 1, grids.shape[3], device=grids.device)
        )

    def _masked(self, grids: Tensor, random: Random) -> Tensor:
        """Blank a run of steps, and a run of channels."""
        if not self.mask:
            return grids
        steps = self._outside_a_stripe(len(grids), grids.shape[2], random)
        channels = self._outside_a_stripe(len(grids), grids.shape[3], random)
        return grids * steps[:, None, :, None] * channels[:, None, None, :]

    def _outside_a_stripe(self, count: int, size: int, random: Random) -> Tensor:
        width = self.mask * random.uniform([count, 1])
        start = (1 - width) * random.uniform([count, 1])
        places = (torch.arange(size, device=width.device) + 0.5) / size
        return (places < start) | (places >= start + width)

    def _recoloured(self, grids: Tensor, random: Random) -> Tensor:
        count = len(grids)
        if self.colour:
            grey = grids.mean(dim=3, keepdim=True)
            saturation = 1 + self.colour * _either_way(random, count, 1, 1, 1)
            tint = 1 + TINT * self.colour * _either_way(random, count, 1, 1, 3)
            grids = (grey + saturation * (grids - grey)) * tint
        if self.brightness:
            grids = grids * (self.brightness * _either_way(random, count, 1, 1, 1)).exp()
        return grids


def mirrored(rows: Tensor, layout: Layout) -> Tensor:
    """The rows, flipped from left to right."""
    assert layout.grid is not None, "only rows with a shape may be flipped"
    return rows.reshape(len(rows), *layout.grid).flip(2).flatten(1)


def _rotations(vectors: Tensor) -> Tensor:
    """For each of [count, 3] vectors, the matrix that turns about it by its length."""
    basis = torch.eye(3, device=vectors.device)
    return torch.linalg.matrix_exp(torch.linalg.cross(vectors[:, None, :], basis[None]))


def _either_way(random: Random, *shape: int) -> Tensor:
    return 2 * random.uniform(shape) - 1
