"""One column of a table, read as numbers, dates or categories, whether it came typed or as text."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .. import limits
from ..raw import origin
from ..reading import Reading
from .clock import duration, time_of_day
from .spelling import EITHER_WAY, GAPS, date_orders, is_usable, spell, to_number, to_seconds, value_key

_LABEL_GAPS = GAPS - {"none", "-", "--"}  # these are also the names of classes


class BadCell(InputError):
    """A cell that can't be read. `remedy` holds the data settings that are all but sure to fix it."""

    def __init__(self, message: str, remedy: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy or {}


class Cells:
    """Text is parsed once per distinct value: `texts[codes[row]]` is a row's cell, and a gap is ""."""

    def __init__(self, series: pd.Series, reading: Reading, gaps: frozenset[str] = GAPS) -> None:
        self.series = series
        self.reading = reading
        self._gaps = gaps
        self.name = str(series.name)
        self.decimal = series.attrs.get("decimal") or reading.decimal  # a file may show its own

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[str]]:
        try:
            codes, values = pd.factorize(self.series)
        except TypeError:
            raise InputError(
                f"{self.place()}: the cells hold lists or records. Flatten them, or give the column the type ignore."
            ) from None
        texts = [spell(value) for value in values.tolist()]
        longest = max(map(len, texts), default=0)
        if longest > limits.CELL_CHARACTERS:
            row = int(np.argmax(codes == [len(text) for text in texts].index(longest)))
            raise InputError(
                f"{self.place(row)}: the cell has {longest:,} characters, and the limit is "
                f"{limits.CELL_CHARACTERS:,}. Shorten it, or remove the column."
            )
        texts = ["" if is_gap(text, self.reading, self._gaps) else text for text in texts]
        return np.where(codes < 0, len(texts), codes), [*texts, ""]

    @property
    def codes(self) -> np.ndarray:
        return self._distinct[0]

    @property
    def texts(self) -> list[str]:
        return self._distinct[1]

    @cached_property
    def keys(self) -> list[str]:
        return [value_key(text) for text in self.texts]

    def row_keys(self) -> np.ndarray:
        return np.array(self.keys, object)[self.codes]

    @cached_property
    def plain(self) -> np.ndarray | None:
        """The numbers, if a cast alone reads every cell: the fast path."""
        values: np.ndarray | None
        if self.series.dtype.kind in "iuf":
            values = _as_floats(self.series)
        else:
            values = self._cast() if isinstance(self.series.dtype, pd.StringDtype) else None
        if values is None:
            return None
        usable = is_usable(values)
        if self.reading.missing:
            usable &= ~np.isin(values, [to_number(text) for text in self.reading.missing])
        return values if usable.all() else np.where(usable, values, np.nan)

    def _cast(self) -> np.ndarray | None:
        text = pc.ascii_trim_whitespace(pa.array(self.series))
        if self.decimal == ",":
            if pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".")
        gaps = pa.array([*self._gaps, *map(str.lower, self.reading.missing)], text.type)
        for part in text[:20], text:  # a cast that fails is slow, so it is tried on a few cells first
            try:
                cast = pc.cast(pc.if_else(pc.is_in(pc.ascii_lower(part), gaps), None, part), pa.float64())
            except pa.ArrowInvalid:
                return None
        return cast.to_numpy(zero_copy_only=False)

    @cached_property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.plain) if self.plain is not None else self.where(bool)

    def where(self, test: Callable[[str], object]) -> np.ndarray:
        """Whether each row's text passes the test."""
        return np.array([bool(test(text)) for text in self.texts])[self.codes]

    @cached_property
    def _parsed(self) -> np.ndarray:
        decimal = self.decimal or "."
        # A client may send a model that was trained on 3,14 the text 3.14.
        if decimal == "," and not any("," in text for text in self.texts):
            points = any("." in t and np.isfinite(to_number(t)) and not EITHER_WAY.fullmatch(t) for t in self.texts)
            decimal = "." if points or not pd.api.types.is_string_dtype(self.series.dropna()) else ","
        return np.array([to_number(text, decimal) for text in self.texts])

    def loose_numbers(self) -> np.ndarray:
        """Each row's number, or NaN where it has none."""
        if self.plain is not None:
            return self.plain
        return np.where(is_usable(self._parsed), self._parsed, np.nan)[self.codes]

    def numberlike(self) -> np.ndarray:
        """Whether each cell is a number under either decimal mark."""
        if self.plain is not None:
            return self.present
        return self.where(lambda text: not (np.isnan(to_number(text)) and np.isnan(to_number(text, ","))))

    def numbers(self) -> np.ndarray:
        """Each row's number, or NaN for a gap. Anything else is refused."""
        if self.plain is not None:
            return self.plain
        odd = self.present & np.isnan(self._parsed)[self.codes]
        if odd.any():
            self.refuse_as_number(odd)
        # One cell such as 1,234.5 or 0.5 settles what the comma is; so does a cell too small to need one.
        marked = [text for text in self.texts if "," in text or "." in text]
        unsettled = marked and all(EITHER_WAY.fullmatch(text) for text in marked)
        if self.decimal is None and unsettled:
            self._refuse_text(
                self.where(lambda text: "," in text),
                "could hold a thousands separator or a decimal comma. "
                'Set data.decimal to "." or ",", or save the numbers without commas.',
            )
        return self.loose_numbers()

    def refuse_as_number(self, odd: np.ndarray) -> NoReturn:
        place, text = self._first(odd)
        if self.decimal != "," and np.isfinite(to_number(text, ",")):
            raise BadCell(
                f'{place}: "{text}" has a decimal comma. Save the numbers with a point, or train with '
                'data.decimal set to ",".',
                {"decimal": ","},
            )
        present = int(self.present.sum())
        cause = f'{place}: "{text}" is not a number ({present - odd.sum():,} of {present:,} values are).'
        fix = f'Correct the cell, add "{text}" to data.missing, or give the column another type in data.types.'
        if odd[0] and odd.sum() == 1 and len(odd) > 1:
            raise BadCell(f"{cause} If this is a units row or a second header, remove it. Otherwise: {fix}")
        a_word = not any(character.isdigit() for character in text)
        raise BadCell(f"{cause} {fix}", {"missing": (*self.reading.missing, text)} if a_word else None)

    @cached_property
    def _orders(self) -> dict[str, str]:
        return date_orders(self.texts)

    def loose_dates(self, order: str | None = None) -> np.ndarray:
        """Each row's time in seconds since 1970, or NaN where it has none."""
        order = order or self.reading.date_order
        day_first = order == "day_first" if order else "day_first" in self._orders
        return to_seconds(self.texts, day_first)[self.codes]

    def date_order(self, expected: str | None = None) -> str | None:
        """Whether days or months come first; None if the cells leave no doubt either way."""
        expected = expected or self.reading.date_order
        seen = [order for order in self._orders if order != "either"]
        order = expected or (seen[0] if seen else None)
        other = [found for found in seen if found != order]
        if other:
            self._refuse_text(
                self.where(lambda text: text == self._orders[other[0]]),
                f"is written {other[0].replace('_', ' ')}, but this column's dates are read "
                f"{str(order).replace('_', ' ')}. Write the dates as 2024-01-31, or correct data.date_order.",
            )
        if order is None and "either" in self._orders:
            self._refuse_text(
                self.where(lambda text: text == self._orders["either"]),
                "could be day first or month first. Write the dates as 2024-01-31, or train "
                "with data.date_order set to day_first or month_first.",
            )
        return order

    def dates(self, order: str | None) -> np.ndarray:
        seconds = self.loose_dates(self.date_order(order))
        fix = "Write it as 2024-01-31, add it to data.missing, or remove the row if it holds units."
        self._refuse_text(self.present & np.isnan(seconds), f"is not a date. {fix}")
        return seconds

    @cached_property
    def loose_times(self) -> np.ndarray:
        """Each row's time of day in seconds, or NaN where it has none."""
        return np.array([time_of_day(text) for text in self.texts])[self.codes]

    @cached_property
    def loose_durations(self) -> np.ndarray:
        """Each row's length of time in seconds, or NaN where it has none."""
        return np.array([duration(text) for text in self.texts])[self.codes]

    def seconds(self) -> np.ndarray:
        """Each row's time of day or length of time, or NaN for a gap. Anything else is refused."""
        seconds = np.where(np.isnan(self.loose_times), self.loose_durations, self.loose_times)
        fix = "Write it as 13:45:00, add it to data.missing, or give the column another type in data.types."
        self._refuse_text(self.present & np.isnan(seconds), f"is not a time. {fix}")
        return seconds

    def place(self, position: int | None = None) -> str:
        row = "" if position is None else f", row {self.series.index[position]}"
        return f'{origin(self.series)}{row}, column "{self.name}"'

    def refuse(self, rows: np.ndarray, fault: str) -> None:
        """Refuse the first of the masked rows, if there is one."""
        if rows.any():
            raise InputError(f"{self.place(int(rows.argmax()))}: {fault}")

    def _refuse_text(self, rows: np.ndarray, fault: str) -> None:
        """Like `refuse`, but the message begins with the cell's text."""
        if rows.any():
            place, text = self._first(rows)
            raise BadCell(f'{place}: "{text}" {fault}')

    def _first(self, rows: np.ndarray) -> tuple[str, str]:
        position = int(rows.argmax())
        return self.place(position), self.texts[self.codes[position]][:60]


