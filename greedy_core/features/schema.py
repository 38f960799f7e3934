"""Choosing each column's type from the training rows."""

import re
from typing import Literal

import numpy as np

from ..errors import InputError
from ..readers.raw import listed, name_key
from ..readers.tables.cells import Cells
from ..readers.tables.clock import is_clearly_duration
from ..readers.tables.spelling import digits_key
from .columns import MOST_LEVELS, Category, Clock, Column, Date, Number
from .text import Text, is_wordy

ColumnType = Literal["number", "category", "flag", "date", "time", "duration", "text", "ignore"]

EMPTY = "was dropped: every cell is missing."
CONSTANT = "was dropped: it is constant."

_ID_NAME = re.compile(r"(.* )?(id|key|uuid|index|row|no|number)|unnamed: 0|column 1|[a-z]{4,}(?<!pa)id")


def fit_column(cells: Cells, declared: ColumnType | None) -> tuple[Column | None, str | None]:
    """The column's encoding, or None if it can tell nothing; and what the user should know of it."""
    if not cells.present.any():
        return None, EMPTY
    kind = declared or infer_type(cells)
    if kind == "number":
        distinct = _distinct(cells.loose_numbers())
        if len(distinct) > 1 and distinct != [0, 1]:
            hint = "looks like an id. If it is one, set data.id, or give it the type ignore in data.types."
            return Number.fit(cells.name, cells.loose_numbers()), None if declared or not looks_like_id(cells) else hint
        cells.numbers()  # refuses odd cells, which must not become levels
    elif kind == "date":
        if len(_distinct(cells.loose_dates())) > 1:
            return Date.fit(cells), None
        cells.dates(None)  # likewise
    elif (kind == "time" or kind == "duration") and len(_distinct(cells.seconds())) > 1:
        return Clock.fit(cells, kind), None
    elif kind == "text":
        return Text.fit(cells), None
    return _fit_levels(cells, kind, declared is not None)


def _fit_levels(cells: Cells, kind: ColumnType, declared: bool) -> tuple[Column | None, str | None]:
    column = Category.fit(cells, numeric=kind == "number" and cells.plain is not None)
    values_seen = [level for level in column.levels if level]
    if kind == "flag" and len(values_seen) > 2:
        raise InputError(
            f"{cells.place()}: a flag has two values, but this has {listed(values_seen)}. "
            "Give it the type category in data.types."
        )
    if column.shares[0] == 1 and column.keys:
        return None, CONSTANT
    if column.shares[-1] > 0.95 or (not declared and looks_like_id(cells)):
        fix = " To learn from it, give it the type text in data.types." if is_wordy(cells) else ""
        return None, f"was dropped: it looks like an id or free text, since its values hardly repeat.{fix}"
    if kind == "category" and not declared and cells.numberlike().sum() > cells.present.sum() / 2:
        words = [cells.texts[code] for code in np.unique(cells.codes[cells.present & ~cells.numberlike()])]
        return column, (
            f"holds numbers and text, such as {listed(words, 3)}, and was read as categories. "
            "If it is a number column, add that text to data.missing."
        )
    merged = _merged_numbers(cells) if kind == "category" else []
    if merged:
        return column, f"has values that are the same number, such as {listed(merged)}, and they share a level."
    return column, None


def _distinct(values: np.ndarray) -> list[float]:
    return np.unique(values[~np.isnan(values)]).tolist()


def _merged_numbers(cells: Cells) -> list[str]:
    """Two values, such as 1.1 and 1.10, that differ in their digits but are one category; or none."""
    first_spelling: dict[str, str] = {}
    for text, key in zip(cells.texts, cells.keys, strict=True):
        first = first_spelling.setdefault(key, text)
        if first != text and digits_key(first) != digits_key(text):
            return [first, text]
    return []


def infer_type(cells: Cells) -> ColumnType:
    """A column of numbers, dates or times with a few odd cells keeps its type, so that those cells are refused."""
    if cells.plain is not None:
        compact_dates = 19_000_000 < np.nanmin(cells.plain) < np.nanmax(cells.plain) < 21_000_000
        return "date" if compact_dates and np.isfinite(cells.loose_dates())[cells.present].all() else "number"
    if _nearly_all(cells, cells.numberlike()):
        return "number"
    dates = np.isfinite(cells.loose_dates("day_first")) | np.isfinite(cells.loose_dates("month_first"))
    if _nearly_all(cells, dates):
        return "date"
    return _clock_type(cells) or "category"


def _clock_type(cells: Cells) -> ColumnType | None:
    times = np.isfinite(cells.loose_times)
    fitting = times | np.isfinite(cells.loose_durations)
    # A short list such as "1 day", "2 days", "never" is a set of categories, with no mistake in it.
    many_values = len(cells.texts) > 20
    if not (fitting[cells.present].all() or (many_values and _nearly_all(cells, fitting))):
        return None
    if (times == fitting).all():
        return "time"
    return "duration" if any(map(is_clearly_duration, cells.texts)) else None


def looks_like_id(cells: Cells) -> bool:
    """Whether every row has a value of its own that is text, a serial number, or a whole number named as an id."""
    rows = len(cells.series)
    if rows < 10 or not cells.present.all():
        return False
    kind = infer_type(cells)
    if kind != "number":
        return kind == "category" and len(set(cells.keys)) > rows  # the keys always include that of a gap
    values = np.unique(cells.loose_numbers())
    if len(values) < rows or (values % 1 != 0).any():
        return False
    return bool(np.ptp(values) < 1.5 * rows or _ID_NAME.fullmatch(name_key(cells.name)))


def looks_like_text(cells: Cells) -> bool:
    """Whether the cells are phrases that vary too much to be categories. Only a spec can make them text."""
    if not cells.present.any() or infer_type(cells) != "category":
        return False
    values = len(set(cells.keys) - {""})
    varied = values > MOST_LEVELS or (values >= 10 and values > cells.present.sum() / 5)
    return bool(varied) and is_wordy(cells)


def _nearly_all(cells: Cells, fitting: np.ndarray) -> bool:
    """Whether the cells that don't fit are mistakes: few rows, or a few words such as "unknown" among many values."""
    odd = cells.present & ~fitting
    share = odd.sum() / cells.present.sum()
    values = len(np.unique(cells.codes[fitting]))
    words = len(np.unique(cells.codes[odd]))
    return share <= 0.03 or (odd.sum() <= 2 and share < 1 / 3) or values >= 5 * words
