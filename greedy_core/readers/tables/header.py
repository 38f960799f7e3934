"""Finding the separator, the header and the first row of data in the opening lines of a text table."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from .. import limits
from ..raw import find, name_key, numbered
from .quotes import Splitter
from .spelling import DECIMAL, EITHER_WAY, GAPS, to_number

OPENING_LINES = 60
_SEPARATORS = ("\t", ";", "|", ",")  # in a tie, commas are the likeliest to be part of the text


@dataclass(frozen=True)
class Expected:
    """What the spec or the model knows of a file's columns."""

    names: Collection[str] = ()  # a row that holds one of these is the header
    columns: tuple[str, ...] | None = None  # of a file that has no header
    optional: str | None = None  # one of `columns` that such a file may lack
    family: str | None = None  # of the data, where a folder holds both tables and pictures
    ignored: Collection[str] = ()
    shape: tuple[int, ...] | None = None  # of a row, where the spec gives it
    lists: Mapping[str, int] | None = None  # the lengths of a model's list columns; None if no model reads the table

    def needs(self, name: str) -> bool:
        """Whether anything reads this column."""
        if self.lists is not None:
            return find(self.names, name) is not None
        return find(self.ignored, name) is None

    def spreads(self, name: str) -> bool:
        """Whether lists that turn up in this column become columns of their own."""
        return self.lists is None and self.needs(name)


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    skip: int  # rows above the data
    found: bool  # whether the names come from the file
    decimal: str | None  # the decimal mark, if the opening rows show it
    titles: list[str]  # the rows above the table that have something in them


def find_header(opening: str, expected: Expected, file: str) -> Header:
    tables = {mark: _split(opening, mark) for mark in _SEPARATORS}
    known = _known_names(expected)
    separator = max(_SEPARATORS, key=lambda mark: _fit(tables[mark], known))
    return header_among(tables[separator], separator, expected, file)


def header_among(rows: list[list[str]], separator: str, expected: Expected, file: str) -> Header:
    """Find the header in a table's opening rows, which are already cut into cells."""
    known = _known_names(expected)
    width, _ = _usual_width(rows)
    limits.check_columns(width, file)
    first = _first_row(rows, width, known)
    top = rows[first]
    titles = [" ".join(filter(None, row)) for row in rows[:first] if any(row)]
    below = [row for row in rows[first + 1 :] if len(row) == len(top) and any(row)]
    decimal = _decimal_mark([cell for row in below for cell in row], separator)
    if _is_header(top, below, known, expected.columns is not None):
        names = [name or numbered(position) for position, name in enumerate(top)]
        return Header(separator, _declared(names, expected), first + 1, True, decimal, titles)
    names = _names_without_header([top, *below], expected, file)
    skip = first if titles else 0  # with nothing above them, empty rows are the table's own
    return Header(separator, names, skip, False, decimal, titles)


def _known_names(expected: Expected) -> set[str]:
    names = (*expected.names, *(expected.columns or ()))
    return {name_key(name) for name in names if np.isnan(to_number(name))}


def _names_without_header(rows: list[list[str]], expected: Expected, file: str) -> list[str]:
    width = len(rows[0])
    if expected.columns is None:
        return [numbered(position) for position in range(width)]
    names = list(expected.columns)
    optional = find(names, expected.optional)
    if optional and width == len(names) - 1:
        names.remove(optional)
    trailing_separator = width == len(names) + 1 and not any(row[-1] for row in rows)
    if width != len(names) and not trailing_separator:
        raise InputError(
            f"{file} has no header row and {width} columns, but data.columns names {len(expected.columns)}. "
            "Give the file those columns, or a header row."
        )
    return names


def _split(text: str, separator: str) -> list[list[str]]:
    splitter = Splitter(separator)
    rows: list[list[str]] = []
    position = 0
    while position < len(text) and len(rows) < OPENING_LINES:
        row = splitter.row_at(text, position)
        rows.append([] if text[position] in "\r\n" else [cell.strip() for cell in row.cells])
        position = row.end
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    widths = Counter(len(row) for row in rows if any(row)) or Counter([1])
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / widths.total()


def _fit(rows: list[list[str]], known: set[str]) -> tuple[int, bool, float]:
    """The right separator finds known names, and cuts most rows into as many cells."""
    width, share = _usual_width(rows)
    names = max(len(known.intersection(map(name_key, row))) for row in rows[:20])
    return names, width > 1, share


def _first_row(rows: list[list[str]], width: int, known: set[str]) -> int:
    """Titles and notes above a table fill few cells of their rows."""
    matches = [len(known.intersection(map(name_key, row))) for row in rows[:20]]
    if max(matches) >= 2:
        return matches.index(max(matches))
    for index, row in enumerate(rows[:20]):
        filled = [cell for cell in row if cell]
        numbers = any(np.isfinite(to_number(cell)) for cell in filled)
        if filled and len(row) >= width and (len(filled) > width / 2 or numbers or matches[index]):
            return index
    return next((index for index, row in enumerate(rows) if any(row)), 0)


def _is_header(row: list[str], below: list[list[str]], known: set[str], columns_given: bool) -> bool:
    columns = [[other[position] for other in below] for position in range(len(row))]
    all_recur = all(cell in column for cell, column in zip(row, columns, strict=True))
    names = len(known.intersection(map(name_key, row)))
    if names > 1 or (names and not all_recur):
        return True
    if row == [str(position) for position in range(len(row))] and len(row) >= 2:
        return len(row) > 2  # pandas numbers the columns that have no names
    if _are_evenly_spaced(row) and not any(map(_are_evenly_spaced, below[:3])):
        return True  # the times or the wavelengths of a series
    like_data = 0
    like_names = 0
    for cell, column in zip(row, columns, strict=True):
        values = [value for value in column if value.casefold() not in GAPS]
        if values and sum(map(_is_number, values)) > 0.8 * len(values):
            if cell.casefold() in GAPS or _is_number(cell):
                like_data += 1
            else:
                like_names += 1
        elif cell in values:
            like_data += 1
    if columns_given:
        return like_names > like_data
    return like_names > 0 or (not like_data and bool(below or not any(map(_is_number, row))))


def _are_evenly_spaced(row: list[str]) -> bool:
    steps = np.diff([to_number(cell.replace(",", ".")) for cell in row if _is_number(cell)])
    return len(steps) >= 15 and bool(steps[0]) and bool(np.allclose(steps, steps[0], rtol=0.05, atol=0))


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """Between commas, a quoted "1,2" is as likely a list as a number, so it settles nothing."""
    clear = [cell for cell in cells[:5_000] if not EITHER_WAY.fullmatch(cell)]
    marks = [mark for mark in ".," if any(DECIMAL[mark].fullmatch(cell) for cell in clear)]
    return marks[0] if len(marks) == 1 and marks[0] != separator else None


def _is_number(cell: str) -> bool:
    return bool(np.isfinite(to_number(cell)) or np.isfinite(to_number(cell, ",")))


def _declared(names: list[str], expected: Expected) -> list[str]:
    """data.columns replaces a header that shares no name with it."""
    if expected.columns and len(names) == len(expected.columns) and not any(find(names, n) for n in expected.columns):
        return list(expected.columns)
    return names
