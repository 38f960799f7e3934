"""Greedy contrastive learning: a layer learns what two disturbed views of a row have in common.

Both views go through the frozen layers below and the new one. A temporary head then has to pick out each view's
partner from the rest of the batch. No gradient reaches a lower layer.
"""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from ..config import is_unset
from ..disturbances.named import Disturbances
from ..features.layout import Layout
from ..modalities import modality_of
from ..randomness import Random
from ..training.autograd_step import AutogradStep
from ..training.kernels import Activation, Kernels
from ..training.step import Step
from .base import Layer, LayerSettings, Lesson, initial_tensors, random_weight

HEAD_UNITS = 128
HEAD_OUTPUTS = 64
NEVER = -1e4  # a score that a softmax turns into zero


class ContrastiveSettings(LayerSettings):
    version: ClassVar[int] = 2
    learns_from_patches: ClassVar[bool] = False
    views: ClassVar[int] = 2

    kind: Literal["contrastive"]
    temperature: float = Field(0.2, gt=0, le=100)
    disturbances: Disturbances | None = Field(None, exclude_if=is_unset)  # default: the data's, or the usual ones

    def resolve(self, layout: Layout, rows: int) -> Self:
        return self.sized(rows, adam=0.003, sgd=0.02)

    @property
    def bounded(self) -> bool:
        return False

    @property
    def distributable(self) -> bool:
        return False  # every row is matched against the whole batch

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Contrastive":
        return Contrastive(self, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "Contrastive":
        weight = random_weight(self.units, layout.width, random)
        return self.build(layout, initial_tensors(weight, layout, sample))


class Contrastive(Layer):
    decodes_to_values: ClassVar[bool] = True

    settings: ContrastiveSettings

    @property
    def activation(self) -> Activation:
        return "relu"

    def lesson(self, offered: Lesson, random: Random) -> Lesson:
        """Disturbances apply to the rows as the user has them, so it trains on those."""
        return replace(offered, data=offered.raw or offered.data)

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        return self.step_within(self, kernels, lesson)

    def step_within(self, outer: Layer, kernels: Kernels, lesson: Lesson) -> Step:
        layout = lesson.data.layout
        disturbances = self.settings.disturbances or modality_of(layout).usual_disturbances(layout)
        below = [layer.to(kernels.device) for layer in lesson.below]
        random = Random()
        head = {
            "head_in": random_weight(HEAD_UNITS, self.settings.units, random).to(kernels.device),
            "head_out": random_weight(HEAD_OUTPUTS, HEAD_UNITS, random).to(kernels.device),
        }

        def loss(tensors: dict[str, Tensor], batch: Tensor, rows: Tensor) -> Tensor:
            views = disturbances.apply(torch.cat([batch, batch]), layout, kernels)
            for lower in below:
                views = lower.encode(views)
            layer = outer.with_tensors({"weight": tensors["weight"], "bias": tensors["bias"]})
            codes = layer.by_unit(layer.encode(views)).mean(dim=1)
            hidden = _standardised(codes @ tensors["head_in"].T).relu()
            return matching_loss(hidden @ tensors["head_out"].T, self.settings.temperature)

        weights = {"weight": self.weight, "bias": self.bias, **head}
        return AutogradStep(weights, loss, self.settings, kernels, lesson.data.rows)

    def completed(self, sample: Tensor) -> Self:
        return self.with_fitted_decoder(sample)


def matching_loss(points: Tensor, temperature: float) -> Tensor:
    """The cross-entropy of picking each view's partner, as [rows]. `points` holds all first views, then all second."""
    count = len(points)
    directions = normalize(points.float())
    scores = directions @ directions.T / temperature
    scores = scores + NEVER * torch.eye(count, device=points.device)  # a view is not its own partner
    partners = torch.arange(count, device=points.device).roll(count // 2)
    return cross_entropy(scores.float(), partners, reduction="none").reshape(2, -1).mean(dim=0)


def _standardised(values: Tensor) -> Tensor:
    """Centring the batch keeps the head from giving every row the same point."""
    centred = values.float() - values.float().mean(dim=0)
    return centred * (centred.square().mean(dim=0) + 1e-5).rsqrt()
