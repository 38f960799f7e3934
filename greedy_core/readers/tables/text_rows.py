"""From the text below a table's header to batches of cells, all of which stay text."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from .. import limits
from ..raw import chunk_rows
from .decoding import blocks_of, count_lines, lines_of
from .header import Header
from .quotes import BadQuote, Splitter, TableSplitter, end_of_line

_PART_CHARACTERS = 8_000_000


def batches_below(header: Header, path: Path) -> Iterator[pa.RecordBatch]:
    """The rows of a UTF-8 file. A cell that a row lacks is null, and one more column holds any that it has too many."""
    width = len(header.names)
    cursor = _Cursor(path)
    for _ in range(header.skip):
        cursor.next_row(Splitter(header.separator))
    lines_are_rows = cache(partial(_lines_are_rows, path, cursor.line, header))
    splitter = TableSplitter(header.separator, width, lines_are_rows)

    while cursor.refill():
        end = end_of_line(cursor.text, _PART_CHARACTERS)
        table = _by_arrow(cursor.text[:end], header.separator, width)
        if table is None:
            rows = cursor.rows_up_to(end, splitter)
            while chunk := list(islice(rows, chunk_rows(width))):
                yield _batch(chunk, width)
        else:
            yield from table.to_batches(chunk_rows(width))
            cursor.position = end


class _Cursor:
    """A place in a file, with enough of its text in memory for one part, and for a row that starts at its end."""

    def __init__(self, path: Path) -> None:
        self.text = ""
        self.position = 0
        self._file = path.name
        self._blocks = blocks_of(path, "utf-8")
        self._lines_dropped = 0
        self.refill()

    @property
    def line(self) -> int:
        return self._lines_dropped + count_lines(self.text[: self.position]) + 1

    def refill(self) -> bool:
        """Drop the text that has been read, and read on. Return whether any is left."""
        self._lines_dropped = self.line - 1
        pieces = [self.text[self.position :]]
        while sum(map(len, pieces)) < _PART_CHARACTERS + 2 * limits.LINE_BYTES and (block := next(self._blocks, "")):
            pieces.append(block)
        self.text = "".join(pieces)
        self.position = 0
        if "\0\0" in self.text:
            self.position = self.text.index("\0\0")
            raise InputError(
                f"{self._file}, line {self.line}: the text has a run of NUL bytes, as a crash or a broken copy leaves. "
                "Save the file again, or remove them."
            )
        return bool(self.text)

    def next_row(self, splitter: Splitter) -> list[str]:
        try:
            row = splitter.row_at(self.text, self.position)
        except BadQuote as fault:
            raise InputError(
                f"{self._file}, line {self.line}: {fault}. Put the whole cell in quotes and double those inside it, "
                'as in """Best"" ever", or save the table as Parquet or JSON Lines.'
            ) from None
        self.position = row.end
        return row.cells

    def rows_up_to(self, end: int, splitter: Splitter) -> Iterator[list[str]]:
        """The rows that start before `end`. A blank line is none."""
        while self.position < end:
            if self.text[self.position] in "\r\n":
                self.position += 1
            else:
                yield self.next_row(splitter)


def _lines_are_rows(path: Path, first_line: int, header: Header) -> bool:
    """Whether each line could be a row by itself. A lone column has no separators to tell by, so its suffix does."""
    if len(header.names) == 1:
        return path.suffix.lower() != ".csv"
    lines = filter(str.strip, islice(lines_of(path, "utf-8"), first_line - 1, None))
    return all(line.count(header.separator) == len(header.names) - 1 for line in lines)


def _by_arrow(text: str, separator: str, width: int) -> pa.Table | None:
    """The fast path, for text in which each line is a whole row, and no quote could be read in two ways."""
    content = text.encode()
    if '"' in text:
        cell = f'(?:"(?:[^"\r\n]|"")*"| *(?:[^" \ufeff\r\n{separator}][^\r\n{separator}]*)?)'
        only_clear_cells = rf"\A{cell}(?:[\r\n{separator}]{cell})*\z"
        if not pc.match_substring_regex(pa.array([text]), only_clear_cells)[0].as_py():
            return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:  # a row has too few or too many cells
        return None
    return table.append_column(str(width), pa.nulls(len(table), pa.string()))


def _batch(rows: list[list[str]], width: int) -> pa.RecordBatch:
    lacking = [None] * width
    even = ([*row[:width], *lacking[len(row) :], "".join(row[width:])] for row in rows)
    columns = [pa.array(cells, pa.string()) for cells in zip(*even, strict=True)]
    return pa.record_batch(columns, names=[str(position) for position in range(width + 1)])
