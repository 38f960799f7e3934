"""Which distribution a model stands for."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Protocol, cast, runtime_checkable

from torch import Tensor

from ..errors import InputError
from ..learners.base import Layer
from ..learners.rbm import RBM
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

    def predict(self, features: Tensor) -> Tensor: ...


class Trained(Protocol):
    """A model: its pretrained stack, and any fine-tuned network."""

    @property
    def stack(self) -> Stack: ...

    @property
    def tuned(self) -> Predictor | None: ...


def lowest_rbms(layers: Sequence[Layer]) -> list[RBM]:
    """Give the layers up to the first that isn't a dense RBM."""
    return cast(list[RBM], list(takewhile(lambda layer: layer.settings.generative, layers)))


def pretrained_for_dbm(rbms: Sequence[RBM]) -> bool:
    return any(rbm.settings.doubling != "none" for rbm in rbms)


def can_sample(model: Trained) -> bool:
    return 0 < len(lowest_rbms(model.stack.layers)) == len(model.stack.layers)


def net_of(model: Trained) -> BeliefNet:
    """Give the model's distribution: the one that `up_down` or `dbm` tuned, or else that of the pretrained stack."""
    if isinstance(model.tuned, Generative):
        return model.tuned.net
    if not model.stack.layers:
        raise InputError("This model has no layers, so it defines no distribution. Give its spec `rbm` layers.")
    rbms = lowest_rbms(model.stack.layers)
    if not can_sample(model):
        settings = model.stack.layers[len(rbms)].settings
        what = "convolutional" if settings.patch else f"`{settings.kind}`"
        raise InputError(
            f"Layer {len(rbms) + 1} of this model is {what}, which defines no distribution, so the model has no "
            "samples and no likelihood. Those need `kind: rbm` in every layer, with no `patch`."
        )
    return BeliefNet((), Machine.joined(rbms)) if pretrained_for_dbm(rbms) else BeliefNet.of(rbms)
