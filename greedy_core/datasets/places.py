"""Where each row came from, so that a report can send a person to it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..readers.families import FileRows
from ..readers.raw import Raw, origin

FILE = "train.places.parquet"


class Places:
    """Add the rows a chunk at a time. It keeps each one's file, and its row there."""

    def __init__(self) -> None:
        self._files: list[str] = []
        self._counts: list[int] = []  # of the rows that each of those stands for
        self._rows: list[np.ndarray] = []
        self._total = 0

    def add(self, raw: Raw) -> None:
        count = raw.shape[0]
        if isinstance(raw, FileRows) and raw.names:
            self._files += raw.names
            self._counts += [1] * count
            self._rows.append(np.full(count, -1))
        else:
            is_table = isinstance(raw, pd.DataFrame)
            self._files.append(origin(raw) if is_table else "")
            self._counts.append(count)
            self._rows.append(raw.index.to_numpy() if is_table else self._total + np.arange(count))
        self._total += count

    def save(self, mask: np.ndarray, folder: Path) -> None:
        files = pd.Categorical(self._files).repeat(self._counts)
        pd.DataFrame({"file": files[mask], "row": np.concatenate(self._rows)[mask]}).to_parquet(folder / FILE)


def places_in(folder: Path, rows: Sequence[int] | np.ndarray) -> list[str]:
    """These training rows, as in "a.csv, row 812" or "cats/1.jpg". An array's rows count from 0."""
    table = pd.read_parquet(folder / FILE).iloc[rows]
    return [
        file if row < 0 else f"{file}, row {row}" if file else f"row {row}"
        for file, row in zip(table["file"], table["row"], strict=True)
    ]
