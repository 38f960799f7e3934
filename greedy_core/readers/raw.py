"""Rows as the user wrote them: a DataFrame, an array or a sparse matrix."""

import difflib
import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..errors import InputError

Raw: TypeAlias = Any  # scipy is slow to import, so its type is not named here

_CHUNK_CELLS = 2_000_000
_FEW_COLUMNS = 50  # pandas warns of a frame that holds many more apart


def chunk_rows(width: int) -> int:
    return max(1, min(50_000, _CHUNK_CELLS // max(width, 1)))


def in_chunks(raw: Raw) -> Iterator[Raw]:
    rows, *shape = np.shape(raw)
    size = chunk_rows(math.prod(shape))
    return (raw[first : first + size] for first in range(0, rows, size))


def cells_in(raw: Raw) -> int:
    return math.prod(raw.shape)


def is_sparse(raw: Raw) -> bool:
    return hasattr(raw, "tocsr")


def take(raw: Raw, rows: np.ndarray) -> Raw:
    return raw.iloc[rows] if isinstance(raw, pd.DataFrame | pd.Series) else raw[rows]


def frame_of(columns: Sequence[tuple[Any, Any]], index: pd.Index | None) -> pd.DataFrame:
    """These named arrays or Series, taken in order, as a DataFrame. It is made for speed on one row."""
    names, contents = zip(*columns, strict=True)
    index = pd.RangeIndex(len(contents[0])) if index is None else index.view()
    numbered = {position: _unaligned(cells, index) for position, cells in enumerate(contents)}
    frame = pd.DataFrame(numbered, index, copy=len(numbered) > _FEW_COLUMNS)
    frame.columns = _header(names).view()
    return frame


def _unaligned(cells: Any, index: pd.Index) -> Any:
    """A Series' cells without its own index. pandas would guess another type for a bare array of objects."""
    if not isinstance(cells, pd.Series):
        return cells
    return cells.set_axis(index) if cells.dtype == object else cells.array


@lru_cache(maxsize=16)
def _header(names: tuple[Any, ...]) -> pd.Index:
    return pd.Index(names)


@lru_cache(maxsize=4096, typed=True)
def name_key(name: object) -> str:
    """What identifies a column: not its letter case, nor its spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def find(names: Iterable[Any], name: str | None, others: Collection[Any] = ()) -> Any:
    """The one of `names` that `name` means, or None. A number means an unnamed column, counted from 1.

    The exact name wins. Failing that, letter case and spacing don't count, unless the result would be one of
    `others`, which are spoken for: a table that lacks "T" doesn't give its "t" for both.
    """
    if name is None:
        return None
    candidates = {str(candidate).strip(): candidate for candidate in names}
    if name in candidates:
        return candidates[name]
    for key in (name_key(name), f"column {name}"):
        alike = [written for written in candidates if name_key(written) == key and written not in others]
        if len(alike) > 1:
            raise InputError(f'The column "{name}" could be any of {listed(alike)}. Write its name exactly.')
        if alike:
            return candidates[alike[0]]
    return None


def find_all(names: Iterable[Any], wanted: Collection[str]) -> dict[str, Any]:
    """What `find` gives for each wanted name that is there, in time that grows only with the number of columns."""
    alike: dict[str, list[Any]] = {}
    for name in names:
        alike.setdefault(name_key(name), []).append(name)
    spoken_for = {name.strip() for name in wanted}
    found = {name: find(alike.get(name_key(name), ()), name.strip(), spoken_for) for name in wanted}
    return {name: column for name, column in found.items() if column is not None}


def by_key(frame: pd.DataFrame) -> dict[str, Any]:
    """Each column's name, under its key. Columns such as "T" and "t", whose keys are alike, keep their spelling."""
    uses = Counter(map(name_key, frame.columns))
    names: dict[str, Any] = {}
    for name in frame.columns:
        key = name_key(name) if uses[name_key(name)] == 1 else str(name).strip()
        if key in names:
            raise InputError(f'{origin(frame)}: columns "{names[key]}" and "{name}" have the same name. Rename one.')
        names[key] = name
    return names


def is_numbered(frame: pd.DataFrame) -> bool:
    """Whether the columns have numbers for names, as pandas gives to those of an array."""
    return all(str(name).isdecimal() for name in frame.columns)


def in_numbered_order(frame: pd.DataFrame) -> pd.DataFrame:
    """The numbered columns, each in the place that its number gives it."""
    return frame.iloc[:, np.argsort([int(name) for name in frame.columns], kind="stable")]


def origin(raw: Raw) -> str:
    """Where the rows came from, for messages. Readers leave the file's name on what they read."""
    return getattr(raw, "attrs", {}).get("file", "The data")


def no_column(where: str, name: str, setting: str, names: Iterable[Any]) -> InputError:
    names = [str(candidate) for candidate in names]
    if names and names == [numbered(position) for position in range(len(names))]:
        fix = "The file has no header row. Add one"
        if setting.startswith("data."):
            fix += f", set data.columns, or give the column's position, 1 to {len(names)}"
        fix += "."
    elif close := difflib.get_close_matches(name, names, n=1):
        fix = f'Did you mean "{close[0]}"?'
    else:
        fix = f"The columns are {listed(names)}."
    return InputError(f'{where}: there is no column "{name}" ({setting}). {fix}')


def listed(values: Iterable[object], most: int = 12) -> str:
    quoted = [f'"{str(value)[:60]}"' for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def flatten(raw: Raw) -> np.ndarray:
    try:
        values = raw.toarray() if is_sparse(raw) else np.asarray(raw)
        values = values if values.dtype.kind in "iuf" else values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The rows must be numbers, all of one length: {error!s:.200}") from None
    if values.ndim < 2:
        raise InputError(f"The data has the shape {values.shape}. Give it a row per example: [rows, values].")
    return values.reshape(len(values), math.prod(values.shape[1:]))
