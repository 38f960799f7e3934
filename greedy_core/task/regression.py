"""The task of predicting a number, which is standardised for training."""

from typing import Any, ClassVar, Self

import numpy as np

from ..features.layout import Layout
from ..readers.tables.cells import Cells
from .base import Task
from .intervals import Estimate, estimate

_UNITS = Layout(gaussian=1)


class Regression(Task):
    name: ClassVar[str] = "regression"
    metric: ClassVar[str] = "rmse"
    metric_title: ClassVar[str] = "RMSE"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        return True

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        values = cells.numbers()
        return cls(mean=np.nanmean(values), scale=np.nanstd(values) or 1, reading=cells.reading)

    @property
    def units(self) -> Layout:
        return _UNITS

    def losses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.square(outputs[:, 0] - truth)

    def error(self, losses: Any) -> float:
        return super().error(losses) ** 0.5

    def mean_loss(self, error: float) -> float:
        return error**2

    def difference(self, first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
        """The difference of two roots, by √a − √b = (a − b) / (√a + √b)."""
        total = self.error(first) + self.error(second) or 1.0
        return Estimate(*(value / total for value in estimate(first - second, groups)))

    def metrics(self, outputs: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        metrics = super().metrics(outputs, truth)
        if truth.std() > 1e-12 * abs(truth.mean()):
            metrics["r2"] = float(1 - self.losses(outputs, truth).mean() / truth.var())
        return metrics
