"""The targets of a dataset's rows."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Labels:
    """A class index or a standardised value per row; NaN where a row has none. Regression has 0 classes."""

    values: Tensor  # [rows], float32
    classes: int

    @property
    def known(self) -> Tensor:
        """The indices of the labelled rows."""
        return (~self.values.isnan()).nonzero().flatten()

    @property
    def outputs(self) -> int:
        return self.classes or 1

    def subset(self, rows: Tensor) -> "Labels":
        return Labels(self.values[rows], self.classes)
