"""A stack under a dense head, and the settings that the fine-tuners which train one have in common."""

from collections.abc import Callable

from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...datasets.labels import Labels, prediction
from ...features.disturbances import Disturbances, mirrored
from ...features.layout import Layout
from ...randomness import Random
from ...stack import Stack
from ...training.chain import Dense, link_tensors
from ...training.session import Session
from ..base import Tuned, TunerSettings
from ..frozen import Heads, fit_heads
from .supervision import split_validation


class NetworkSettings(TunerSettings):
    """A fine-tuner that can learn from disturbed rows."""

    disturbances: Disturbances | None = Field(None, exclude_if=is_unset)  # a spec fills it from data.disturbances
    guesses: int = Field(0, ge=0, le=1_000_000, exclude_if=lambda rows: not rows)  # rows that a frozen head guesses at

    def disturbances_for(self, stack: Stack, layout: Layout) -> Disturbances | None:
        """Those that were asked for. Otherwise a convolutional stack gets the usual ones, and a dense stack none."""
        if self.disturbances is None and stack.shaped:
            return Disturbances.usual(layout)
        return self.disturbances

    def disturber(self, stack: Stack, layout: Layout) -> Callable[[Tensor, Random], Tensor] | None:
        disturbances = self.disturbances_for(stack, layout)
        return None if disturbances is None else lambda rows, random: disturbances.apply(rows, layout, random)

    def frozen_heads(
        self,
        stack: Stack,
        data: Dataset,
        labels: Labels,
        validation_fraction: float,
        class_weights: str,
        seed: int,
        session: Session,
    ) -> tuple[Heads, Tensor]:
        """Fit linear heads to the frozen stack. Give them, and the validation rows that chose their penalty."""
        _, held = split_validation(labels, validation_fraction, seed)
        heads = fit_heads(
            stack,
            data,
            labels,
            held,
            disturbances=self.disturbances_for(stack, data.layout),
            guesses=self.guesses,
            class_weights=class_weights,
            seed=seed,
            device=session.device,
        )
        return heads, held

    def restore(self, stack: Stack, classes: int | None, tensors: dict[str, Tensor]) -> Tuned:
        return Network(self, stack, classes, tensors)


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
        return prediction(outputs, self.classes)
