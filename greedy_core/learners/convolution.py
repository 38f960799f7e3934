"""A convolutional layer is a dense learner, trained on patches and applied at every position.

Each patch has its contrast normalised and is whitened before the learner sees it. To encode, both are folded into one
convolution, whose output is then pooled. The same code serves pictures and sequences.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, conv2d

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..features.layout import Layout
from ..features.whitening import Whitening
from ..modalities import modality_of
from ..randomness import Random
from ..training.kernels import Kernels
from ..training.step import Step
from .base import SAMPLE_ROWS, Layer, LayerSettings, Lesson, Size
from .patches import Patches
from .rbm import RBMSettings
from .rbm.convolutional import OnWholeRows

MOST_PATCHES = 200_000
MOST_PATCH_CELLS = 100_000_000  # the training patches are held in memory
SOURCE_ROWS = 10_000  # that they are drawn from
WHOLE_ROWS = 50_000  # that a learner sees by default, if it learns from whole rows
WHITENING_PATCHES = 16_000
WHITENING_FLOOR = 0.2
CONTRAST_FLOOR = 0.1  # as a share of the mean contrast: flat patches stay faint, rather than becoming noise
CACHED_CELLS = 1_500_000  # responses are made a few rows at a time, so that they are pooled while in the cache
ROOT_FLOOR = 0.01  # keeps the root's slope finite at zero
LONGEST_CHANNELS_LAST = 1000  # positions; in that order, CUDA pools with a table of them in its small shared memory
LARGEST_HALF = 65_504


@dataclass(frozen=True)
class OnPatches:
    """A learner's settings, applied to patches. It offers a stack what `LayerSettings` offers for a dense layer."""

    settings: LayerSettings

    def resolve(self, layout: Layout, rows: int) -> LayerSettings:
        patches = patches_of(self.settings, layout)
        settings = self.settings.with_defaults(normalise=modality_of(layout).normalises_patches)
        if settings.normalise and patches.values == 1:
            raise InputError("a patch of one value has no contrast. Raise `patch`, or set `normalise: false`.")
        patches.check_outputs(math.prod(patches.output_shape(settings.units)))
        if settings.learns_from_patches:
            return settings.resolve(Layout(gaussian=patches.values), patch_count(patches, rows))
        brief = settings.with_defaults(epochs=min(200, math.ceil(WHOLE_ROWS / rows)))
        return brief.resolve(Layout(gaussian=patches.values), rows)

    def size(self, layout: Layout, rows: int) -> Size:
        patches = patches_of(self.settings, layout)
        weights = self.settings.units * patches.values
        row_cost = weights * math.prod(patches.positions)
        seen = patch_count(patches, rows) * weights if self.settings.learns_from_patches else rows * row_cost
        shape = patches.output_shape(self.settings.units)
        kind = "bernoulli" if self.settings.bounded else "gaussian"
        output = Layout.model_validate({kind: math.prod(shape), "shape": shape})
        activations = self.settings.units * math.prod(patches.positions)
        return Size(output, weights, row_cost, epoch_cost=3 * seen, activations=activations)

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Convolution":
        return Convolution(self.settings, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "Convolution":
        layer = self._with_whitening(layout, sample, random)
        dense = self.settings.initial(layer.patch_layout, layer.some_patches(sample), random, None)
        return layer.with_tensors(dense.tensors)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> "Convolution":
        """Random filters. They keep the whitening, so that a control differs only in what the filters learned."""
        layer = self._with_whitening(layout, sample, random)
        dense = self.settings.scratch(layer.patch_layout, layer.some_patches(sample), random)
        return layer.with_tensors(dense.tensors)

    def _with_whitening(self, layout: Layout, sample: Tensor, random: Random) -> "Convolution":
        patches = patches_of(self.settings, layout)
        drawn = patches.draw(sample, math.ceil(WHITENING_PATCHES / len(sample)), random)
        contrast_floor = CONTRAST_FLOOR * drawn.var(dim=1, correction=0).mean() + 1e-8
        layer = self.build(layout, {"contrast_floor": contrast_floor})
        whitening = Whitening.fit(layer.normalised(drawn), WHITENING_FLOOR)
        matrix = whitening.stretch(torch.eye(patches.values))
        return layer.with_tensors({"patch_mean": whitening.mean, "whitening": matrix})


class Convolution(Layer):
    """Its tensors are the dense learner's, which work on whitened patches, and the three that prepare a patch."""

    @cached_property
    def patches(self) -> Patches:
        return patches_of(self.settings, self.layout)

    @property
    def patch_layout(self) -> Layout:
        return Layout(gaussian=self.patches.values)

    @cached_property
    def dense(self) -> Layer:
        """The learner's own layer, on the same tensors."""
        own = {name: tensor for name, tensor in self.tensors.items() if name not in _PREPARATION}
        return self.settings.build(self.patch_layout, own)

    @property
    def output_layout(self) -> Layout:
        return OnPatches(self.settings).size(self.layout, 1).output

    @property
    def activation(self) -> None:
        return None

    @property
    def row_cost(self) -> int:
        return self.dense.row_cost * math.prod(self.patches.positions)

    @cached_property
    def _filters(self) -> "_Filters":
        """Training makes a new layer for each step's weights, so these are never stale."""
        return _Filters.of(self)

    def normalised(self, patches: Tensor) -> Tensor:
        if not self.settings.normalise:
            return patches
        centred = patches - patches.mean(dim=1, keepdim=True)
        return centred * (centred.square().mean(dim=1, keepdim=True) + self.tensors["contrast_floor"]).rsqrt()

    def prepared(self, patches: Tensor) -> Tensor:
        """[count, values] patches as the dense learner sees them."""
        return (self.normalised(patches) - self.tensors["patch_mean"]) @ self.tensors["whitening"]

    def some_patches(self, rows: Tensor) -> Tensor:
        """A sample of prepared patches."""
        drawn = self.patches.draw(rows, math.ceil(SAMPLE_ROWS / len(rows)), Random())
        return self.prepared(drawn)

    def lesson(self, offered: Lesson, random: Random) -> Lesson:
        if not self.settings.learns_from_patches:
            return self.dense.lesson(offered, random)
        data = offered.data
        chosen = random.uniform([data.rows]).argsort()[:SOURCE_ROWS].sort().values
        per_row = patch_count(self.patches, data.rows) // len(chosen)
        drawn = [self.prepared(self.patches.draw(rows, per_row, random)) for rows in data.subset(chosen).chunks()]
        return Lesson(Dataset.of(torch.cat(drawn), self.patch_layout))

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        return self.dense.step_within(self, kernels, lesson)

    def completed(self, sample: Tensor) -> Self:
        return self.with_tensors(self.dense.completed(self.some_patches(sample)).tensors)

    def for_tuning(self, sample: Callable[[], Tensor]) -> Self:
        dense = self.dense.for_tuning(lambda: self.some_patches(sample()))
        return self if dense is self.dense else self.with_tensors(dense.tensors)

    def encode(self, visible: Tensor) -> Tensor:
        parts = visible.split(self._rows_at_once(self.settings.units, visible.device))
        return torch.cat([self._pooled(self.responses(part)) for part in parts])

    def responses(self, visible: Tensor) -> Tensor:
        """The dense layer's features at every position, before pooling, as [rows, down, across, units]."""
        filters = self._filters
        pictures = visible.float().reshape(len(visible), *self.patches.grid).permute(0, 3, 1, 2)
        products = conv2d(pictures, filters.kernel).permute(0, 2, 3, 1)  # [rows, down, across, filters]
        gain = self._inverse_contrast(pictures)
        if filters.mirrored:
            products = products.unsqueeze(3)
            gain = torch.stack([gain, -gain], dim=3)
        total = torch.addcmul(filters.bias.to(products.dtype), products, gain.to(products.dtype))
        features = self.dense.activate(total.reshape(-1, self.settings.units))
        return features.reshape(len(visible), *self.patches.positions, self.settings.units)

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        """The output is large, so the layer above gets it in half precision."""
        return self.encode(visible).clamp(-LARGEST_HALF, LARGEST_HALF).half()

    def decode(self, hidden: Tensor) -> Tensor:
        raise InputError("A convolutional layer pools its input away, so it can't reconstruct it.")

    def anomaly(self, visible: Tensor) -> Tensor:
        """The dense learner's score, averaged over the row's patches."""
        scores = []
        for part in visible.split(self._rows_at_once(self.settings.units + self.patches.values, visible.device)):
            patches = self.patches.every(part).reshape(-1, self.patches.values)
            by_patch = self.dense.anomaly(self.prepared(patches))
            scores.append(by_patch.reshape(len(part), math.prod(self.patches.positions)).mean(dim=1))
        return torch.cat(scores)

    def _rows_at_once(self, width: int, device: torch.device) -> int:
        cells = CACHED_CELLS if device.type == "cpu" else 100 * CACHED_CELLS
        return max(1, cells // (math.prod(self.patches.positions) * width))

    def _inverse_contrast(self, pictures: Tensor) -> Tensor:
        """What `normalised` multiplies each patch by, as [rows, down, across, 1]."""
        if not self.settings.normalise:
            return pictures.new_ones(1, 1, 1, 1)
        mean = avg_pool2d(pictures.mean(dim=1, keepdim=True), self.patches.window, stride=1)
        mean_square = avg_pool2d(pictures.square().mean(dim=1, keepdim=True), self.patches.window, stride=1)
        variance = (mean_square - mean.square()).clamp(min=0)
        return (variance + self.tensors["contrast_floor"]).rsqrt().permute(0, 2, 3, 1)

    def _pooled(self, responses: Tensor) -> Tensor:
        """The root of each pool's mean, so that a few strong responses don't drown the others."""
        if self.patches.pool == (1, 1):
            return responses.flatten(1)
        maps = responses.permute(0, 3, 1, 2)
        if maps.device.type == "cuda" and maps.shape[3] > LONGEST_CHANNELS_LAST:
            maps = maps.contiguous()
        means = adaptive_avg_pool2d(maps, self.patches.pooled).permute(0, 2, 3, 1)
        roots = means / ((means.abs() + ROOT_FLOOR).sqrt() + math.sqrt(ROOT_FLOOR))  # keeps the sign, and 0 at 0
        return roots.flatten(1)


_PREPARATION = ("contrast_floor", "patch_mean", "whitening")


@dataclass(frozen=True)
class _Filters:
    """A layer's weights with the whitening, and the removal of each patch's mean, folded in."""

    kernel: Tensor  # [filters, channels, window height, window width]
    bias: Tensor  # [units], or [2, filters] if mirrored
    mirrored: bool  # the second half of the units negates the first, as in k-means, so half the products serve both

    @staticmethod
    def of(layer: Convolution) -> "_Filters":
        weight = layer.weight
        half = len(weight) // 2
        mirrored = not weight.requires_grad and torch.equal(weight[:half], -weight[half:])
        folded = (weight[:half] if mirrored else weight) @ layer.tensors["whitening"].T
        offset = (folded @ layer.tensors["patch_mean"]).float()
        bias = layer.bias.reshape(2, half) - torch.stack([offset, -offset]) if mirrored else layer.bias - offset
        if layer.settings.normalise:
            folded = folded - folded.mean(dim=1, keepdim=True)
        kernel = folded.reshape(len(folded), *layer.patches.window, -1).permute(0, 3, 1, 2)
        return _Filters(kernel, bias, mirrored)


def as_applied(settings: LayerSettings) -> LayerSettings | OnPatches | OnWholeRows:
    """What makes the layer for these settings: the learner itself, the learner on patches, or a convolutional RBM."""
    if isinstance(settings, RBMSettings) and settings.pooling:
        return OnWholeRows(settings)
    return OnPatches(settings) if settings.patch else settings


def patches_of(settings: LayerSettings, layout: Layout) -> Patches:
    assert settings.patch is not None
    return Patches.of(layout, settings.patch, settings.pool)


def patch_count(patches: Patches, rows: int) -> int:
    """How many patches a learner trains on: the same number from each row that is drawn."""
    sources = min(rows, SOURCE_ROWS)
    wanted = min(MOST_PATCHES, MOST_PATCH_CELLS // patches.values)
    return sources * min(math.prod(patches.positions), max(1, wanted // sources))
