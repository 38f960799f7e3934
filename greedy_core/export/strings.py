"""Reading strings in a graph: looking them up, and parsing dates and times. A string is known by its value's name."""

import string
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from ..readers.reading import Reading
from ..readers.tables.clock import DAY
from ..readers.tables.spelling import GAPS
from .graph import Graph, element_type
from .tracing import Traced, unless

PLAIN_NUMBER = r"[-+]?0*([0-9]{1,15}(\.[0-9]{0,20})?|\.[0-9]{1,20})"  # a double tells its whole numbers apart
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TYPOGRAPHY = [("'", "\N{RIGHT SINGLE QUOTATION MARK}"), ("-", "\N{EN DASH}"), (" ", "\N{NO-BREAK SPACE}"), (" ", "  ")]
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|(19|20)\d{6}"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
_MINUTES = r":[0-5]\d(:[0-5]\d(\.\d+)?)?"
_TIME_AND_ZONE = rf"[ t]([01]?\d|2[0-3]){_MINUTES}(z|[-+]\d\d(:\d\d)?)?"
_DURATION = rf"(-?\d+ days?,? \+?)?\d+{_MINUTES}"
_DAYS_TO_1970 = 719_469  # from the day before 1 March of the year 0


def tidied(graph: Graph, texts: str) -> str:
    """The texts without their outer spaces, and with A to Z in lower case. A blank one becomes "?", another gap."""
    filled = graph.add("Where", matches(graph, texts, r"\s*"), np.array("?"), texts)
    trimmed, _ = graph.add_many("StringSplit", filled, maxsplit=0, results=2)
    # Any other locale would have to be installed wherever the graph runs.
    return graph.add("StringNormalizer", graph.add("Reshape", trimmed, [-1]), case_change_action="LOWER", locale="C")


def tidied_forms(texts: Iterable[str]) -> list[str]:
    """What `tidied` makes of these texts, in each letter case and typography that they are likely to come in."""
    variants = set(texts)
    for plain, other in _TYPOGRAPHY:
        variants |= {text.replace(plain, other) for text in variants}
    variants |= {unicodedata.normalize(form, text) for text in variants for form in ("NFC", "NFD")}
    cases = (form for text in variants for form in (text, text.lower(), text.upper(), text.title(), text.capitalize()))
    return sorted({form.strip().translate(_ASCII_LOWER) for form in cases})


def looked_up(graph: Graph, texts: str, numbers: Mapping[str, int], default: int) -> Tensor:
    table = {"keys_strings": list(numbers), "values_int64s": list(numbers.values()), "default_int64": default}
    return Traced.of(graph, graph.add("LabelEncoder", texts, domain="ai.onnx.ml", **table), torch.tensor([default]))


def plain_number(graph: Graph, texts: str) -> Tensor:
    """The number that each text spells in digits, or NaN."""
    is_number = matches(graph, texts, PLAIN_NUMBER)
    return torch.where(is_number, _number(graph, graph.add("Where", is_number, texts, np.array(""))), torch.nan)


def date_seconds(graph: Graph, texts: str, name: str, order: str | None, reading: Reading) -> Tensor:
    """Seconds since 1970, or NaN for a gap. With an `order` of day and month, the year may also come last."""
    dates = f"{_YEAR_FIRST}|{_YEAR_LAST}" if order else _YEAR_FIRST
    readable, gaps, odd = _screened(graph, texts, f"({dates})({_TIME_AND_ZONE})?", "1970-01-01", reading)
    date, time = _pieces(graph, readable, " t")
    time, _ = _pieces(graph, time, "z")
    time, east = _pieces(graph, time, "+")
    time, west = _pieces(graph, time, "-")
    within_day = _clock_seconds(graph, time) - _clock_seconds(graph, east) + _clock_seconds(graph, west)

    year, month, day = _calendar_fields(graph, date, day_first=order == "day_first")
    days = _days_since_1970(year, month, day)
    is_real = (month >= 1) & (month <= 12) & (day >= 1) & (days < _days_since_1970(year, month + 1, 1))
    message = f'Column "{name}" holds what is not a date. Write it as 2024-01-31, or as 2024-01-31 13:45:00.'
    return unless(odd | ~is_real, torch.where(gaps, torch.nan, DAY * days + within_day), message)


