"""Rows that a program hands over, in any of the forms that Python holds them in."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from .raw import Raw, find, find_all, is_sparse, listed, name_key

Record = Mapping[Any, Any]


def is_table(data: Any) -> bool:
    """Whether the data has named columns: a DataFrame, a dict of columns or a list of dicts."""
    if is_sparse(data):  # one of scipy's formats is a dict
        return False
    return isinstance(data, pd.DataFrame | Mapping) or is_records(data)


def as_rows(data: Any, wanted: Iterable[str | None] = ()) -> Raw:
    """The data as a DataFrame, an array or a sparse matrix. An index that has a `wanted` name becomes a column too."""
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        return _with_index_columns(data, wanted)
    if is_sparse(data):
        return data.tocsr()
    try:
        if isinstance(data, Mapping):
            return _from_columns(data)
        return _from_records(data) if is_records(data) else np.asanyarray(data)
    except ValueError as error:
        raise InputError(f"The rows must all be of one length: {error}") from None


def is_records(data: Any) -> bool:
    """Whether the data is a list of dicts."""
    is_list = isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim == 1)
    return is_list and len(data) > 0 and all(isinstance(row, Mapping) for row in data)


def with_same_keys(records: Sequence[Record], needed: Collection[str] | None) -> Sequence[Record]:
    """The records with each key spelt in one way. One that lacks a `needed` key of another is refused.

    Put in one table, it would get a gap there, and so an answer that it doesn't get alone. None needs every key.
    """
    if all(record.keys() == records[0].keys() for record in records):
        return records
    spellings: dict[str, Any] = {}
    respelled = [_respelled(record, spellings) for record in records]
    keys = list(dict.fromkeys(key for record in respelled for key in record))
    required = keys if needed is None else list(find_all(keys, needed).values())
    for number, record in enumerate(respelled):
        if absent := [key for key in required if key not in record]:
            raise InputError(
                f"The data, row {number}: there is no column {listed(absent)} (the model needs it in every row). "
                "For a gap, give it the value null, or None."
            )
    return respelled


def _respelled(record: Record, spellings: dict[str, Any]) -> Record:
    """Spell each key as the first record with it did. Keys such as T and t, which this record tells apart, stay."""
    uses = Counter(map(name_key, record))
    return {
        spellings.setdefault(name_key(key), key) if uses[name_key(key)] == 1 else key: cell
        for key, cell in record.items()
    }


def _from_records(records: Sequence[Record]) -> pd.DataFrame:
    names = dict.fromkeys(name for record in records for name in record)
    return pd.DataFrame({name: _column([record.get(name) for record in records]) for name in names})


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if not any(pd.api.types.is_list_like(cells) for cells in columns.values()):
        return _from_records([columns])
    return pd.DataFrame({name: _column(cells) if isinstance(cells, list) else cells for name, cells in columns.items()})


def _column(cells: list[Any]) -> Any:
    """Whole numbers stay exact. Beside a gap pandas would make them floats, in which long ids collide."""
    as_written = pd.Series(cells, dtype=object)
    if pd.api.types.infer_dtype(as_written, skipna=True) == "integer" and as_written.hasnans:
        return as_written.array
    return as_written.infer_objects().array


def _with_index_columns(frame: pd.DataFrame, wanted: Iterable[str | None]) -> pd.DataFrame:
    levels = [level for level in frame.index.names if level is not None]
    if not levels:
        return frame
    for name in wanted:
        level = find(levels, name)
        if level is not None and find(frame.columns, name) is None:
            frame = frame.copy(deep=False)
            frame.insert(0, level, frame.index.get_level_values(level))
    return frame
