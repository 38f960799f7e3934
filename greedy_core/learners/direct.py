"""Layers that are computed from the data in one go, and take no steps of gradient descent."""

from abc import abstractmethod
from typing import Self

from pydantic import model_validator
from torch import Tensor

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..features.layout import Layout
from ..randomness import Random
from ..readers.notes import Notes
from ..training.kernels import Kernels
from ..training.optimiser import Training
from ..training.step import Step
from .base import Layer, LayerSettings, Lesson


class DirectSettings(LayerSettings):
    @model_validator(mode="after")
    def _has_no_training_settings(self) -> Self:
        for name in (*Training.model_fields, "patch"):
            if getattr(self, name) != LayerSettings.model_fields[name].default:
                raise ValueError(f"`{self.kind}` is not trained by gradients, so it has no {name}. Remove that")
        return self

    @abstractmethod
    def make(self, data: Dataset, seed: int) -> "DirectLayer":
        """The finished layer for these rows."""

    @property
    def bounded(self) -> bool:
        return False

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> Layer:
        return self.make(Dataset.of(sample, layout), seed=0)


class DirectLayer(Layer):
    @property
    def activation(self) -> None:
        return None

    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        raise TypeError("This layer is made whole by its settings, and takes no steps.")

    def decode(self, hidden: Tensor) -> Tensor:
        raise InputError(f"The codes of `{self.settings.kind}` can't be turned back into rows.")

    def note(self, visible: Tensor, notes: Notes) -> None:
        """Count what the layer can't read of these rows."""
