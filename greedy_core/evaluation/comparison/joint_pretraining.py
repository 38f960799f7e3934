"""The control for greediness: the same network, pretrained without labels but with all its layers at once."""

from collections.abc import Sequence

from torch import Tensor

from ...datasets.dataset import Dataset
from ...finetune.autoencoder import decoders
from ...learners.base import LayerSettings
from ...stack import Stack, untrained
from ...training.chain import Chain
from ...training.device import within_gpu_memory
from ...training.loop import train
from ...training.optimiser import Training
from ...training.session import Session
from ...training.step import Step


def pretrain_jointly(layers: Sequence[LayerSettings], data: Dataset, *, seed: int, session: Session) -> Stack:
    """Train one deep autoencoder from random weights, for as many epochs as any one greedy layer gets."""
    stack = untrained(layers, data, seed)
    longest = max((layer.settings for layer in stack.layers), key=lambda settings: settings.epochs)
    settings = Training(epochs=longest.epochs, batch_size=longest.batch_size, learning_rate=0.002)
    with within_gpu_memory("Joint pretraining", "Lower the layers' units or batch_size."):
        step = _JointStep(stack, settings, data.rows, session)
    train(step, data, stage="joint", epochs=settings.epochs, batch_size=settings.batch_size, seed=seed, session=session)
    return stack.with_tensors(step.chain.trained())


class _JointStep(Step):
    """It denoises as the first greedy layer does, so that only the order of training differs."""

    def __init__(self, stack: Stack, settings: Training, rows: int, session: Session) -> None:
        self.chain = Chain([*stack.layers, *decoders(stack)], settings, rows, session.device)
        self.first = stack.layers[0].to(session.device)
        self.batch_size = min(rows, settings.batch_size)
        self.random = self.chain.kernels
        self.state = self.chain.optimiser.state

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor:
        noisy = self.first.corrupt(batch, self.random)
        error = self.first.decoded_layout.mean(self.chain.forward(noisy)) - batch
        loss = error.square().sum() / len(batch)
        self.chain.backward(error)
        self.chain.optimiser.step(progress, scale=1 / self.batch_size)
        return loss
