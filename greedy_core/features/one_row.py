"""The features of one row of a table, as a service gets them. pandas would take longer than the network does.

`Preprocessor.transform` is the plain form, whose features and notes this must equal. A row that has any cell or name
which needs more than a glance is left to that.
"""

import datetime
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..readers.in_memory import as_rows
from ..readers.notes import Notes
from ..readers.raw import Raw, find
from ..readers.reading import Reading
from ..readers.tables.cells import is_gap
from ..readers.tables.spelling import EXACT_IN_FLOATS, spell, to_number
from .columns import Column
from .preprocess import Preprocessor

LONGEST_TEXT = 1000
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)
_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d)?)?", re.ASCII)
_NUMBERS = (int, float, np.integer)
_EPOCH = datetime.datetime(1970, 1, 1)

Row = Mapping[str, Any]


def features_of_row(data: Any, preprocessor: Preprocessor, notes: Notes) -> np.ndarray | None:
    """The features as [1, width], if the data is one simple row. Otherwise None, with the notes as they were."""
    coding = preprocessor.coding
    if coding.kind != "table" or preprocessor.sequence or coding.series:
        return None
    row = _only_row(data)
    if row is None or not _has_plain_names(row):
        return None
    values = []
    for column in coding.columns:
        value = _read(column, row[column.name], preprocessor.reading) if column.name in row else None
        if value is None:
            return None
        values.append(value)

    features = [0.0] * coding.layout.width
    for column, positions, value in zip(coding.columns, coding.positions, values, strict=True):
        assert column.type != "text"
        for position, feature in zip(positions, column.encode_one(value, notes), strict=True):
            features[position] = feature
    if row.keys() - {*coding.names, preprocessor.id, preprocessor.target}:
        preprocessor.note_ignored_columns(list(row), notes)
    return np.array([features], np.float32)


def without_features(data: Any, preprocessor: Preprocessor) -> Raw:
    """What the answer still needs of a row whose features are made: its id and its index."""
    if isinstance(data, pd.DataFrame):
        return as_rows(data, [preprocessor.id])
    record = data[0] if isinstance(data, list) else data
    name = find(record, preprocessor.id, others=preprocessor.columns)
    return None if name is None else as_rows({name: record[name]})


def _only_row(data: Any) -> Row | None:
    """The cells by name, if the data is a DataFrame of one row, a dict, or a list of one dict."""
    if isinstance(data, pd.DataFrame):
        if len(data) != 1 or data.attrs.get("decimal"):
            return None
        names = data.columns.tolist()
        row = dict(zip(names, data.iloc[0].tolist(), strict=True))
        return row if len(row) == len(names) else None
    record = data[0] if isinstance(data, list) and len(data) == 1 else data
    return record if isinstance(record, dict) and all(map(pd.api.types.is_scalar, record.values())) else None


def _has_plain_names(row: Row) -> bool:
    """Whether no two names could be taken for one, and the columns aren't merely counted from 0."""
    return "0" not in row and len({name.strip() for name in row if isinstance(name, str)}) == len(row)


def _read(column: Column, cell: Any, reading: Reading) -> Any:
    """A category's text, or else a number or seconds, with NaN for a gap. None if the cell is not that simple."""
    text = _text(cell, reading)
    if text is None:
        return None
    if column.type == "number":
        return _number(cell, text, reading)
    if column.type == "category":
        is_mistake = column.numeric and text and math.isnan(to_number(text))
        return None if is_mistake else text
    return _seconds(text) if column.type == "date" else None


def _text(cell: Any, reading: Reading) -> str | None:
    """The cell as `Cells.texts` has it."""
    if cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, str):
        text = cell.strip()
    elif isinstance(cell, _NUMBERS) and -EXACT_IN_FLOATS < cell < EXACT_IN_FLOATS:
        text = spell(cell)  # a larger one may have been rounded by pandas
    elif isinstance(cell, datetime.date):
        text = str(cell)
    else:
        return None
    if len(text) > LONGEST_TEXT:
        return None
    return "" if is_gap(text, reading) else text


def _number(cell: Any, text: str, reading: Reading) -> float | None:
    if not text:
        return math.nan
    is_simple = isinstance(cell, float) or (_NUMBER.fullmatch(text) and (reading.decimal != "," or "." not in text))
    if not is_simple:
        return None
    number = float(text)
    return None if any(number == to_number(missing) for missing in reading.missing) else number


def _seconds(text: str) -> float | None:
    if not text:
        return math.nan
    try:
        return (datetime.datetime.fromisoformat(text) - _EPOCH).total_seconds() if _DATE.fullmatch(text) else None
    except ValueError:
        return None
