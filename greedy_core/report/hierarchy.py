"""What a convolutional stack has learned, shown as the parts of real rows that excite its units most."""

import math
from itertools import takewhile
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..datasets.prepare import Prepared
from ..drawing.parts import Picture
from ..learners.convolution import Convolution
from ..learners.multiscale import Multiscale
from ..learners.patches import Patches
from ..modalities import modality_of
from ..stack import Stack
from .rows import subsample

SEARCHED_ROWS = 1000
SEARCH_COST = 100_000_000_000  # multiplications
SHOWN_UNITS = 16
SHOWN_PATCHES = 6  # for each unit, each from another row
RESPONSES_AT_ONCE = 4_000_000
SEARCHED_SERIES = 200
FILTERS_A_SCALE = 4
DRAWN_STEPS = 200


def hierarchy_pictures(stack: Stack, prepared: Prepared, lowest: int = 1) -> list[Picture]:
    """A picture for each convolutional layer, from the `lowest` up."""
    affordable = max(SHOWN_PATCHES, SEARCH_COST // max(1, stack.cost))
    features, _ = subsample(prepared.train, None, min(SEARCHED_ROWS, affordable))
    layers = cast(list[Convolution], list(takewhile(lambda layer: isinstance(layer, Convolution), stack.layers)))
    pictures = []
    if isinstance(stack.layers[0], Multiscale) and lowest == 1:
        pictures.append(_by_scale(stack.layers[0], features[:SEARCHED_SERIES], prepared))
    for depth, layer in enumerate(layers, start=1):
        if depth >= lowest:
            strengths, places = _peaks(Stack(stack.layers[: depth - 1]), layer, features)
            geometry = [lower.patches for lower in layers[:depth]]
            pictures.append(_picture(strengths, places, geometry, features, prepared))
    return [picture for picture in pictures if picture]


def _by_scale(layer: Multiscale, features: Tensor, prepared: Prepared) -> Picture | None:
    stretches = layer.favourites(features, FILTERS_A_SCALE)
    spans = f"from {stretches[0][0].shape[0]} steps on the left to {stretches[-1][0].shape[0]} on the right"
    caption = f"Layer 1: what excites {FILTERS_A_SCALE} of its filters most at each time scale, {spans}"
    by_filter = [stretch for same_rank in zip(*stretches, strict=True) for stretch in same_rank]
    drawn = [interpolate(stretch.T[None], DRAWN_STEPS, mode="linear", align_corners=True)[0].T for stretch in by_filter]
    patches = torch.stack([stretch - stretch.mean(dim=0) for stretch in drawn])[None, :, None]
    return modality_of(prepared.preprocessor.layout).show_patches(patches, caption, prepared.preprocessor)


def _peaks(below: Stack, layer: Convolution, features: Tensor) -> tuple[Tensor, Tensor]:
    """Each unit's strongest response in each row, and its position there. Both are [rows, units]."""
    at_once = max(1, RESPONSES_AT_ONCE // (math.prod(layer.patches.positions) * layer.settings.units))
    peaks = [layer.responses(below.encode(rows)).flatten(1, 2).max(dim=1) for rows in features.split(at_once)]
    return torch.cat([peak.values for peak in peaks]), torch.cat([peak.indices for peak in peaks])


def _picture(
    strengths: Tensor, places: Tensor, geometry: list[Patches], features: Tensor, prepared: Prepared
) -> Picture | None:
    total = strengths.shape[1]
    # Evenly spaced among the units that tell pictures apart best, so that they are varied as well as clear.
    ranked = strengths.std(dim=0, correction=0).argsort(descending=True, stable=True)
    candidates = ranked[: max(SHOWN_UNITS, total // 4)]
    units = candidates[:: max(1, len(candidates) // SHOWN_UNITS)][:SHOWN_UNITS]
    favourites = strengths[:, units].topk(min(SHOWN_PATCHES, len(features)), dim=0).indices  # [patches, units]

    crops = []
    for rows in favourites:
        for row, unit in zip(rows, units, strict=True):
            down, across = divmod(int(places[row, unit]), geometry[-1].positions[1])
            whole = features[row].reshape(geometry[0].grid)
            crops.append(whole[seen_by(geometry, down, axis=0), seen_by(geometry, across, axis=1)])
    height = min(crop.shape[0] for crop in crops)  # overlapping pools make some a pixel larger
    width = min(crop.shape[1] for crop in crops)
    patches = torch.stack([crop[:height, :width] for crop in crops]).unflatten(0, favourites.shape)
    caption = f"Layer {len(geometry)}: what excites {len(units)} of its {total:,} units most, in {len(features):,} rows"
    return modality_of(prepared.preprocessor.layout).show_patches(patches, caption, prepared.preprocessor)


def seen_by(geometry: list[Patches], position: int, axis: int) -> slice:
    """The input's pixels, along one axis, that reach this position of the top layer before its pooling."""
    start = position
    stop = position + geometry[-1].window[axis]
    for lower in reversed(geometry[:-1]):
        positions = lower.positions[axis]
        pooled = lower.pooled[axis]
        start = start * positions // pooled
        stop = math.ceil(stop * positions / pooled) + lower.window[axis] - 1
    return slice(start, stop)
