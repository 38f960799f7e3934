"""How a table says where each of its readings belongs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..tables.cells import Cells


@dataclass(frozen=True)
class Timing:
    recording: Sequence[str]  # the columns that name it
    time: str | None  # with none, a reading's time is its place in its recording, from 0
    as_numbers: Callable[[Cells], np.ndarray]
