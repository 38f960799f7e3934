"""What every fine-tuner offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ..config import Config
from ..datasets.dataset import Dataset
from ..errors import InputError
from ..learners.base import LayerSettings
from ..stack import Stack
from ..task import numbered
from ..task.base import Task
from ..task.labels import Labels
from ..training.session import Session


class TunerSettings(Config, ABC):
    """A spec's `finetune`."""

    version: ClassVar[int] = 1  # raise it when the same settings would give other weights
    needs_labels: ClassVar[bool] = True
    can_predict: ClassVar[bool] = True  # given labels
    takes_tags: ClassVar[bool] = True
    tunes_layers: ClassVar[bool] = True  # rather than leaving them frozen

    kind: str

    @property
    def may_tune_layers(self) -> bool:
        """Whether the layers may change. Some fine-tuners that can tune them have a setting that forbids it."""
        return self.tunes_layers and not getattr(self, "frozen", False)

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]:
        """The resolved layers to pretrain for this fine-tuner. InputError if it can't work on them."""
        return list(layers)

    def require_layers(self, layers: Sequence[LayerSettings]) -> None:
        """Refuse an empty stack, for a fine-tuner that has no head to train by itself."""
        if not layers:
            raise InputError(
                f"finetune: `{self.kind}` trains the layers, and `layers` is empty. Add one, or use `linear`."
            )

    def with_layers_frozen(self, frozen: bool) -> "TunerSettings":
        """These settings, held to one side of the choice between frozen and tuned layers, if they make that choice."""
        return self

    def check(self, labels: Labels | None) -> None:
        """Refuse labels that this fine-tuner can't learn from."""
        if labels and labels.task.has_cut_off and not self.takes_tags:
            raise InputError(f"finetune: `{self.kind}` can't learn tags. Use `linear` or `backprop`.")
        if self.needs_labels and (labels is None or not len(labels.known)):
            raise InputError(
                f"finetune: `{self.kind}` needs labels, and no training row has one. "
                "Set data.target or data.labels, or remove `finetune`."
            )

    @abstractmethod
    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> "Tuned":
        """T(f, X, Y). It leaves `stack` as it is, and its result is on the CPU."""

    @abstractmethod
    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> "Tuned":
        """Rebuild what `fit` gave from the pretrained stack and its `tensors()`. With no labels, `task` is None."""


@dataclass(frozen=True, eq=False)
class Tuned:
    """A fine-tuned network: its `weights`, over the pretrained `stack`."""

    settings: Any  # a TunerSettings; each fine-tuner narrows it
    stack: Stack
    task: Task | None  # None if it doesn't predict
    weights: dict[str, Tensor]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles hold the number of classes in place of the task."""
        if "classes" in state:
            classes = state.pop("classes")
            state["task"] = None if classes is None else numbered(classes)
        self.__dict__.update(state)

    @property
    def predicts(self) -> bool:
        return self.task is not None

    @property
    def class_shares(self) -> Tensor | None:
        """The share of the training rows that it puts in each class, if its fine-tuner kept that for sampling."""
        return self.weights.get("class_shares")

    @property
    def class_means(self) -> Tensor | None:
        """Where each class's chains start, if its fine-tuner kept that."""
        return self.weights.get("class_means")

    def tensors(self) -> dict[str, Tensor]:
        return self.weights

    def on(self, device: torch.device) -> Self:
        """The same network, for answering rather than storing. Heavy layers then encode on that device."""
        return replace(self, stack=self.stack.on(device))

    def predict(self, features: Tensor) -> Tensor:
        """Probabilities as [rows, classes], or standardised values as [rows, 1]."""
        raise InputError(f"This model was fine-tuned with `{self.settings.kind}` and no labels, so it can't predict.")

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        return self._tuned_stack.encode(features, depth)

    @cached_property
    def _tuned_stack(self) -> Stack:
        """Weights named `<layer index>.<tensor>` replace the pretrained ones."""
        return self.stack.with_tensors(self.weights)

    def reconstruct(self, features: Tensor) -> Tensor:
        return self.stack.reconstruct(features)

    def anomaly(self, features: Tensor) -> Tensor:
        return self.stack.anomaly(features)
