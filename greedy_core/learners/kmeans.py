"""Spherical k-means on whitened rows (Coates and Ng, 2012). Each centroid gives two features, one for each sign."""

import math
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from ..features.layout import Layout
from ..features.whitening import Whitening
from ..randomness import Random
from ..training.kernels import Activation, Kernels
from ..training.optimiser import Optimiser
from ..training.step import Step
from .base import SAMPLE_ROWS, Layer, LayerSettings, Lesson

TRAINING_ROWS = 500_000  # centroids settle in far fewer rows than other learners' weights
WHITENING_FLOOR = 1.0  # full whitening would give a table's noise as much weight as its structure


class KMeansSettings(LayerSettings):
    dead_unit_cause: ClassVar[str] = "`threshold`"

    kind: Literal["kmeans"]
    batch_size: int = Field(500, ge=1, le=65_536)
    threshold: float = Field(0.5, ge=0, le=100)  # in standard deviations of the match with a centroid

    def resolve(self, layout: Layout, rows: int) -> Self:
        brief = self.with_defaults(epochs=min(100, math.ceil(TRAINING_ROWS / rows)))
        return brief.sized(rows, adam=0.3 / math.sqrt(max(layout.width, 100)), sgd=0.05)

    @property
    def bounded(self) -> bool:
        return False

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "KMeans":
        return KMeans(self, layout, tensors)

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> "KMeans":
        # Whitened rows spread in every direction, so random directions are a good start.
        weight = normalize(random.normal((self.units, layout.width)))
        tensors = {"weight": weight, "bias": torch.zeros(self.units), "visible_bias": sample.mean(dim=0)}
        return self.build(layout, tensors)


class KMeans(Layer):
    """In training, the first half of `weight` holds the centroids. Once completed, it is a plain rectified layer."""

    decodes_to_values: ClassVar[bool] = True

    settings: KMeansSettings

    @property
    def activation(self) -> Activation:
        return "relu"

    @property
    def centroids(self) -> Tensor:
        return self.weight[: math.ceil(self.settings.units / 2)]

    def whitening(self, sample: Tensor) -> Whitening:
        if self.settings.patch:
            return Whitening.none(sample)  # patches come whitened
        return Whitening.fit(sample, WHITENING_FLOOR)

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        whitening = self.whitening(lesson.data.sample(SAMPLE_ROWS)).to(kernels.device)
        return CentroidStep(self, whitening, kernels, lesson.data.rows)

    def completed(self, sample: Tensor) -> Self:
        """Fold the whitening into the weights, and the threshold into the biases: h = max(0, ±match − threshold)."""
        whitening = self.whitening(sample)
        matches = whitening(sample) @ self.centroids.T
        filters = whitening.stretch(self.centroids) / matches.std(correction=0).clamp(min=1e-6)
        weight = torch.cat([filters, -filters])[: self.settings.units]
        bias = -weight @ whitening.mean - self.settings.threshold
        return self.with_tensors({"weight": weight, "bias": bias}).with_fitted_decoder(sample)


class CentroidStep(Step):
    """Gives each row to the centroid that it matches best, in either sign, and turns that centroid towards it."""

    def __init__(self, layer: KMeans, whitening: Whitening, kernels: Kernels, rows: int) -> None:
        self.centroids = layer.centroids
        self.whitening = whitening
        self.batch_size = min(rows, layer.settings.batch_size)
        self.random = kernels
        self.learning_rate = layer.settings.learning_rate
        self.optimiser = Optimiser({"centroids": self.centroids}, layer.settings, kernels)
        self.state = self.optimiser.state

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor:
        whitened = self.whitening(batch)
        matches = whitened @ self.centroids.T  # [rows, centroids]
        nearest = matches.abs().argmax(dim=1)
        match = matches.gather(1, nearest[:, None])
        error = match * self.centroids[nearest] - whitened
        gradient = torch.zeros_like(self.centroids).index_add_(0, nearest, match * error)
        self.optimiser.gradients["centroids"].copy_(gradient)
        self.optimiser.step(progress, scale=1 / self.batch_size)
        normalize(self.centroids, out=self.centroids)
        return error.square().sum() / (2 * len(batch))
