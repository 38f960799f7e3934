"""The choice between a frozen stack and a tuned one. Tuning on few labels can undo what pretraining gained."""

from abc import abstractmethod

import torch
from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...datasets.labels import Labels
from ...stack import Stack
from ...training.chain import link_tensors
from ...training.session import Session
from ..base import Tuned
from ..head import Head
from .network import NetworkSettings
from .supervision import REFIT_BELOW, squared_error

VALIDATION_FRACTION = 0.15
TUNING_COST = 1.5e12  # multiplications that tuning a convolutional stack gets by default: a minute on two cores


class ChoosingSettings(NetworkSettings):
    """A fine-tuner that tunes every layer, unless the validation labels favour leaving them frozen."""

    frozen: bool | None = Field(None, exclude_if=is_unset)  # default: chosen for a convolutional stack, else false

    @abstractmethod
    def tune(
        self, stack: Stack, head: Head, data: Dataset, labels: Labels, *, stage: str, seed: int, session: Session
    ) -> dict[str, Tensor]:
        """Train the stack and this head on all of `labels`, and give their weights."""

    def starts_frozen(self, stack: Stack) -> bool:
        return stack.shaped or bool(self.frozen)

    def note_unused_guesses(self, session: Session) -> None:
        if self.guesses:
            session.warnings.append("fine-tune: `guesses` was not used. On dense layers it needs `frozen: true`.")

    def with_layers_frozen(self, frozen: bool) -> "ChoosingSettings":
        return self.model_copy(update={"frozen": frozen})

    def choose(
        self,
        stack: Stack,
        data: Dataset,
        labels: Labels,
        *,
        validation_fraction: float = VALIDATION_FRACTION,
        class_weights: str = "rare",
        seed: int,
        session: Session,
    ) -> Tuned:
        """Fit a head to the frozen stack, tune a copy of both, and keep whichever the validation labels favour."""
        heads, held = self.frozen_heads(stack, data, labels, validation_fraction, class_weights, seed, session)
        top = len(stack.layers)

        def frozen(head: Head) -> Tuned:
            return self.restore(stack, labels.classes, head.plain(top))

        def tuned(head: Head, given: Labels, stage: str) -> Tuned:
            weights = self.tune(stack, head, data, given, stage=stage, seed=seed, session=session)
            tuned_head = head.with_tensors(link_tensors(weights, top))
            return self.restore(stack, labels.classes, weights | tuned_head.plain(top))

        def error(network: Tuned) -> float:
            predicted = torch.cat([network.predict(rows) for rows in data.subset(held).chunks()])
            return squared_error(predicted, labels.subset(held), class_weights)

        if self.frozen is not None:
            return frozen(heads.final) if self.frozen else tuned(heads.final, labels, "fine-tune")
        if not len(held):
            session.warnings.append("fine-tune: the layers stay frozen, as no labels could be spared to check tuning.")
            return frozen(heads.final)

        without_held = labels.without(held)
        trial = tuned(heads.trial, without_held, "fine-tune")
        frozen_error = error(frozen(heads.trial))
        tuned_error = error(trial)
        session.warnings.append(
            f"fine-tune: the layers {'were tuned' if tuned_error < frozen_error else 'stay frozen'}. On {len(held):,} "
            f"validation labels, the squared error was {frozen_error:.3f} frozen and {tuned_error:.3f} tuned."
        )
        if frozen_error <= tuned_error:
            return frozen(heads.final)
        return trial if len(labels.known) >= REFIT_BELOW else tuned(heads.final, labels, "refit")


def affordable_epochs(stack: Stack, rows: int) -> int:
    """The epochs over that many rows that TUNING_COST pays for. A step costs three times what encoding does."""
    return max(1, round(TUNING_COST / (3 * max(1, stack.cost) * rows)))
