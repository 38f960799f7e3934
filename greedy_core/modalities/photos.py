"""Photos and other pictures, grey or in colour."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..disturbances.named import Disturbances
from ..drawing.images import image_grid
from ..drawing.parts import Picture
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..randomness import Random
from . import faults
from .arrays import Arrays
from .recipe import (
    RESTORES_MASKED,
    Proposal,
    Recipe,
    Settings,
    Survey,
    dense_units,
    harmless,
    network_tuner,
    variations,
)

SMALLEST_SIDE = 16  # pixels; a smaller picture has no room for a hierarchy
LARGEST_SHOWN = 96  # pixels a side; larger pictures are thinned out, to keep a page small
TILE_PIXELS = 60
PATTERNS_ACROSS = 16
USUAL_PLACES = 40  # a side, in the finest map of a picture
MOST_PLACES = 96
USUAL_POOL = 8  # pixels; a defect is lost in a larger one
PLACES_FOR_A_LAYER = (6, 48)
FAINT = 0.002  # half a level of a byte


class Photos(Arrays):
    input_dropout = 0.2
    suits_boosting = False
    hub_encoder = Proposal("facebook/dinov2-small")
    noun = "photos"
    rows_shown = 100
    has_places = True

    def fits(self, layout: Layout) -> bool:
        return layout.image is not None

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        """Only the user knows whether a mirror image keeps its label."""
        return Disturbances(shift=0.08, zoom=0.25, brightness=0.2, colour=0.4 if _image(layout)[2] == 3 else 0)

    def recipe(self, survey: Survey) -> Recipe:
        image = _image(survey.layout)
        if min(image[:2]) < SMALLEST_SIDE or len(survey.shape) == 1:  # a flat array is left flat
            return self._dense_recipe(survey)
        data = {"shape": Proposal(image, "height, width, channels")} if survey.shape else {}
        usual = self.usual_disturbances(survey.layout)
        # Colour pictures are mostly photos, which may be mirrored. Grey ones are often writing, which may not.
        data["disturbances"] = harmless(usual.model_copy(update={"flip": bool(usual.colour)}), survey, flip=False)
        reason = "a head learns from its guesses at unlabelled rows; layers are tuned if that does better"
        return Recipe(_convolutions(image, survey.rows), Proposal({"kind": "backprop"}, reason), data, suits_hub=True)

    def layers_to_try(self, survey: Survey, below: Sequence[Settings]) -> list[Settings]:
        usual = self.recipe(survey).layers.value
        if "patch" not in usual[0]:
            return super().layers_to_try(survey, below)
        if not below:
            return variations(usual, below, [{"patch": max(3, usual[0]["patch"] - 2)}])
        return variations(usual, below, [{"threshold": 0.5 if "threshold" in usual[1] else 1}])

    def _dense_recipe(self, survey: Survey) -> Recipe:
        units = dense_units(survey)
        if survey.target and survey.mostly_unlabelled:
            layer = {"kind": "autoencoder", "units": units, "activation": "relu", "noise_level": 0.5}
            return Recipe(Proposal([layer, layer | {"units": units // 2}], RESTORES_MASKED), network_tuner(survey))
        if survey.layout.bernoulli and _image(survey.layout)[2] == 1:
            layers = Proposal(
                [{"kind": "rbm", "units": units}] * 2, "a deep belief network, which can also draw samples"
            )
            return Recipe(layers, network_tuner(survey))
        return super().recipe(survey)

    def recipe_for_alarms(self, survey: Survey) -> Recipe:
        """Small patches at full size, and then layers that each see twice as far."""
        recipe = self.recipe(survey)
        height, width, _ = _image(survey.layout)
        if not recipe.suits_hub:
            return recipe
        side = max(height, width)
        pool = max(min(round(side / USUAL_PLACES), USUAL_POOL), math.ceil(side / MOST_PLACES), 2)
        pool = min(pool, min(height, width) // 4)
        patch = max(5, min(pool, USUAL_POOL) + 1)
        first = {"kind": "kmeans", "units": 64, "patch": patch, "pool": pool}
        above = {"kind": "kmeans", "units": 64, "patch": 2, "pool": 2, "normalise": False}
        places = (min(height, width) - patch) // pool
        layers = [first, *(above for fewest in PLACES_FOR_A_LAYER if places >= fewest)]
        return replace(recipe, layers=Proposal(layers, "convolutional: each depth gives a map of what is unusual"))

    def measures(self, rows: Tensor, layout: Layout) -> Tensor:
        """Each colour's level and contrast, and the sharpness at three scales."""
        height, width, _ = image = _image(layout)
        pictures = rows.reshape(len(rows), *image).permute(0, 3, 1, 2)
        level = pictures.mean(dim=(2, 3))
        sizes = [(pictures - level[:, :, None, None]).abs().mean(dim=(2, 3))]
        for step in (1, 2, 8):
            if min(height, width) >= 3 * step:
                grey = pictures.mean(dim=1, keepdim=True)
                grey = grey if step == 1 else adaptive_avg_pool2d(grey, (height // step, width // step))
                for lines in (grey, grey.permute(0, 1, 3, 2)):
                    sizes.append((lines[..., 2:] + lines[..., :-2] - 2 * lines[..., 1:-1]).abs().mean(dim=(2, 3)))
        return torch.cat([level, *((size + FAINT).log() for size in sizes)], dim=1)

    def planted_faults(self, rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
        spoilt = faults.in_pictures(rows.unflatten(1, _image(layout)), random)
        return {fault: pictures.flatten(1) for fault, pictures in spoilt.items()}

    def pictures_to_label(self, rows: Tensor, preprocessor: Preprocessor) -> list[Picture]:
        return [Picture(image_grid(image[None], width=1), "") for image in _as_images(rows, preprocessor)]

    def show_rows(
        self, groups: Sequence[Tensor], headings: Sequence[str], caption: str, preprocessor: Preprocessor
    ) -> Picture:
        """A column for each group. A short one has gaps."""
        by_rank = torch.nn.utils.rnn.pad_sequence(list(groups)).flatten(0, 1)
        if len(set(headings)) > 1:
            caption += f" From left to right: {', '.join(headings)}."
        grid = image_grid(_thinned(_as_images(by_rank, preprocessor)), len(groups), TILE_PIXELS * len(groups))
        return Picture(grid, caption, pixels=True)

    def show_patterns(self, patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        return self.show_filters(patterns.unflatten(1, _image(preprocessor.layout)), caption, preprocessor)

    def show_filters(self, filters: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        scaled = filters / filters.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / 2 + 0.5
        across = min(len(filters), PATTERNS_ACROSS)
        grid = image_grid(_thinned(scaled.numpy()), across, TILE_PIXELS * across)
        return Picture(grid, f"{caption}. Light is positive, dark negative.", pixels=True)

    def show_patches(self, patches: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        _, units, height, width, _ = patches.shape
        grid = image_grid(patches.flatten(0, 1).numpy(), units, TILE_PIXELS * units)
        return Picture(grid, f"{caption}: a column of {height} × {width} patches for each.", pixels=True)


def _convolutions(image: tuple[int, int, int], rows: int) -> Proposal:
    """Two layers, which pool any picture to about 9 and then 3 positions a side."""
    side = math.isqrt(image[0] * image[1])
    shortest = min(image[:2])
    patch = min(max(5, side // 8), shortest // 3, 16)
    pool = min(max(2, round((side - patch + 1) / 9)), (shortest - patch + 1) // 4)
    width = {"units": 2048, "threshold": 1} if rows >= 1_000 else {"units": 1024}
    layers = [
        {"kind": "kmeans", "units": 96, "patch": patch, "pool": pool},
        {"kind": "kmeans", **width, "patch": 2, "pool": 3},
    ]
    return Proposal(layers, "convolutional: edges and colours, then parts of objects")


def _image(layout: Layout) -> tuple[int, int, int]:
    assert layout.image is not None
    return layout.image


def _as_images(rows: Tensor, preprocessor: Preprocessor) -> np.ndarray:
    values = np.asarray(preprocessor.inverse(rows.numpy())) if preprocessor.layout.gaussian else rows.numpy()
    return values.reshape(-1, *_image(preprocessor.layout))


def _thinned(images: np.ndarray) -> np.ndarray:
    stride = math.ceil(max(images.shape[1:3]) / LARGEST_SHOWN)
    return images[:, ::stride, ::stride]