def _as_floats(numbers: pd.Series) -> np.ndarray:
    """A copy, with NaN for a gap. Only pandas' own types have other gaps, which take a second pass."""
    if isinstance(numbers.dtype, np.dtype):
        return numbers.to_numpy().astype(np.float64)
    return numbers.to_numpy(np.float64, na_value=np.nan)


def is_gap(text: str, reading: Reading, gaps: frozenset[str] = GAPS) -> bool:
    return text.casefold() in gaps or (bool(reading.missing) and value_key(text) in _keys_of(reading.missing))


@lru_cache
def _keys_of(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(value_key(text.strip()) for text in texts)


def written_cells(series: pd.Series) -> Cells:
    """Names and ids as cells, in which no word means a gap."""
    return Cells(series, Reading(), gaps=frozenset())


def label_cells(labels: Any, reading: Reading) -> Cells:
    """Labels as cells, in which fewer words mean a gap than in other columns."""
    series = labels if isinstance(labels, pd.Series) else pd.Series(labels, name="label")
    first = series.dropna()[:1] if series.dtype.kind == "O" and not isinstance(series.dtype, pd.StringDtype) else ()
    if any(isinstance(label, list | tuple | np.ndarray) for label in first):
        series = series.astype(object).map(_tags_joined)
    kept = {label.strip().casefold() for label in reading.keep_labels}
    return Cells(series, reading, _LABEL_GAPS - kept)


def _tags_joined(label: object) -> object:
    """Parquet and JSON may hold a row's tags as a list."""
    return "|".join(map(spell, label)) or "none" if isinstance(label, list | tuple | np.ndarray) else label
