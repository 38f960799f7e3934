"""The deep autoencoder: the stack, mirrored into an untied decoder and trained on reconstruction."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..features.layout import Layout
from ..learners.base import LayerSettings
from ..stack import Stack
from ..task.base import Task
from ..task.labels import Labels
from ..training.chain import Chain, Dense, Link, link_tensors
from ..training.loop import train
from ..training.optimiser import Training
from ..training.session import Session
from ..training.step import Step
from .base import Tuned, TunerSettings


class UnrolledSettings(Training, TunerSettings):
    version: ClassVar[int] = 2
    needs_labels: ClassVar[bool] = False
    can_predict: ClassVar[bool] = False

    kind: Literal["autoencoder"]
    loss: Literal["likelihood", "squared"] = "likelihood"

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]:
        self.require_layers(layers)
        if any(layer.convolutional for layer in layers):
            raise InputError(
                "finetune: `autoencoder` reconstructs its input, which a convolutional layer pools away. "
                "Remove `finetune`, or each layer's `patch`."
            )
        return list(layers)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        settings = self.sized(data.rows, adam=0.001, sgd=0.001)
        links: list[Link] = [*stack.layers, *decoders(stack)]
        chain = Chain(links, settings, data.rows, session.device)
        step = ReconstructionStep(chain, stack.layers[0].decoded_layout, settings, data.rows)
        train(
            step,
            data,
            stage="fine-tune",
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            seed=seed,
            session=session,
        )
        return self.restore(stack, None, chain.trained())

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return Unrolled(self, stack, None, tensors)


class Unrolled(Tuned):
    """The tuned encoder and decoder. The decoder's weights are numbered on from the stack's layers."""

    def reconstruct(self, features: Tensor) -> Tensor:
        values = self.encode(features)
        for index, decoder in enumerate(decoders(self.stack), start=len(self.stack.layers)):
            values = decoder.with_tensors(link_tensors(self.weights, index)).encode(values)
        return self.stack.layers[0].decoded_layout.mean(values)

    def anomaly(self, features: Tensor) -> Tensor:
        return (self.reconstruct(features) - features).square().sum(dim=1)


class ReconstructionStep(Step):
    def __init__(self, chain: Chain, layout: Layout, settings: UnrolledSettings, rows: int) -> None:
        self.chain = chain
        self.layout = layout
        self.squared = settings.loss == "squared"
        self.random = chain.kernels
        self.learning_rate = settings.learning_rate
        self.batch_size = min(rows, settings.batch_size)
        self.state = chain.optimiser.state

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        mean = self.layout.mean(self.chain.forward(batch))
        error = mean - batch
        gradient = self._through_mean(error, mean) if self.squared else error.clone()
        self.chain.backward(gradient)
        self.chain.optimiser.step(progress, scale=1 / self.batch_size)
        return error.square().sum() / len(batch) if self.measure else None

    def _through_mean(self, gradient: Tensor, mean: Tensor) -> Tensor:
        """Carry a gradient at the mean back to the logits."""
        real, binary, groups = self.layout.split(gradient)
        _, on, group_shares = self.layout.split(mean)
        parts = [real, binary * on * (1 - on)]
        for group, shares in zip(groups, group_shares, strict=True):
            average = (shares * group).sum(dim=1, keepdim=True)
            parts.append(shares * (group - average))
        return torch.cat(parts, dim=1)


def decoders(stack: Stack) -> list[Dense]:
    """List each layer's decoder, from the top down. The last one gives logits."""
    mirror = []
    for layer in reversed(stack.layers):
        weight = layer.downward_weight.T
        squashes = layer is not stack.layers[0] and layer.decoded_layout.bernoulli
        mirror.append(Dense({"weight": weight, "bias": layer.visible_bias}, "sigmoid" if squashes else "linear"))
    return mirror
