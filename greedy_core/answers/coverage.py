"""Conformal prediction: a set of classes, or an interval, that holds the truth for a chosen share of new rows."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..task.base import Task

FILE = "calibration.npy"


@dataclass(frozen=True, eq=False)
class Calibration:
    """How far the model missed each of some labels that it didn't learn from, by its task's `misses`."""

    misses: np.ndarray  # sorted

    @classmethod
    def of(cls, task: Task, outputs: np.ndarray, truth: np.ndarray) -> Self:
        return cls(np.sort(task.misses(outputs.astype(np.float64), truth)))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        return cls(np.load(folder / FILE)) if (folder / FILE).exists() else None

    def save(self, folder: Path) -> None:
        np.save(folder / FILE, self.misses)

    def allowed_miss(self, coverage: float) -> float:
        """The miss that a new row stays within with that probability: it is as likely to take any rank among them."""
        if not 0 < coverage < 1:
            raise InputError(f"The coverage is {coverage}. Give a share between 0 and 1, such as 0.9.")
        count = len(self.misses)
        rank = max(1, math.ceil(round((count + 1) * coverage, 9)))
        if rank > count:
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise InputError(
                f"The model was scored on {count:,} labels, which can't promise a coverage of {coverage}. "
                f"Ask for {most} or less, or train on more labels."
            )
        return float(self.misses[rank - 1])
