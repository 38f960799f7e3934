"""A linear head on the frozen features."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.labels import Labels
from ..stack import SAMPLE_ROWS, Stack
from ..training.session import Session
from .base import Tuned
from .shared.network import NetworkSettings
from .shared.supervision import Supervision, new_head, supervise


class LinearSettings(Supervision, NetworkSettings):
    version: ClassVar[int] = 2
    tunes_layers: ClassVar[bool] = False

    kind: Literal["linear"]
    weight_decay: float = Field(0.01, ge=0, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        if self.disturbances_for(stack, data.layout) is None and not self.guesses:
            return self.restore(stack, labels.classes, self._descend(stack, data, labels, seed, session))
        heads, _ = self.frozen_heads(stack, data, labels, self.validation_fraction, self.class_weights, seed, session)
        return self.restore(stack, labels.classes, heads.final.plain(len(stack.layers)))

    def _descend(self, stack: Stack, data: Dataset, labels: Labels, seed: int, session: Session) -> dict[str, Tensor]:
        """Train the head by gradient descent, on the rows as they are."""
        data = data.subset(labels.known)
        labels = labels.subset(labels.known)
        layout = stack.top.output_layout if stack.top else data.layout
        # Standardised features let one learning rate suit every kind of layer.
        sample = stack.encode(data.sample(SAMPLE_ROWS))
        mean = sample.mean(dim=0)
        spread = sample.std(dim=0, correction=0)
        spread = spread + spread.mean() / 2 + 1e-6  # the floor keeps nearly idle units from being blown up
        settings = self.sized(data.rows, adam=min(0.03, 0.2 / layout.width**0.5), sgd=0.01)
        with TemporaryDirectory() as folder:
            features = data.map(lambda chunk: (stack.encode(chunk) - mean) / spread, layout, Path(folder))
            head = new_head(layout.width, labels.outputs, seed)
            fitted = supervise([head], features, labels, settings, seed=seed, session=session)
        weight = fitted["0.weight"] / spread
        top = len(stack.layers)
        return {f"{top}.weight": weight, f"{top}.bias": fitted["0.bias"] - weight @ mean}
