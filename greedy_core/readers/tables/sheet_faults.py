"""Finding the cells of a workbook that show no true value, and that its reader would give as gaps or as zeros."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from ...errors import InputError
from .header import Expected, Header
from .spelling import GAPS

_FORMULA_OR_ERROR = re.compile(rb"""<(?:\w+:)?f[\s/>]|\st=["']e["']""")
_ADDRESS = re.compile(r"([A-Z]+)\d+")


@dataclass(frozen=True)
class _Cell:
    row: int  # from 1
    column: int  # from 0
    has_formula: bool
    is_error: bool
    stored: str | None


def check_cells(path: Path, sheet: str, header: Header, first_column: int, expected: Expected) -> None:
    """Refuse a formula that was never worked out, or an error such as #REF!, in a column that is read."""
    with ZipFile(path) as archive:
        book = ElementTree.fromstring(_part(archive, "xl/workbook.xml"))
        xml = _part(archive, _sheet_part(archive, book, sheet))
    if not _FORMULA_OR_ERROR.search(xml):
        return
    # Programs that can't work a formula out may store 0 for it, and ask for all to be worked out on opening.
    is_stale = any(settings.get("fullCalcOnLoad") in ("1", "true") for settings in book.findall("{*}calcPr"))
    is_stale = is_stale and all(cell.stored in ("0", None) for cell in _cells(xml) if cell.has_formula)

    needed = {column: name for column, name in enumerate(header.names, first_column) if expected.needs(name)}
    for cell in _cells(xml):
        if cell.row <= header.skip or cell.column not in needed:
            continue
        place = f'{path.name}, row {cell.row}, column "{needed[cell.column]}"'
        if cell.has_formula and (cell.stored is None or is_stale):
            raise InputError(
                f"{place}: the cell's formula has no stored value. Open the workbook in a spreadsheet program and "
                "save it, which works its formulas out."
            )
        if cell.is_error and str(cell.stored).casefold() not in GAPS:
            raise InputError(f"{place}: the cell shows the error {cell.stored}. Correct it, or empty it.")


def _part(archive: ZipFile, name: str) -> bytes:
    """The names of a workbook's parts may be in any letter case."""
    names = {written.lower().replace("\\", "/"): written for written in archive.namelist()}
    return archive.read(names[name.lower()])


def _sheet_part(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    links = ElementTree.fromstring(_part(archive, "xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    entries = {entry.get("name"): entry for entry in book.iterfind("{*}sheets/{*}sheet")}
    link = next(value for key, value in entries[sheet].items() if key.endswith("}id"))
    return PurePosixPath("/xl", targets[link]).as_posix().lstrip("/")


def _cells(xml: bytes) -> Iterator[_Cell]:
    """A row or a cell that doesn't give its address follows the one before it."""
    number = 0
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        number = int(row.get("r", number + 1))
        column = -1
        for cell in row.iterfind("{*}c"):
            address = _ADDRESS.fullmatch(cell.get("r", ""))
            column = column_number(address[1]) - 1 if address else column + 1
            stored = cell.findtext("{*}v", cell.findtext("{*}is"))
            if stored == "" and cell.get("t") not in ("str", "inlineStr"):  # only a formula of text can give ""
                stored = None
            yield _Cell(number, column, cell.find("{*}f") is not None, cell.get("t") == "e", stored)
        row.clear()


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
