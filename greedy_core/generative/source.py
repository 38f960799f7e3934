"""Which distribution a model stands for."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Protocol, cast, runtime_checkable

from torch import Tensor

from ..errors import InputError
from ..learners.base import Layer, LayerSettings
from ..learners.rbm import RBM
from ..learners.rbm.convolutional import ConvolutionalRBM
from ..stack import Stack
from ..task.base import Task
from .dbm import Machine
from .dbn import BeliefNet


@runtime_checkable
class Generative(Protocol):
    """A fine-tuned network that is a distribution too."""

    @property
    def net(self) -> BeliefNet: ...


class Predictor(Protocol):
    """A fine-tuned network, as far as sampling needs one."""

    @property
    def task(self) -> Task | None: ...

    @property
    def class_shares(self) -> Tensor | None: ...

    @property
    def class_means(self) -> Tensor | None: ...

    def predict(self, features: Tensor) -> Tensor: ...


class Trained(Protocol):
    """A model: its pretrained stack, and any fine-tuned network."""

    @property
    def stack(self) -> Stack: ...

    @property
    def tuned(self) -> Predictor | None: ...


def convolutional_rbms(layers: Sequence[Layer]) -> list[ConvolutionalRBM]:
    """Give those at the bottom of the stack."""
    return cast(list[ConvolutionalRBM], list(takewhile(lambda layer: isinstance(layer, ConvolutionalRBM), layers)))


def dense_rbms(layers: Sequence[Layer]) -> list[RBM]:
    """Give the layers above any convolutional RBMs, up to the first that isn't an RBM."""
    above = layers[len(convolutional_rbms(layers)) :]
    return cast(list[RBM], list(takewhile(lambda layer: layer.settings.generative, above)))


def pretrained_for_dbm(rbms: Sequence[RBM]) -> bool:
    return any(rbm.settings.doubling != "none" for rbm in rbms)


def can_sample(model: Trained) -> bool:
    return bool(model.stack.layers) and all(layer.settings.generative for layer in model.stack.layers)


def check_sampling(layers: Sequence[LayerSettings]) -> None:
    """Refuse a stack that has no samples, and name the change that would give it some."""
    if not layers:
        raise InputError("This model has no layers, so it defines no distribution. Give its spec `rbm` layers.")
    for number, layer in enumerate(layers, start=1):
        if found := layer.sampling_fault():
            fault, fix = found
            raise InputError(
                f"Only a stack of RBMs has samples, and layer {number} {fault}, so it defines no distribution.\n{fix}."
            )


def dense_net_of(model: Trained) -> BeliefNet | None:
    """Give the distribution of the dense layers: the one that `up_down` or `dbm` tuned, or else as pretrained."""
    if isinstance(model.tuned, Generative):
        return model.tuned.net
    check_sampling([layer.settings for layer in model.stack.layers])
    rbms = dense_rbms(model.stack.layers)
    if not rbms:
        return None
    return BeliefNet((), Machine.joined(rbms)) if pretrained_for_dbm(rbms) else BeliefNet.of(rbms)


def net_of(model: Trained) -> BeliefNet:
    """Give the distribution of a model that is dense throughout, as a likelihood needs."""
    net = dense_net_of(model)
    if net is None or convolutional_rbms(model.stack.layers):
        raise InputError("A convolutional stack has samples, but no estimate of its likelihood.\nUse dense RBMs.")
    return net
