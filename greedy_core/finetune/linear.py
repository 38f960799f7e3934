"""A linear head on the frozen features. `linear` and `self_training` are two names for it."""

from typing import ClassVar, Literal

from pydantic import Field

from ..config import is_unset
from ..datasets.dataset import Dataset
from ..datasets.folds import deal
from ..datasets.split import draw_labels
from ..stack import Stack
from ..task.labels import Labels
from ..training.session import Session
from .base import Tuned
from .shared.network import NetworkSettings
from .shared.supervision import ClassWeights, Supervision

MOST_TARGETS = 20_000_000  # labels × classes, which are held in memory
FOLDS = 3
ONE_FOLD_FROM = 1500  # labels


class HeadSettings(NetworkSettings):
    version: ClassVar[int] = 4
    tunes_layers: ClassVar[bool] = False

    class_weights: ClassWeights = "rare"
    rounds: int | None = Field(None, ge=0, le=100, exclude_if=is_unset)  # of guessing; default: as many as are cheap
    neighbours: int = Field(10, ge=1, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        most = MOST_TARGETS // labels.task.outputs
        if len(labels.known) > most:
            session.warnings.append(
                f"`{self.kind}` used {most:,} of the {len(labels.known):,} labels, to fit in memory."
            )
            labels = draw_labels(labels, most, seed)
        folds = deal(labels.given, FOLDS, seed)[: 1 if len(labels.known) >= ONE_FOLD_FROM else FOLDS]
        options = self.model_dump(include={"class_weights", "rounds", "neighbours"})
        with self.self_training(stack, data, labels, seed, session, **options) as training:
            head = training.fit(folds)
        return self.restore(stack, labels.task, head.plain(len(stack.layers)))


class SelfTrainingSettings(HeadSettings):
    kind: Literal["self_training"]


class LinearSettings(HeadSettings, Supervision):
    """Stored models and specs hold the keys of training by gradients, which an exact fit has no use for."""

    kind: Literal["linear"]
    weight_decay: float = Field(0.01, ge=0, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        unused = self.model_dump(exclude_defaults=True, exclude=set(HeadSettings.model_fields))
        if unused:
            keys = ", ".join(f"`{key}`" for key in unused)
            session.warnings.append(f"fine-tune: a `linear` head is fitted exactly, so {keys} had no effect.")
        return super().fit(stack, data, labels, seed=seed, session=session)
