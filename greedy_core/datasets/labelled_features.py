"""What is needed of the labelled rows' features, picked out as they pass, so that none has to be read again."""

import numpy as np

from ..readers.hashes import array_hashes
from ..task.labels import Labels
from .leaks import rows_to_check


class LabelledFeatures:
    """Add every training row's features, a block at a time, in order."""

    def __init__(self, labels: Labels, width: int) -> None:
        self._is_labelled = ~np.isnan(labels.values.numpy())
        self._to_check = rows_to_check(labels)
        self._hashes: list[np.ndarray] = []
        self._rows = 0
        self.checked = np.empty((len(self._to_check), width), np.float32)  # those of the `rows_to_check` for leaks

    def add(self, block: np.ndarray) -> None:
        first = self._rows
        self._rows += len(block)
        self._hashes.append(array_hashes(block[self._is_labelled[first : self._rows]]))
        is_here = (self._to_check >= first) & (self._to_check < self._rows)
        self.checked[is_here] = block[self._to_check[is_here] - first]

    @property
    def hashes(self) -> np.ndarray:
        return np.concatenate(self._hashes)
