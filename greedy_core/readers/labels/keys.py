"""The `row_key` that `to-label` writes for each row. It is text that no spreadsheet takes for a number or a date."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

KEY = "row_key"
_WRITTEN = r"[kK][0-9a-fA-F]{16}"


def written_keys(hashes: np.ndarray) -> list[str]:
    return [f"k{bits:016x}" for bits in hashes.tolist()]


def read_keys(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The hash in each cell, and a mask of the cells that hold one."""
    texts = column.astype("string").str.strip()
    is_key = texts.str.fullmatch(_WRITTEN).fillna(False).to_numpy(bool)
    hashes = np.zeros(len(column), np.uint64)
    hashes[is_key] = [int(text[1:], 16) for text in texts[is_key]]
    return hashes, is_key


def file_hash(path: Path) -> int:
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
