"""Which columns of new rows differ from those that a model was trained on."""

from typing import Any

import numpy as np

from ..features.preprocess import Preprocessor
from ..readers.raw import Raw

STABILITY_INDEX = 0.2  # the customary mark of a population that has changed
MEAN_SHIFT = 0.5  # standard deviations


class Drift:
    """Add rows a chunk at a time, then ask. A few rows prove little, so the marks rise with the sampling noise."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.coding = preprocessor.coding
        self.reading = preprocessor.reading
        self.rows = 0
        self._counts: dict[str, np.ndarray] = {}
        self._shift = np.zeros(len(self.coding.mean) if self.coding.kind == "array" else 0)

    def add(self, raw: Raw) -> None:
        self.rows += np.shape(raw)[0]
        if self.coding.kind == "array":
            shifts = self.coding.numbers(raw, self.reading) - self.coding.means
            by_pixel = np.nansum(shifts, axis=0).reshape(-1, len(self.coding.mean))  # large photos go by colour
            self._shift += by_pixel.mean(axis=0)
            return
        for column, cells in self.coding.cells(raw, self.reading):
            counts = np.bincount(column.bins(cells), minlength=len(column.shares))
            self._counts[column.name] = self._counts.get(column.name, 0) + counts

    def drifted(self) -> dict[str, float]:
        """The columns that moved, furthest first: by population stability index, or an array's by its mean's shift."""
        if not self.rows:
            return {}
        if self.coding.kind == "array":
            spread = np.array(self.coding.spread)
            shifts = np.abs(self._shift / self.rows) / np.maximum(spread, np.median(spread) / 10 or 1)
            mark = MEAN_SHIFT + 5 / self.rows**0.5
            moved = {f"x{position}": shifts[position] for position in np.flatnonzero(shifts > mark)}
        else:
            indices = {c.name: _stability_index(np.array(c.shares), self._counts[c.name]) for c in self.coding.columns}
            moved = {
                name: index
                for name, index in indices.items()
                if index > STABILITY_INDEX + 4 * len(self._counts[name]) / self.rows
            }
        return {name: float(moved[name]) for name in sorted(moved, key=lambda name: -moved[name])}

    def report(self) -> list[dict[str, Any]]:
        """An entry for each column that drifted, with a phrase about it as `detail`."""
        measure = "population stability index" if self.coding.kind == "table" else "standard deviations of shift"
        return [
            {"column": name, "size": size, "detail": f"{measure} {size:.2f}"} for name, size in self.drifted().items()
        ]


def _stability_index(shares: np.ndarray, counts: np.ndarray) -> float:
    floor = max(0.5 / counts.sum(), 1e-3)  # an empty bin would count for infinitely much
    before = shares + floor
    after = counts / counts.sum() + floor
    return float(((after - before) * np.log(after / before)).sum())
