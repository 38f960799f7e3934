"""Reading one sheet of an Excel workbook as the text table that it would be saved as."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ...errors import InputError
from .. import limits
from ..notes import Notes
from ..opening import open_archive, readable
from ..raw import chunk_rows, listed, name_key
from .header import OPENING_LINES, Expected, Header, header_among
from .sheet_faults import check_cells, column_number
from .spelling import spell
from .table_files import rows_below

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s/>]")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)""")
_INSTEAD = "Save the table as CSV or Parquet."


def read_workbook(path: Path, encoding: str, expected: Expected, notes: Notes) -> Iterator[pd.DataFrame]:
    with readable(path, CalamineError):
        _check_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _data_sheet(workbook, expected, path, notes)

    header = _header_of(sheet, expected, path)
    with readable(path, SyntaxError, KeyError):
        check_cells(path, sheet.name, header, sheet.start[1] if sheet.start else 0, expected)
    if any(isinstance(cell, float) and not cell.is_integer() for row in sheet.iter_rows() for cell in row):
        header = replace(header, decimal=".")
    yield from rows_below(header, _batches(_rows(sheet, header, path, notes), sheet, header), path, notes)


def _header_of(sheet: CalamineSheet, expected: Expected, path: Path) -> Header:
    opening = [[spell(cell) for cell in row] for row in islice(sheet.iter_rows(), OPENING_LINES)]
    return header_among(opening, "\t", expected, path.name)


def _data_sheet(workbook: CalamineWorkbook, expected: Expected, path: Path, notes: Notes) -> CalamineSheet:
    """The first visible sheet among those that look most like the data. A cover page often comes before it."""
    sheets = (
        workbook.get_sheet_by_name(about.name)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    )
    chosen = None
    best = (-1, False)
    sheets_by_names: dict[frozenset[str], list[str]] = {}
    for sheet in (sheet for sheet in sheets if sheet.height):
        sheets_by_names.setdefault(_names_of(sheet, expected, path), []).append(sheet.name)
        if (likeness := _likeness(sheet, expected)) > best:
            chosen, best = sheet, likeness
    if chosen is None:
        raise InputError(f"{path.name} is empty.")
    names = _names_of(chosen, expected, path)
    if names and len(sheets_by_names[names]) > 1:
        raise InputError(
            f"{path.name}: the sheets {listed(sheets_by_names[names])} have the same columns, and only one sheet is "
            "read. Hide the others, or save each as a file of its own, in one folder."
        )
    others = [f'{path.name}, "{name}"' for name in workbook.sheet_names if name != chosen.name]
    notes.tally("Other sheets were skipped", len(others), others, "To read one, save it as a file of its own.")
    return chosen


def _names_of(sheet: CalamineSheet, expected: Expected, path: Path) -> frozenset[str]:
    """The keys of the names in the sheet's header, if it has one and some rows below it."""
    if sheet.width > limits.COLUMNS:
        return frozenset()
    header = _header_of(sheet, Expected(expected.names), path)
    has_rows = sheet.end is not None and sheet.end[0] >= header.skip
    return frozenset(map(name_key, header.names)) if header.found and has_rows else frozenset()


def _likeness(sheet: CalamineSheet, expected: Expected) -> tuple[int, bool]:
    """How many of the expected names a row of the sheet holds, and whether the sheet is more than a list."""
    known = set(map(name_key, expected.names))
    opening = islice(sheet.iter_rows(), OPENING_LINES)
    names = max(len(known.intersection(map(name_key, row))) for row in opening)
    return names, sheet.height > 1 and sheet.width > 1


def _rows(sheet: CalamineSheet, header: Header, path: Path, notes: Notes) -> Iterator[list]:
    """The rows below the header. A cell that is merged down several rows gives its value to each, as it appears to."""
    first_column = sheet.start[1] if sheet.start else 0
    merges: dict[int, dict[int, int]] = {}  # by its first row and its column, the last row of each
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if header.skip <= top < bottom and 0 <= left - first_column < sheet.width:
            merges.setdefault(top, {})[left - first_column] = bottom
            notes.tally("Merged cells gave their value to each of their rows", examples=[f"{path.name}, row {top + 1}"])
    carried: dict[int, tuple[object, int]] = {}  # by column, a value and the last row that gets it
    for number, row in islice(enumerate(sheet.iter_rows()), header.skip, None):
        for column, bottom in merges.get(number, {}).items():
            carried[column] = row[column], bottom
        cells: list = list(row)
        for column, (value, bottom) in carried.items():
            if number <= bottom:
                cells[column] = value
        yield cells


def _batches(rows: Iterator[list], sheet: CalamineSheet, header: Header) -> Iterator[pa.RecordBatch]:
    while chunk := list(islice(rows, chunk_rows(sheet.width))):
        columns = [pa.array(map(spell, cells), pa.string()) for cells in zip(*chunk, strict=True)]
        if len(columns) == len(header.names):
            columns.append(pa.nulls(len(chunk), pa.string()))  # nothing lies beyond the table
        yield pa.record_batch(columns, names=[str(position) for position in range(len(columns))])


def _check_size(path: Path) -> None:
    """A sheet is held whole, as a grid with each shared text copied into its cells, so it is measured first."""
    with open_archive(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
        _check_bytes(sum(part.file_size for part in parts), path)
        contents = {}
        for part in parts:
            with archive.open(part) as stream:
                contents[part.filename.lower()] = stream.read(part.file_size + 1)  # which also tests its checksum
    shared = contents.pop("xl/sharedstrings.xml", b"")
    lengths = [len(text) for text in _SHARED_TEXT.split(shared)[1:]]
    for xml in contents.values():
        _check_extent(xml, path)
        used = map(int, _SHARED_CELL.findall(xml))
        _check_bytes(sum(lengths[index] for index in used if index < len(lengths)), path)


def _check_bytes(size: int, path: Path) -> None:
    if size > limits.WORKBOOK_BYTES:
        raise InputError(
            f"{path.name} unpacks to {size:,} bytes, and the limit for a workbook is {limits.WORKBOOK_BYTES:,}. "
            f"{_INSTEAD}"
        )


def _check_extent(xml: bytes, path: Path) -> None:
    letters = {b"A"}
    rows = 0
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        rows = max(rows, int(cell[2]))
    last = max(letters, key=lambda name: (len(name), name))
    if rows * column_number(last.decode()) > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{path.name}: a sheet reaches to column {last.decode()} and row {rows:,}, and the limit for a workbook "
            f"is {limits.WORKBOOK_CELLS:,} cells. Clear any stray cell out there. Otherwise: {_INSTEAD}"
        )
