"""Columns whose cells are lists of numbers, all of one length. Each becomes that many columns: v[0], v[1], …"""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ...errors import InputError
from .. import limits
from ..raw import name_key, origin

_ELEMENT = re.compile(r"(.*)\[\d+\]")


def list_lengths(names: Iterable[str]) -> dict[str, int]:
    """The length of each list that these columns came from, by the key of its name."""
    elements = filter(None, map(_ELEMENT.fullmatch, names))
    return dict(Counter(name_key(element[1]) for element in elements))


def spread_lists(frame: pd.DataFrame, lengths: dict[str, int], wanted: Callable[[str], bool]) -> pd.DataFrame:
    """Spread the lists whose `lengths` are known, and the others that are `wanted`. `lengths` gains the new ones."""
    spread: dict[str, pd.DataFrame] = {}
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
        key = name_key(name)
        if key not in lengths and pd.api.types.is_object_dtype(dtype) and wanted(name):
            first = _numbers_of(next(iter(frame[name].dropna()), None))
            if first is not None and len(first):
                lengths[key] = len(first)
        if key in lengths and f"{name}[0]" not in frame:
            width = frame.shape[1] - 1 + lengths[key]
            limits.check_columns(width, f'{origin(frame)}, with the lists of "{name}" as columns')
            spread[name] = _elements(frame[name], lengths[key])
    if not spread:
        return frame
    wide = pd.concat([spread[name] if name in spread else frame[name] for name in frame.columns], axis=1)
    wide.attrs = dict(frame.attrs)
    return wide


def number_lists(column: pd.Series) -> pd.Series | None:
    """The cells as flat arrays, if each that is there is a list of numbers."""
    cells = column.dropna()
    if cells.empty or any(_numbers_of(cell) is None for cell in cells):
        return None
    return column.map(_numbers_of)


def _numbers_of(cell: object) -> np.ndarray | None:
    if not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        return np.asarray(cell, np.float64).ravel()
    except (TypeError, ValueError):
        return None


def _elements(column: pd.Series, length: int) -> pd.DataFrame:
    values = np.full((len(column), length), np.nan)
    cells = column.to_numpy()
    for position in np.flatnonzero(column.notna()):
        numbers = _numbers_of(cells[position])
        if numbers is None or len(numbers) != length:
            found = "is no list of numbers" if numbers is None else f"has {len(numbers):,} values"
            raise InputError(
                f'{origin(column)}, row {column.index[position]}, column "{column.name}": the cell {found}, and this '
                f"column's lists have {length:,}. Give them one length, or give the column the type ignore."
            )
        values[position] = numbers
    return pd.DataFrame(values, column.index, [f"{column.name}[{element}]" for element in range(length)])
