"""Backpropagation through the whole stack and a new head."""

import math
from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.folds import validation
from ..disturbances.guided import spread
from ..modalities import modality_of
from ..probe.linear import Head
from ..stack import SAMPLE_ROWS, Stack
from ..task.labels import Labels
from ..training.chain import Link
from ..training.session import Session
from .base import Tuned
from .shared.frozen_or_tuned import ChoosingSettings, affordable_epochs
from .shared.supervision import HEAD_ROWS, Noise, Supervision, fitted_head, supervise


class BackpropSettings(Supervision, ChoosingSettings):
    version: ClassVar[int] = 4

    kind: Literal["backprop"]
    dropout: float | None = Field(None, ge=0, lt=1)  # default: 0.2, or none in a network too narrow to spare units
    input_dropout: float | None = Field(None, ge=0, lt=1)  # default: 0.2 for images, else none
    adversarial: float = Field(0, ge=0, le=10)  # a step against the label, as a share of a row's distance from the mean
    weight_decay: float = Field(0.01, ge=0, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        if self.starts_frozen(stack):
            return self.choose(
                stack,
                data,
                labels,
                validation_fraction=self.validation_fraction,
                class_weights=self.class_weights,
                seed=seed,
                session=session,
            )
        self.note_unused_guesses(session)
        settings = self.sized(len(labels.known), adam=0.003, sgd=0.02)
        fold = validation(labels, self.validation_fraction, seed)
        fitting = (fold.visible if fold else labels).known
        rows = fitting[:: math.ceil(len(fitting) / HEAD_ROWS)]
        head = fitted_head(stack.encode(data.take(rows)), labels.subset(rows))
        links: list[Link] = [*stack.layers, head]
        weights = supervise(links, data, labels, settings, noise=self._noise(stack, data), seed=seed, session=session)
        return self.restore(stack, labels.task, weights)

    def tune(
        self, stack: Stack, head: Head, data: Dataset, labels: Labels, *, stage: str, seed: int, session: Session
    ) -> dict[str, Tensor]:
        rows = len(labels.known)
        settings = self.sized(rows, adam=0.001, sgd=0.005)
        epochs = self.epochs or min(settings.epochs or 1, affordable_epochs(stack, rows))
        settings = settings.model_copy(update={"epochs": epochs, "validation_fraction": 0})
        links: list[Link] = [*stack.layers, head]
        noise = self._noise(stack, data)
        return supervise(links, data, labels, settings, noise=noise, stage=stage, seed=seed, session=session)

    def _noise(self, stack: Stack, data: Dataset) -> Noise:
        """A convolutional stack has the data's disturbances instead of dropout, unless that is asked for."""
        dense = not stack.shaped
        wide = all(layer.settings.units >= 32 for layer in stack.layers)
        usual_input_dropout = modality_of(data.layout).input_dropout if dense else 0.0
        usual_dropout = 0.2 if dense and wide else 0.0
        return Noise(
            input_dropout=usual_input_dropout if self.input_dropout is None else self.input_dropout,
            dropout=usual_dropout if self.dropout is None else self.dropout,
            radius=self.adversarial and self.adversarial * spread(data.sample(SAMPLE_ROWS)),
            disturb=self.disturbance(stack, data.layout),
        )
