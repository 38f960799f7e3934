"""An embedding is a first layer that turns texts or photos into codes, and that no fine-tuner changes."""

from collections.abc import Sequence
from typing import ClassVar, Self

import torch
from torch import Tensor

from ..errors import InputError
from ..features.layout import Layout
from ..features.text import texts_of
from .base import LayerSettings, Size
from .direct import DirectLayer, DirectSettings


class EmbeddingSettings(DirectSettings):
    """`units` is the length of the code of one text or photo."""

    requirements: ClassVar[tuple[str, ...]]  # the libraries that a served model needs for this layer

    @property
    def code_width(self) -> int:
        return self.units

    def check_below(self, lower: Sequence[LayerSettings], inputs: Sequence[Layout]) -> None:
        if lower:
            raise InputError("it reads the data itself, so it can only be the first layer. Move it there.")

    def size(self, layout: Layout, rows: int) -> Size:
        """Its cost is left at nothing, since its output is made once and then reused."""
        return Size(self.output_for(layout), weights=0, row_cost=0, epoch_cost=0)

    def output_for(self, layout: Layout) -> Layout:
        """A code for the photo or for each text, and then a table's other columns as they came."""
        if not layout.texts:
            return Layout(gaussian=self.code_width)
        others = layout.width - sum(layout.texts)
        first_slots = [others + sum(layout.texts[:index]) for index in range(len(layout.texts))]
        of_codes = [layout.sources[slot] for slot in first_slots for _ in range(self.code_width)]
        sources = (*of_codes, *layout.sources[:others])
        return Layout(
            gaussian=len(of_codes) + layout.gaussian,
            bernoulli=layout.bernoulli,
            softmax=layout.softmax,
            sources=sources if len(set(sources)) > 1 else (),
        )


class Embedding(DirectLayer):
    """It has no gradient and no decoder, so the layers above it and every fine-tuner start from its output."""

    @property
    def output_layout(self) -> Layout:
        return self.settings.output_for(self.layout)

    @property
    def row_cost(self) -> int:
        return 0

    def running_on(self, device: torch.device) -> Self:
        """Its input stays on the CPU, where texts are read."""
        return self

    def texts(self, visible: Tensor) -> list[list[str]]:
        """The texts of these rows, for each text column."""
        return texts_of(visible.cpu().numpy(), self.layout)

    def beside_other_columns(self, codes: Sequence[Tensor], visible: Tensor) -> Tensor:
        """The output for these rows, given the codes of each text column."""
        others = visible[:, : self.layout.width - sum(self.layout.texts)]
        return torch.cat([*(code.to(visible.device) for code in codes), others], dim=1)
