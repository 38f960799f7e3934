"""A toy task: predicting a share between 0 and 1. It needs a line in `TASKS`."""

from typing import ClassVar

import numpy as np

from greedy_core.features.layout import Layout
from greedy_core.task.base import Task


class Share(Task):
    name: ClassVar[str] = "share"
    metric: ClassVar[str] = "mae"
    metric_title: ClassVar[str] = "MAE"
    sharpness: ClassVar[float] = 4  # near a half, a logit moves four times as far as its share

    @classmethod
    def fit(cls, cells):
        return cls(reading=cells.reading)

    @property
    def units(self):
        return Layout(bernoulli=1)

    def losses(self, outputs, truth):
        return np.abs(outputs[:, 0] - truth)