def clock_seconds(graph: Graph, texts: str, name: str, reading: Reading) -> Tensor:
    """The seconds of a time of day or a length of time, or NaN for a gap."""
    readable, gaps, odd = _screened(graph, texts, _DURATION, "0:00", reading)
    has_days = matches(graph, readable, ".* .*")
    with_days = graph.add("Where", has_days, readable, graph.add("StringConcat", np.array("0 days "), readable))
    days, _, clock = _pieces(graph, with_days, " ", 3)
    seconds = DAY * _number(graph, days) + _clock_seconds(graph, clock)
    message = f'Column "{name}" holds what is not a time. Write it as 13:45:00, or as 2 days 13:45:00.'
    return unless(odd, torch.where(gaps, torch.nan, seconds), message)


def _screened(graph: Graph, texts: str, pattern: str, stand_in: str, reading: Reading) -> tuple[str, Tensor, Tensor]:
    """The texts, with the stand-in for those that don't fit the pattern; the gaps; and the other misfits."""
    tidy = tidied(graph, texts)
    gaps = looked_up(graph, tidy, dict.fromkeys(tidied_forms([*GAPS, *reading.missing]), 1), default=0) == 1
    fits = matches(graph, tidy, pattern)
    return graph.add("Where", fits & ~gaps, tidy, np.array(stand_in)), gaps, ~(fits | gaps)


def _calendar_fields(graph: Graph, date: str, day_first: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The year, month and day. Each way to write them is first brought to the compact one, such as 20240131."""
    first, second, third = (_number(graph, field) for field in _pieces(graph, date, "-/.", 3))
    names_a_month = matches(graph, date, r"\d{4}-\d\d")
    year_first = 10_000 * first + 100 * second + torch.where(names_a_month, 1, third)
    last_year = torch.where(third < 69, third + 2000, torch.where(third < 100, third + 1900, third))
    year_last = 10_000 * last_year + (100 * second + first if day_first else 100 * first + second)
    starts_with_year = matches(graph, date, r"\d{4}.*")
    compact = torch.where(first >= 10_000, first, torch.where(starts_with_year, year_first, year_last))
    return compact // 10_000, compact // 100 % 100, compact % 100


def _days_since_1970(year: Tensor, month: Tensor, day: Tensor | int) -> Tensor:
    """Years are counted from March, so that a leap day is the last of its year."""
    years = torch.where(month <= 2, year - 1, year)
    months = (month + 9) % 12
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 + day - _DAYS_TO_1970


def _clock_seconds(graph: Graph, clock: str) -> Tensor:
    hours, minutes, seconds = (_number(graph, field) for field in _pieces(graph, clock, ":", 3))
    return 3600 * hours + 60 * minutes + seconds


def _number(graph: Graph, texts: str) -> Tensor:
    """Numbers as doubles. An empty text is 0."""
    filled = graph.add("Where", graph.add("Equal", texts, np.array("")), np.array("0"), texts)
    return Traced.of(graph, graph.add("Cast", filled, to=element_type(torch.float64)), torch.zeros(1).double())


def matches(graph: Graph, texts: str, pattern: str) -> Tensor:
    return Traced.of(graph, graph.add("RegexFullMatch", texts, pattern=pattern), torch.tensor([True]))


def _pieces(graph: Graph, texts: str, marks: str, count: int = 2) -> list[str]:
    """The first `count` pieces of each text, which is parted by just one of the `marks`. Absent pieces are empty."""
    others: list[str] = []
    for mark in marks:
        padded = graph.add("StringConcat", texts, np.array(mark * count))
        split, _ = graph.add_many("StringSplit", padded, delimiter=mark, results=2)
        texts, *found = [graph.add("Gather", split, index, axis=1) for index in range(count)]
        others = [graph.add("StringConcat", *pair) for pair in zip(others, found, strict=True)] if others else found
    return [texts, *others]
