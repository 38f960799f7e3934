"""Some of a data set's rows as they were written, so that another model's preprocessing can read them too."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd

from ..features.windows import OVERLAP, Cut
from ..readers.hashes import mix
from ..readers.raw import Raw
from ..readers.write import save_raw
from .windows import BLOCK

MOST_ROWS = 20_000
FEWEST_ROWS = 50
MOST_CELLS = 8_000_000


@dataclass(frozen=True)
class Sample:
    """Rows in the order of their files, with what is known of each. Small data is here whole.

    Larger data gives a random share of all its rows, which are `typical`, and a share of its labelled rows besides.
    """

    raw: Raw
    positions: np.ndarray  # among all the training rows, or all the test rows
    hashes: np.ndarray
    groups: np.ndarray  # rows that share one are right or wrong together
    labels: np.ndarray  # encoded, with NaN for none
    typical: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def to_bytes(self) -> bytes:
        """An .npz archive of the arrays. The rows are in it as the bytes of a file, under that file's suffix."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "raw"}
        with TemporaryDirectory() as folder:
            rows = save_raw(self.raw, Path(folder), "rows")
            arrays[rows.suffix] = np.fromfile(rows, np.uint8)
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as archive:
            arrays = dict(archive)
        suffix = next(name for name in arrays if name.startswith("."))
        return cls(raw=_read(io.BytesIO(arrays.pop(suffix).tobytes()), suffix), **arrays)


def choose_rows(blocks: np.ndarray, is_labelled: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows of a sample, and of its typical ones. Rows that share a hash in `blocks` go together.

    Those with the lowest hashes are taken, so next week's sample holds the same rows wherever the data does.
    """
    order = np.argsort(mix(blocks), kind="stable")
    typical = np.zeros(len(blocks), bool)
    typical[order[:most]] = True
    in_labelled_block = np.isin(blocks, blocks[is_labelled])
    chosen = typical.copy()
    chosen[order[in_labelled_block[order]][:most]] = True
    return chosen, typical


def most_rows(width: int, window: int = 1) -> int:
    """How many rows of that width a sample takes, of each sort. A sequence's window counts as one."""
    return max(FEWEST_ROWS, min(MOST_ROWS * window, MOST_CELLS // width))


def blocks_of_time(cut: Cut, hashes: np.ndarray) -> np.ndarray:
    """For each reading, a hash of the run of windows that it lies in. Windows need their readings unbroken."""
    windows = np.arange(len(cut))
    first_of_stretch = cut.stretch_bounds[np.searchsorted(cut.stretch_bounds, windows, side="right") - 1]
    windows_a_block = BLOCK * (cut.window if cut.centred else OVERLAP)
    first_of_block = windows - (windows - first_of_stretch) % windows_a_block
    return hashes[cut.middles[first_of_block]][cut.window_of]


def _read(file: io.BytesIO, suffix: str) -> Raw:
    if suffix == ".npz":
        from scipy import sparse

        return sparse.load_npz(file)
    return pd.read_parquet(file) if suffix == ".parquet" else np.load(file)
