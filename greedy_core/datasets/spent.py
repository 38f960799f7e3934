"""Recognising the rows whose labels trained a model, so that no score rests on them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..features.preprocess import Preprocessor
from ..readers.hashes import array_hashes, row_hashes
from ..readers.notes import Notes
from ..readers.raw import Raw, find, find_all
from ..readers.sound.recordings import FILE
from ..readers.tables.cells import Cells
from .dataset import Dataset


@dataclass(frozen=True)
class SpentLabels:
    """The hashes of those rows. A table's features are hashed too, since ids may start again in another file."""

    rows: np.ndarray
    features: np.ndarray | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(**stored)

    def save(self, path: Path) -> None:
        features = {} if self.features is None else {"features": self.features}
        np.savez(path, allow_pickle=False, rows=self.rows, **features)

    def union(self, other: "SpentLabels") -> "SpentLabels":
        rows = np.union1d(self.rows, other.rows)
        if self.features is None or other.features is None:
            return SpentLabels(rows)
        return SpentLabels(rows, np.union1d(self.features, other.features))

    def among(self, hashes: np.ndarray, features: np.ndarray | None, notes: Notes) -> np.ndarray:
        """A mask of the rows that are such. Give the hashes of their `features` if they were hashed by id."""
        same_row = np.isin(hashes, self.rows)
        if features is None or self.features is None:
            return same_row
        same_values = np.isin(features, self.features)
        notes.tally(
            "Rows that have the id of a labelled training row, but other values, were scored as new",
            (same_row & ~same_values).sum(),
        )
        return same_row & same_values

    def among_series(self, features: np.ndarray) -> np.ndarray:
        """A series may come padded or not, and with its channels first or last, so only its features tell."""
        assert self.features is not None
        return np.isin(features, self.features)

    def among_new_rows(
        self, raw: Raw, features: np.ndarray, preprocessor: Preprocessor, ignored: Collection[str], notes: Notes
    ) -> np.ndarray:
        """`among`, for rows that may come in another form than in training, or with other columns."""
        if preprocessor.coding.series and self.features is not None:
            return self.among_series(array_hashes(features))
        if preprocessor.coding.kind == "array":
            numbers = preprocessor.coding.numbers(raw, preprocessor.reading)
            numbers = numbers.round() if preprocessor.coding.scaling == "bytes" else numbers
            as_given = array_hashes(raw) if isinstance(raw, np.ndarray) else array_hashes(numbers)
            return np.isin(as_given, self.rows) | np.isin(array_hashes(numbers), self.rows)
        hashes = hashes_as_trained(raw, preprocessor, ignored)
        if hashes is not None:
            return self.among(hashes, array_hashes(features) if preprocessor.id else None, notes)
        if self.features is not None:
            return np.isin(array_hashes(features), self.features)
        notes.tally(
            "Rows lack the id or a column of the training data, so their labels may have trained the model unnoticed",
            len(features),
        )
        return np.zeros(len(features), bool)


def hashes_as_trained(raw: Raw, preprocessor: Preprocessor, ignored: Collection[str]) -> np.ndarray | None:
    """The hash that each row had if it was in the model's training data; None if the table lacks what that takes."""
    coding = preprocessor.coding
    if coding.kind == "array":
        return array_hashes(coding.numbers(raw, preprocessor.reading))
    frame = coding.frame(raw)
    if preprocessor.id:
        name = find(frame.columns, preprocessor.id, others=preprocessor.columns)
        if name is None or not Cells(frame[name], preprocessor.reading, gaps=frozenset()).where(bool).all():
            return None
        return row_hashes(frame, preprocessor.reading, preprocessor.id, ())
    left_out = {FILE} if preprocessor.clips else {find(coding.names, name) for name in ignored}
    hashed = [name for name in coding.names if name not in left_out]
    found = find_all(frame.columns, coding.names)
    if not found.keys() >= set(hashed):
        return None
    return row_hashes(frame[[found[name] for name in hashed]], preprocessor.reading, None, ())


def feature_hashes(data: Dataset) -> np.ndarray:
    return np.concatenate([array_hashes(chunk.numpy()) for chunk in data.chunks()])
