"""The ways in which people write gaps, numbers and dates."""

import datetime
import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

GAPS = frozenset(
    {"", "?", "-", "--", "—", "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n", "#n/a", "#div/0!", "#value!"}
)
EXACT_IN_FLOATS = 2**53  # whole numbers from here on lose their last digits
LARGEST_NUMBER = np.float64(1e150)  # beyond it squares overflow, and a value is a stand-in for infinity
_TYPOGRAPHY = str.maketrans("‘’“”–", "''\"\"-")
FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}

_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)", re.ASCII)
_PRINTED_FLOAT = re.compile(r"[-+]?\d(\.\d+)?e[-+]\d\d+")  # as numpy.savetxt writes every number
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_SPACED = re.compile(r"[-+]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2})*(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
EITHER_WAY = re.compile(r"\W{0,3}[1-9]\d{0,2}[.,]\d{3}\W{0,3}")  # 1,234: a thousand and more, or one and a bit
DECIMAL = {
    ".": re.compile(r"\W{0,3}\d[\d, ]*\.\d+\W{0,3}"),
    ",": re.compile(r"\W{0,3}\d[\d.\s]*,\d+\W{0,3}"),
}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)((?:,?[ T].*)?)")
_ZONE_NAME = re.compile(r"(GMT|UTC)(?=[-+]\d)")  # after which pandas reads an offset with the opposite sign
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d")
_CLEAR_DATE = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?([ T].*)?|\d{{4}}-(0[1-9]|1[012])|([a-z]{{3,9}},? )?"
    rf"(\d\d?(st|nd|rd|th|\.)?[- /]?{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?\b),?[- /]?(\d{{4}}|\d\d)(,? .*)?"
    rf"|{_MONTH}[- ]\d{{4}}",
    re.IGNORECASE,
)


def spell(value: object) -> str:
    """A typed value as a text file would hold it."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return str(value).strip()


def is_usable(numbers: np.ndarray) -> np.ndarray:
    """Whether each value is a number to compute with. NaN and infinity are gaps."""
    return np.abs(numbers) <= LARGEST_NUMBER if numbers.itemsize > 4 else np.isfinite(numbers)


def value_key(text: str) -> str:
    """What identifies a category: 007 is 7 and yes is True, since other readers turn one into the other."""
    if _PLAIN.fullmatch(text):
        return (text.lstrip("0") or "0") if text.isdigit() else spell(float(text))
    key = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())
    return FLAGS.get(key, key)


def digits_key(text: str) -> str:
    """Like `value_key`, but numbers that differ in their digits differ: 1.1 and 1.10, or 007 and 7. 1.0 is still 1."""
    if not _PLAIN.fullmatch(text) or _PRINTED_FLOAT.fullmatch(text):
        return value_key(text)
    return re.sub(r"\.0*$", "", text.removeprefix("+")).lower()


def to_number(text: str, decimal: str = ".") -> float:
    """The number that `text` spells, as a spreadsheet would read it, or NaN."""
    if decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    scale = 1
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if text.endswith("%"):
        text = text[:-1].rstrip()
        scale = 100
    text = _CURRENCY.sub(r"\1", text)
    if _SPACED.fullmatch(text):
        text = re.sub("[ '’]", "", text)
    elif _GROUPED[decimal].fullmatch(text):
        text = text.replace("," if decimal == "." else ".", "")
    text = text.replace(decimal, ".")
    return float(text) / scale if _PLAIN.fullmatch(text) else math.nan


def date_orders(texts: Sequence[str]) -> dict[str, str]:
    """An example of each of: "day_first", "month_first", and "either" for a date that could be both."""
    examples: dict[str, str] = {}
    for text in texts:
        match = _DAY_AND_MONTH.fullmatch(text)
        if match is None or int(match[1]) == int(match[3]):
            continue
        if int(match[1]) > 12:
            examples.setdefault("day_first", text)
        elif int(match[3]) > 12:
            examples.setdefault("month_first", text)
        else:
            examples.setdefault("either", text)
    return examples


def to_seconds(texts: Sequence[str], day_first: bool) -> np.ndarray:
    """Seconds since 1970 in UTC, or NaN for what is not a date."""
    clear = [_year_first(_ZONE_NAME.sub("", text), day_first) for text in texts]
    if not any(clear):
        return np.full(len(texts), np.nan)
    moments = pd.to_datetime(pd.Series(clear, dtype=object), format="mixed", errors="coerce", utc=True)
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
    second = pd.Timedelta(seconds=1).as_unit("s")
    return ((moments - epoch) / second).to_numpy(float)


def _year_first(text: str, day_first: bool) -> str | None:
    if match := _DAY_AND_MONTH.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else ("20" if match[4] < "69" else "19") + match[4]
        version_number = match[2] == "." and len(match[4]) == 2 and len(day + month) < 4
        return None if version_number else f"{year}-{month:0>2}-{day:0>2}{match[5].lstrip(',')}"
    return text if _CLEAR_DATE.fullmatch(text) or _COMPACT.fullmatch(text) else None
