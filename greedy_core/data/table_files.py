"""Reading text tables and Parquet, a chunk of rows at a time. Each chunk is indexed by its rows in the file."""

import glob
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import InputError
from . import limits
from .files import is_compressed, opened, readable
from .header import Expected, Header, find_header
from .raw import by_key, chunk_rows
from .table import too_many_columns

_OPENING_LINES = 60


def read_parquet(path: Path) -> Iterator[pd.DataFrame]:
    with readable(path, pa.ArrowException), pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        if len(names) > limits.COLUMNS:
            raise too_many_columns(path.name, len(names))
        row = 1
        for batch in file.iter_batches(chunk_rows(len(names)), columns=names, use_threads=False):
            yield _frame(batch, path, row)
            row += len(batch)


def read_text(path: Path, encoding: str, expected: Expected) -> Iterator[pd.DataFrame]:
    """Every cell stays text: DuckDB's own guesses at types and headers change what users wrote."""
    header = read_header(path, encoding, expected)
    config: dict = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with _as_utf8(path, encoding) as plain, duckdb.connect(config=config) as connection:
        row = header.skip + 1
        try:
            table = connection.read_csv(
                glob.escape(str(plain.resolve())),
                columns={f"c{position}": "VARCHAR" for position in range(len(header.names))},
                sep=header.separator,
                skiprows=header.skip,
                auto_detect=False,
                header=False,
                quotechar='"',
                escapechar='"',
                compression="none",
                hive_partitioning=False,
                max_line_size=limits.LINE_BYTES,
                buffer_size=4 * limits.LINE_BYTES,
            )
            for batch in table.to_arrow_reader(chunk_rows(len(header.names))):
                frame = _frame(batch.rename_columns(header.names), path, row)
                frame.attrs["headerless"] = not header.found
                row += len(batch)
                if len(frame := _without_empty_rows(frame, batch)):
                    yield frame
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise _explain(path, encoding, str(error)) from None


def read_header(path: Path, encoding: str, expected: Expected) -> Header:
    with text_of(path, encoding) as text:
        lines = list(islice(iter(lambda: text.readline(limits.LINE_BYTES), ""), _OPENING_LINES))
    if any("\0" in line for line in lines):
        raise _explain(path, encoding, "unicode")
    if any(len(line) >= limits.LINE_BYTES for line in lines):
        raise _explain(path, encoding, "Maximum line size")
    if not any(map(str.strip, lines)):
        raise InputError(f"{path.name} is empty.")
    return find_header(lines, expected, path.name)


@contextmanager
def text_of(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        with opened(path) as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
    except UnicodeError:
        raise _explain(path, encoding, "unicode") from None


@contextmanager
def _as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    if encoding == "utf-8" and not is_compressed(path):
        yield path
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
        with text_of(path, encoding) as text:
            shutil.copyfileobj(text, copy)
        copy.flush()
        yield Path(copy.name)


def _frame(batch: pa.RecordBatch, path: Path, first_row: int) -> pd.DataFrame:
    text = pd.StringDtype("pyarrow")
    frame = batch.to_pandas(ignore_metadata=True, types_mapper={pa.string(): text, pa.large_string(): text}.get)
    frame.index += first_row
    frame.attrs["file"] = path.name
    by_key(frame)
    return frame


def _without_empty_rows(frame: pd.DataFrame, batch: pa.RecordBatch) -> pd.DataFrame:
    empty = pa.repeat(True, len(batch))
    for column in batch.columns:
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not empty.true_count:
            return frame
    return frame[~empty.to_numpy(zero_copy_only=False)]


def _explain(path: Path, encoding: str, error: str) -> InputError:
    line = re.search(r"Line: (\d+)", error)
    place = path.name + (f", row {line[1]}" if line else "")
    if "unicode" in error:
        return InputError(
            f"{place}: the text is not in the {encoding} encoding. Save it as UTF-8, or set data.encoding, "
            "for example to cp1252 or utf-16."
        )
    if "Maximum line size" in error:
        return InputError(f"{place}: a line is over the limit of {limits.LINE_BYTES:,} bytes. Shorten its cells.")
    if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error):
        count = "more" if int(cells[2]) > int(cells[1]) else "fewer"
        return InputError(
            f"{place}: the row has {count} cells than the table's {cells[1]} columns. Quote any cell that holds the "
            "separator, remove notes below the table, and check that the file is not truncated."
        )
    if "unterminated quote" in error:
        return InputError(f'{place}: a quote is not closed at the end of its cell. Close it, and write " inside as "".')
    return InputError(f"{place} can't be read as a table: {error.splitlines()[0]} Save it again as CSV.")
