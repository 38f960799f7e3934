"""Faults to plant in normal rows, so that a detector can be tried with no labels. Each is named for the report."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..features.layout import Layout
from ..features.text import pack
from ..randomness import Random

WILD = 6.0  # standard deviations
BLUR = 8  # how many pixels a side become one
SPOT = 0.03  # its radius, as a share of the shorter side


def in_columns(rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
    sources = layout.source_of_each(rows.device)
    donors = random.integers(len(rows), (len(rows), layout.source_columns))[:, sources]
    faults = {"cells from other rows": rows.gather(0, donors)} if layout.source_columns > 1 else {}
    if layout.gaussian:
        is_chosen = torch.arange(layout.width) == random.integers(layout.gaussian, (len(rows), 1))
        faults["a wild value"] = rows.where(~is_chosen, WILD)
    return faults


def in_texts(rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
    letters = random.integers(32, (len(rows), 60)).tolist()
    texts = ["".join(chr(ord("a") + letter) if letter < 26 else " " for letter in row) for row in letters]
    packed = [torch.from_numpy(pack(texts, slots)) for slots in layout.texts]
    return {"random letters": torch.cat([rows[:, : layout.width - sum(layout.texts)], *packed], dim=1)}


def in_pictures(pictures: Tensor, random: Random) -> dict[str, Tensor]:
    """For [rows, height, width, channels]."""
    count, height, width, _ = pictures.shape
    dark, light = float(pictures.min()), float(pictures.max())
    coarse = interpolate(pictures.permute(0, 3, 1, 2), (-(-height // BLUR), -(-width // BLUR)), mode="area")
    middles = (0.2 + 0.6 * random.uniform((2, count, 1, 1, 1))) * torch.tensor([height, width]).view(2, 1, 1, 1, 1)
    squares = (torch.arange(height)[:, None, None] - middles[0]) ** 2 + (torch.arange(width)[:, None] - middles[1]) ** 2
    is_in_spot = squares <= max(1.5, SPOT * min(height, width)) ** 2
    return {
        "black": torch.full_like(pictures, dark),
        "blank": torch.full_like(pictures, light),
        "blurred": interpolate(coarse, (height, width), mode="bilinear").permute(0, 2, 3, 1),
        "noise": dark + (light - dark) * random.uniform(pictures.shape),
        "a spot": pictures.where(~is_in_spot, torch.where(pictures > 0.8 * dark + 0.2 * light, dark, light)),
    }


def in_series(series: Tensor, random: Random) -> dict[str, Tensor]:
    """For [rows, steps, channels]. Each fault is in one channel."""
    count, _, channels = series.shape
    is_chosen = torch.arange(channels) == random.integers(channels, (count, 1, 1))
    return {
        "a stuck channel": series.where(~is_chosen, series[:, :1]),
        "a silent channel": series.where(~is_chosen, series.amin(dim=(0, 1))),
        "an offset": series + WILD * is_chosen,
        "noise": series + WILD / 2 * is_chosen * random.normal(series.shape),
    }
