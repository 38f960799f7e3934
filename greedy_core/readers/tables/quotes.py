"""Cutting a text table's rows into cells, where a quote may enclose a cell or be a letter like any other."""

import re
from collections.abc import Callable
from dataclasses import dataclass

LINE_END = re.compile(r"\r\n?|\n|\Z")
_OPENING_QUOTE = '[ \ufeff]*+"'  # files that were joined end to end may have a byte order mark each
_SURE_SIGN = 3  # a cell seldom holds this many separators just where rows would have them


class BadQuote(ValueError):
    """A row's quotes leave it unclear where its cells end."""


@dataclass(frozen=True)
class Row:
    cells: list[str]
    end: int  # where the next row starts in the text


class Quoting:
    """One way to write cells. `inside` matches what may stand between a cell's quotes."""

    def __init__(self, separator: str, inside: str, unescape: Callable[[str], str], strict: bool = True) -> None:
        mark = re.escape(separator)
        bare = f"(?!{_OPENING_QUOTE})" if strict else ""
        self._cell = re.compile(rf'(?:{_OPENING_QUOTE}({inside})" *+|{bare}([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)')
        self._separator = separator
        self._unescape = unescape

    def row_at(self, text: str, position: int) -> Row | None:
        """The row that starts there, unless it isn't written this way."""
        cells = []
        while match := self._cell.match(text, position):
            quoted, bare, ending = match.groups()
            cells.append(bare if quoted is None else self._unescape(quoted))
            position = match.end()
            if ending != self._separator:
                return Row(cells, position)
        return None


class Splitter:
    """Cuts rows at one separator, before the table's width is known. It refuses nothing."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.doubled = Quoting(separator, r'(?:[^"]++|"")*+', _undouble)  # as RFC 4180 has it
        self.backslashed = Quoting(separator, r'(?:[^"\\]++|\\[\s\S])*+', _unescape)  # as Spark and MySQL do
        self._loose = Quoting(separator, r'(?:[^"\r\n]++|"")*+', _undouble, strict=False)

    def row_at(self, text: str, start: int) -> Row:
        return self.doubled.row_at(text, start) or self.backslashed.row_at(text, start) or self.line_at(text, start)

    def line_at(self, text: str, start: int) -> Row:
        """One line as a row. Quotes that don't enclose a whole cell are kept as they are."""
        row = self._loose.row_at(text, start)
        assert row is not None
        return row


class TableSplitter(Splitter):
    """Cuts the rows of a table of known width, and lets no stray quote make one cell of several rows.

    `lines_are_rows` tells whether each of the file's lines could be a row by itself.
    """

    def __init__(self, separator: str, width: int, lines_are_rows: Callable[[], bool]) -> None:
        super().__init__(separator)
        self.width = width
        self.lines_are_rows = lines_are_rows

    def row_at(self, text: str, start: int) -> Row:
        line_end = end_of_line(text, start)
        line = text[start:line_end].rstrip("\r\n")
        plain = Row(line.split(self.separator), line_end)
        if '"' not in line:
            return plain
        quoted = self.doubled.row_at(text, start)
        if not (quoted and self._fits(quoted)):
            quoted = self.backslashed.row_at(text, start) or quoted
        if quoted and quoted.end == line_end and self._fits(quoted):
            return quoted

        loose = self.line_at(text, start)
        # Tabs are seldom part of a text, so many programs write them with no regard to quotes.
        if self.separator == "\t" and self.width > 1 and self.lines_are_rows():
            return loose if self._fits(loose) else plain
        if quoted and self._holds_rows(quoted, text[line_end : quoted.end]):
            raise BadQuote("a quote opens a cell, and the rows below fall into it, up to another quote")
        if quoted:
            return quoted
        if any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in loose.cells):
            raise BadQuote("a quote is not closed")
        return loose

    def _fits(self, row: Row) -> bool:
        return len(row.cells) >= self.width and not "".join(row.cells[self.width :]).strip()

    def _holds_rows(self, row: Row, later_lines: str) -> bool:
        """Whether the lines that the quotes make part of this row look like rows of their own."""
        lines = list(filter(str.strip, LINE_END.split(later_lines)))
        marks = self.width - 1
        if not lines or any(line.count(self.separator) != marks for line in lines):
            return False
        inside = "".join(cell for cell in row.cells if "\n" in cell or "\r" in cell)
        if inside.count(self.separator) < marks * len(lines):
            return False
        # In prose a comma comes before a space or a line end, and a tab after one.
        between_cells = re.findall(rf"(?<=\S){re.escape(self.separator)}(?=\S)", inside)
        if marks and 2 * len(between_cells) <= len(lines):
            return False
        return marks * len(lines) >= _SURE_SIGN or self.lines_are_rows()


def end_of_line(text: str, position: int) -> int:
    """Where the line after this position's starts."""
    line_end = LINE_END.search(text, position)
    assert line_end is not None
    return line_end.end()


def _undouble(cell: str) -> str:
    return cell.replace('""', '"')


def _unescape(cell: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", cell)
