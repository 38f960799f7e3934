"""The choice between a frozen stack and a tuned one. Tuning on few labels can undo what pretraining gained."""

from abc import abstractmethod

from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...datasets.folds import validation
from ...probe.linear import Head
from ...stack import Stack
from ...task.labels import Labels
from ...training.chain import link_tensors
from ...training.session import Session
from ..base import Tuned
from .network import NetworkSettings
from .supervision import REFIT_BELOW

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
        fold = validation(labels.given, validation_fraction, seed)
        with self.self_training(stack, data, labels, seed, session, class_weights=class_weights) as training:
            trial_head, final_head = training.trial_and_final(fold)
        top = len(stack.layers)

        def frozen(head: Head) -> Tuned:
            return self.restore(stack, labels.task, head.plain(top))

        def tuned(head: Head, given: Labels, stage: str) -> Tuned:
            weights = self.tune(stack, head, data, given, stage=stage, seed=seed, session=session)
            tuned_head = head.with_tensors(link_tensors(weights, top))
            return self.restore(stack, labels.task, weights | tuned_head.plain(top))

        if self.frozen is not None:
            return frozen(final_head) if self.frozen else tuned(final_head, labels, "fine-tune")
        if fold is None:
            session.warnings.append("fine-tune: the layers stay frozen, as no labels could be spared to check tuning.")
            return frozen(final_head)

        held = labels.known[fold.held]
        trial = tuned(trial_head, labels.without(held), "fine-tune")
        frozen_error = fold.truth.squared_error(
            data.outputs(frozen(trial_head).on(session.device).predict, held), class_weights
        )
        tuned_error = fold.truth.squared_error(data.outputs(trial.on(session.device).predict, held), class_weights)
        session.warnings.append(
            f"fine-tune: the layers {'were tuned' if tuned_error < frozen_error else 'stay frozen'}. On {len(held):,} "
            f"validation labels, the squared error was {frozen_error:.3f} frozen and {tuned_error:.3f} tuned."
        )
        if frozen_error <= tuned_error:
            return frozen(final_head)
        return trial if len(labels.known) >= REFIT_BELOW else tuned(final_head, labels, "refit")


def affordable_epochs(stack: Stack, rows: int) -> int:
    """The epochs over that many rows that TUNING_COST pays for. A step costs three times what encoding does."""
    return max(1, round(TUNING_COST / (3 * max(1, stack.cost) * rows)))
