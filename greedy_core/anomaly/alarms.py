"""From scores to alarms with a stated rate of false ones: a conformal test against normal rows' scores."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..errors import InputError

USUAL_RATE = 0.01


@dataclass(frozen=True, eq=False)
class Alarms:
    normal: Tensor  # the sorted scores of normal rows, each from a detector that was fitted without it
    unit: str = "rows"  # what those are, for messages

    @property
    def usual_rate(self) -> float:
        """1%, or the least that the normal rows can promise."""
        return max(USUAL_RATE, 1 / (len(self.normal) + 1))

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """The chance that a normal row scores as high: it is as likely to take any rank among the others."""
        as_high = len(self.normal) - np.searchsorted(self.normal.numpy(), scores, side="left")
        return (as_high + 1) / (len(self.normal) + 1)

    def threshold(self, rate: float | None = None) -> float:
        """The score above which a row is an alarm."""
        rate = self.usual_rate if rate is None else rate
        if not 0 < rate < 1:
            raise InputError(f"The rate of false alarms is {rate}. Give a share between 0 and 1, such as 0.01.")
        count = len(self.normal)
        allowed = min(count, math.floor(round((count + 1) * rate, 9)))
        if not allowed:
            needed = math.ceil(round(1 / rate, 9)) - 1
            least = math.ceil(1e5 / (count + 1)) / 1e5
            raise InputError(
                f"A rate of {rate:g} false alarms needs {needed:,} normal {self.unit} to set it on, and this model had "
                f"{count:,}. Ask for {least:g} or more, or train on more {self.unit}."
            )
        return float(self.normal[-allowed])
