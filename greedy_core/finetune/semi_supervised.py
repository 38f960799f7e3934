"""Backpropagation that keeps learning from the unlabelled rows."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from ..data.dataset import Dataset
from ..labels import Labels, prediction
from ..stack import Stack
from ..training.chain import Chain, Link
from ..training.loop import Step, train
from ..training.optimiser import Training
from ..training.session import Session
from .backprop import Network
from .base import Tuned, TunerSettings
from .supervision import new_head


class SemiSupervisedSettings(Training, TunerSettings):
    kind: Literal["semi_supervised"]
    noise_level: float = Field(0.3, ge=0, lt=1)
    consistency: float = Field(1, ge=0, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        epochs = min(200, math.ceil(1500 * self.batch_size / data.rows))
        settings = self.with_defaults(epochs=epochs, learning_rate=0.002)
        links: list[Link] = [*stack.layers, new_head(stack.layers[-1].settings.units, labels.outputs, seed)]
        chain = Chain(links, settings, data.rows, session.device)
        step = ConsistencyStep(chain, data, labels, settings)
        size = settings.batch_size
        train(step, data, stage="fine-tune", epochs=settings.epochs, batch_size=size, seed=seed, session=session)
        return self.restore(stack, labels.classes, chain.trained())

    def restore(self, stack: Stack, classes: int | None, tensors: dict[str, Tensor]) -> Tuned:
        return Network(self, stack, classes, tensors)


class ConsistencyStep(Step):
    """Fits labelled rows to their labels, and masked unlabelled rows to what is predicted for them unmasked."""

    def __init__(self, chain: Chain, data: Dataset, labels: Labels, settings: SemiSupervisedSettings) -> None:
        self.chain, self.settings, self.classes = chain, settings, labels.classes
        self.random, self.dtype, self.learning_rate = chain.kernels, chain.kernels.dtype, settings.learning_rate
        self.state = chain.optimiser.state
        self.features = data.take(labels.known).to(self.random.device, self.dtype)
        self.labels = labels.subset(labels.known).to(self.random.device)

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor:
        count = len(batch)
        chosen = self.random.integers(len(self.features), (count,))
        labels, guess = self.labels.subset(chosen), prediction(self.chain.forward(batch), self.classes)
        outputs = self.chain.forward(torch.cat([self.features[chosen], batch]), self.settings.noise_level)
        gradient = prediction(outputs, self.classes) - torch.cat([labels.targets, guess])
        gradient[count:] *= self.settings.consistency * min(1, 4 * progress)
        self.chain.backward(gradient)
        self.chain.optimiser.step(progress, scale=1 / count)
        return labels.loss(outputs[:count]).mean()
