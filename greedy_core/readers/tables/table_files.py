"""Reading text tables, a chunk of rows at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..notes import Notes
from .decoding import as_utf8, blocks_of, lines_of, wrong_encoding
from .frames import check_names, frame_of_batch
from .header import Expected, Header, find_header
from .text_rows import batches_below

_OPENING_BLOCKS = 4
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)


def read_text(path: Path, encoding: str, expected: Expected, notes: Notes) -> Iterator[pd.DataFrame]:
    """Every cell stays text: a library's guesses at types and headers change what users wrote."""
    header = read_header(path, encoding, expected)
    with as_utf8(path, encoding) as plain:
        yield from rows_below(header, batches_below(header, plain), path, notes)
        if len(header.names) == 1:
            _note_blank_lines(plain, header, notes)


def read_header(path: Path, encoding: str, expected: Expected) -> Header:
    opening = "".join(islice(blocks_of(path, encoding), _OPENING_BLOCKS))
    if "\0" in opening.partition("\n")[0]:
        raise wrong_encoding(path.name, encoding)
    if not opening.strip():
        raise InputError(f"{path.name} is empty.")
    return find_header(opening, expected, path.name)


def rows_below(header: Header, batches: Iterable[pa.RecordBatch], path: Path, notes: Notes) -> Iterator[pd.DataFrame]:
    """Chunks of a table from batches of text, which have a column more than it, to catch cells beyond its end.

    An empty row is kept if a filled one follows it. Those at the end are what a spreadsheet leaves behind.
    """
    check_names(header.names, path.name)
    titles = [f'{path.name}, "{title}"' for title in header.titles]
    notes.tally("Rows above the table were skipped", len(titles), titles)
    row = header.skip + 1
    waiting: list[pd.Index] = []  # the empty rows since the last filled one
    for batch in batches:
        frame, filled = _checked(batch, header, path, row, notes)
        row += len(batch)
        end = np.flatnonzero(filled)[-1] + 1 if filled.any() else 0
        if end:
            _check_last_row(frame.iloc[end - 1].fillna("").tolist(), f"{path.name}, row {frame.index[end - 1]}")
            yield from (frame.reindex(rows) for rows in waiting)
            yield frame.iloc[:end]
            waiting = []
        if end < len(frame):
            waiting.append(frame.index[end:])
    for rows in waiting:
        notes.tally("Empty rows below the table were skipped", len(rows), (f"{path.name}, row {n}" for n in rows))


def _checked(
    batch: pa.RecordBatch, header: Header, path: Path, first_row: int, notes: Notes
) -> tuple[pd.DataFrame, np.ndarray]:
    """The batch's rows, and whether each has anything in it."""
    *columns, beyond = batch.columns
    overlong = _filled(beyond)
    filled = overlong
    for column in columns:
        filled = filled | _filled(column)
        if filled.all():
            break
    short = filled & _mask(columns[-1].is_null())
    ragged = short | overlong
    if ragged.any():
        raise InputError(
            f"{path.name}, row {first_row + ragged.argmax()}: the row has {'fewer' if short[ragged][0] else 'more'} "
            f"cells than the table's {len(columns)} columns. Check its separators and quotes, remove any notes below "
            "the table, and see that the file is not truncated."
        )

    cells = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    if not filled.all():
        cells = [pc.if_else(filled, column, None) for column in cells]
    frame = frame_of_batch(pa.record_batch(cells, names=header.names), path, first_row)
    frame.attrs |= {"headerless": not header.found, "decimal": header.decimal}

    spaces_only = ~filled & _mask(batch.column(1).is_null()) & _mask(pc.match_substring_regex(columns[0], r"^\s+$"))
    rules = ~filled & _mask(pc.match_substring(columns[0], "---"))
    layout = rules | _repeats_header(columns, header, path, first_row)
    places = (f"{path.name}, row {row}" for row in frame.index[layout])
    notes.tally("Ruled lines and repeats of the header were skipped", layout.sum(), places)
    rows = ~(spaces_only | layout)
    return (frame, filled) if rows.all() else (frame[rows], filled[rows])


def _repeats_header(columns: list[pa.Array], header: Header, path: Path, first_row: int) -> np.ndarray:
    """Files that were joined end to end have a header each. Numbered columns and lone ones could match by chance."""
    names = _as_names(pa.array(header.names))
    all_names = np.full(len(columns[0]), header.found and len(columns) > 1 and not header.names[0].isdigit())
    for column in columns:
        if not all_names.any():
            return all_names
        all_names &= _mask(pc.is_in(_as_names(column), names))
    rows = np.flatnonzero(all_names)
    cells = np.array([_as_names(column.take(rows)).to_pylist() for column in columns], str).T
    expected = np.array(names.to_pylist())
    in_order = (cells == expected).all(axis=1)
    reordered = ~in_order & (np.sort(cells) == np.sort(expected)).all(axis=1)
    if reordered.any():
        raise InputError(
            f"{path.name}, row {first_row + rows[reordered][0]}: the header is repeated with its columns in another "
            "order, so the cells below it would land in the wrong ones. Keep each table as a file, in one folder."
        )
    all_names[rows] = in_order
    return all_names


def _as_names(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim(cells, " \ufeff"))


def _check_last_row(cells: list[str], place: str) -> None:
    if "" in cells and _TOTAL.fullmatch(next(cell for cell in cells if cell)):
        raise InputError(f"{place}: this is a row of totals, not an example. Remove it.")


def _note_blank_lines(path: Path, header: Header, notes: Notes) -> None:
    """With one column, a blank line may have been meant as a row with an empty cell."""
    blank = 0
    for number, line in enumerate(islice(lines_of(path, "utf-8"), header.skip, None), start=header.skip + 1):
        if line.isspace():
            blank += 1
        elif blank:
            fix = 'In a table of one column, write an empty cell as "" or NA to keep its row.'
            notes.tally("Blank lines were skipped", blank, [f"{path.name}, line {number - blank}"], fix)
            blank = 0


def _filled(column: pa.Array) -> np.ndarray:
    return _mask(pc.not_equal(pc.utf8_trim(column, " \t\xa0-"), ""))


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
