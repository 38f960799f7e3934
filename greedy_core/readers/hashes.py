"""A number for each row that stays the same however the row is written."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pandas as pd

from . import limits
from .raw import Raw, by_key, find, flatten, is_sparse, no_column, origin
from .reading import Reading
from .tables.cells import Cells, written_cells

LONGEST_IN_FLOAT32 = 2.0**24


def row_hashes(
    raw: Raw, reading: Reading, id_column: str | None, left_out: Collection[str], exact: bool = False
) -> np.ndarray:
    """A uint64 for each row, from its id or else its values, however they are spelled and ordered.

    `exact` also tells apart long numbers, such as times in seconds, which splits and stored hashes round.
    """
    if not isinstance(raw, pd.DataFrame):
        return array_hashes(raw, exact)
    if id_column is not None:
        return id_hashes(raw, id_column)
    skipped = {find(raw.columns, name) for name in left_out}
    total = np.zeros(len(raw), np.uint64)
    for key, name in by_key(raw).items():
        if name not in skipped:
            cells = Cells(raw[name], reading)
            mixed = mix(_cell_hashes(cells, exact) + _name_hash(key))
            np.add(total, mixed, out=total, where=True if cells.present.all() else cells.present)
    return mix(total)


def id_hashes(frame: pd.DataFrame, id_column: str, noun: str = "id", setting: str = "data.id") -> np.ndarray:
    """A uint64 for each cell of a column that names things: rows, or else the `noun` that `setting` is about."""
    name = find(frame.columns, id_column)
    if name is None:
        raise no_column(origin(frame), id_column, setting, frame.columns)
    cells = written_cells(frame[name])
    cells.refuse(~cells.where(bool), f"the {noun} is missing. Fill it in, or remove {setting}.")
    return _text_hashes(cells.texts)[cells.codes]


def mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. It is written out because a split must outlive any library's hash."""
    bits = bits ^ (bits >> 30)
    bits *= 0xBF58476D1CE4E5B9
    bits ^= bits >> 27
    bits *= 0x94D049BB133111EB
    bits ^= bits >> 31
    return bits


@lru_cache(maxsize=limits.COLUMNS)
def _name_hash(key: str) -> np.ndarray:
    return _text_hashes([key])


def _text_hashes(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, object), hash_key="greedy-row-split", categorize=False)


def _number_bits(numbers: np.ndarray, exact: bool) -> np.ndarray:
    """float32 forgives the last digits that a text file loses. Zero has no bits set, so sparse rows hash alike."""
    with np.errstate(over="ignore"):
        bits = (numbers.astype(np.float32) + np.float32(0)).view(np.uint32)
    hashes = (bits ^ (bits >> 23)).astype(np.uint64)
    if exact:
        is_long = np.abs(numbers) > LONGEST_IN_FLOAT32
        hashes[is_long] = mix(numbers[is_long].astype(float).round(3).view(np.uint64))
    return hashes


def _cell_hashes(cells: Cells, exact: bool) -> np.ndarray:
    numbers = cells.loose_numbers()
    if cells.plain is not None or not len(numbers):
        return _number_bits(numbers, exact)
    firsts = np.zeros(len(cells.texts), int)  # a row that holds each distinct value, which is hashed only once
    firsts[cells.codes] = np.arange(len(numbers))
    numbers = numbers[firsts]
    flags = np.array([{"0": 0, "1": 1}.get(key, np.nan) for key in cells.keys])
    moments = pd.to_datetime(cells.loose_dates()[firsts].round(), unit="s")
    days = (moments.year * 10_000 + moments.month * 100 + moments.day).to_numpy(float)  # as 20240131 is written
    seconds = np.nan_to_num((moments.hour * 3600 + moments.minute * 60 + moments.second).to_numpy(float))
    numbers = np.where(np.isnan(numbers), np.fmax(flags, days), numbers)
    hashes = _number_bits(numbers, exact) + (seconds.astype(np.uint64) << 32)
    return np.where(np.isnan(numbers), _text_hashes(cells.keys), hashes)[cells.codes]


def array_hashes(raw: Raw, exact: bool = False) -> np.ndarray:
    """A uint64 for each row of numbers, the same whether it is dense or sparse, flat or shaped."""
    if is_sparse(raw):
        bits = type(raw)((_number_bits(raw.data, exact), raw.indices, raw.indptr), raw.shape)
    else:
        bits = _number_bits(flatten(raw), exact)
    odd_weights = mix(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) | 1
    return mix(bits @ odd_weights + 0x9E3779B97F4A7C15)
