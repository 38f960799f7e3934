"""Reading JSON Lines: a record on each line, whose keys are the columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError
from .. import limits
from ..notes import Notes
from ..raw import chunk_rows, name_key
from .decoding import as_utf8, lines_of
from .frames import STRINGS, check_names
from .header import Expected
from .spelling import EXACT_IN_FLOATS, spell

Record = dict[str, Any]

_CHUNK_CHARACTERS = 16_000_000
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json_lines(path: Path, encoding: str, expected: Expected, notes: Notes) -> Iterator[pd.DataFrame]:
    """A record may leave out its gaps, so the file is read twice: first for the names of its columns."""
    with as_utf8(path, encoding) as plain:
        spellings = _spellings(plain)
        names = list(dict.fromkeys(spellings.values()))
        check_names(names, path.name)

        most = chunk_rows(len(names))
        chunk: dict[int, Record] = {}
        characters = 0
        for number, length, record in _records(plain):
            chunk[number] = record if len(names) == len(spellings) else {spellings[k]: v for k, v in record.items()}
            characters += length
            if len(chunk) == most or characters > _CHUNK_CHARACTERS:
                yield _frame(chunk, names, path)
                chunk = {}
                characters = 0
        if chunk:
            yield _frame(chunk, names, path)


def _spellings(path: Path) -> dict[str, str]:
    """The column of each key. Keys such as "age" and "Age" are one, unless a record holds both."""
    keys: dict[str, None] = {}
    told_apart: set[str] = set()
    previous = None
    for _, _, record in _records(path):
        if record.keys() != previous:
            keys.update(dict.fromkeys(record))
            told_apart.update(key for key, uses in Counter(map(name_key, record)).items() if uses > 1)
            previous = record.keys()
        limits.check_columns(len(keys), path.name)
    firsts: dict[str, str] = {}
    return {key: key if name_key(key) in told_apart else firsts.setdefault(name_key(key), key) for key in keys}


def _records(path: Path) -> Iterator[tuple[int, int, Record]]:
    """Each record, after the number and the length of its line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    for number, line in enumerate(lines_of(path, "utf-8"), start=1):
        if line.isspace():
            continue
        try:
            record = decoder.decode(line.removeprefix("\ufeff"))  # each of several joined files may have this mark
            if not isinstance(record, dict):
                raise ValueError(f"it holds a {type(record).__name__}")
            if _SURROGATE.search(line):
                _check_characters(record)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{path.name}, row {number}: the line can't be read as a JSON record ({cause}). "
                'Write one whole record on each line, as in {"age": 31, "city": "Lyon"}.'
            ) from None
        yield number, len(line), record


def _check_characters(record: Record) -> None:
    try:
        json.dumps(record, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"it holds {error.object[error.start]!a}, which is half of a character") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = pd.Index([key for key, _ in pairs])
        raise ValueError(f'it has the key "{keys[keys.duplicated()][0]}" twice')
    return record


def _frame(chunk: dict[int, Record], names: list[str], path: Path) -> pd.DataFrame:
    rows = pd.Index(list(chunk))
    columns = {name: _column([record.get(name) for record in chunk.values()], rows) for name in names}
    frame = pd.DataFrame(columns, rows)
    frame.attrs["file"] = path.name
    return frame


def _column(cells: list[Any], rows: pd.Index) -> pd.Series:
    """Whole numbers become text, which keeps every digit of a long id."""
    types = set(map(type, cells)) - {type(None)}
    if types & {list, dict}:
        return pd.Series(cells, rows, object)
    fit_floats = (type(cell) is not int or abs(cell) < EXACT_IN_FLOATS for cell in cells)
    if float in types and types <= {int, float} and all(fit_floats):
        return pd.Series(cells, rows, float)
    return pd.Series([None if cell is None else spell(cell) for cell in cells], rows, STRINGS)
