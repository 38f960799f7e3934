"""A stack under a dense head, and the settings that the fine-tuners which train one have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...disturbances.named import Disturbances, mirrored
from ...disturbances.noise import Disturbance
from ...features.layout import Layout
from ...modalities import modality_of
from ...probe.linear import Probe
from ...probe.self_training import SelfTraining
from ...randomness import Random, derive_seed
from ...stack import Stack
from ...task.base import Task
from ...task.labels import Labels
from ...training.chain import Dense, link_tensors
from ...training.session import Session
from ..base import Tuned, TunerSettings
from .disturbed_copies import Copies, encoded, encoded_copies

GUESSES = 20_000  # twice as many would gain little, and take twice the time and memory
SAMPLE_ROWS = 500  # whose codes set the probe's scale


class NetworkSettings(TunerSettings):
    """A fine-tuner that can learn from disturbed rows, and fit a linear head to the frozen stack."""

    disturbances: Disturbances | None = Field(None, exclude_if=is_unset)  # a spec fills it from data.disturbances
    guesses: int | None = Field(None, ge=0, le=1_000_000, exclude_if=is_unset)  # unlabelled rows; default: GUESSES

    def disturbances_for(self, stack: Stack, layout: Layout) -> Disturbances | None:
        """Those that were asked for. Otherwise a convolutional stack gets the usual ones, and a dense stack none."""
        if self.disturbances is None and stack.shaped:
            return modality_of(layout).usual_disturbances(layout)
        return self.disturbances

    def disturbance(self, stack: Stack, layout: Layout) -> Disturbance | None:
        disturbances = self.disturbances_for(stack, layout)
        return disturbances.on(layout) if disturbances else None

    @contextmanager
    def self_training(
        self, stack: Stack, data: Dataset, labels: Labels, seed: int, session: Session, **options: Any
    ) -> Iterator[SelfTraining]:
        """Encode the rows that a head learns from. Their codes last as long as the block."""
        device = session.device
        disturbances = self.disturbances_for(stack, data.layout)
        copies = Copies(data.subset(labels.known), disturbances, Random(derive_seed(seed, "views")))
        guesses = GUESSES if self.guesses is None else self.guesses
        unlabelled = data.subset(labels.some_unknown(guesses if labels.task.choices else 0, seed))
        probe = Probe(
            stack.on(device).encode(data.sample(SAMPLE_ROWS)), stack.output_layout(data.layout), labels.task, device
        )
        with TemporaryDirectory() as folder:
            codes = encoded_copies(stack, copies, Path(folder, "copies"), device)
            others = encoded(stack, unlabelled, Path(folder, "others"), device) if unlabelled.rows else None
            yield SelfTraining(probe, labels.given, codes, others, **options)

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return Network(self, stack, task, tensors)


class Network(Tuned):
    """A dense head on the stack. Its weights are named as one more layer."""

    def predict(self, features: Tensor) -> Tensor:
        """Where a mirror image keeps its label, the outputs for a row and for its mirror image are averaged."""
        head = Dense(link_tensors(self.weights, len(self.stack.layers)))
        outputs = head.encode(self.encode(features))
        disturbances = self.settings.disturbances
        if disturbances and disturbances.flip and self.stack.layers:
            flipped = mirrored(features, self.stack.layers[0].layout)
            outputs = (outputs + head.encode(self.encode(flipped))) / 2
        assert self.task is not None
        return self.task.prediction(outputs)
