"""Reading Parquet, a chunk of rows at a time."""

import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import InputError
from ...spread import cores
from .. import limits
from ..notes import Notes
from ..opening import joined, readable
from ..raw import chunk_rows, find
from .frames import check_names, frame_of_batch
from .header import Expected

_CHUNK_BYTES = 128 << 20
_FIRST_DAY = np.datetime64("0001-01-01")
_LAST_DAY = np.datetime64("9999-12-31")


def read_parquet(path: Path, encoding: str, expected: Expected, notes: Notes) -> Iterator[pd.DataFrame]:
    # Spark's times are read as microseconds, since as nanoseconds its 9999-12-31 would wrap round to 1816.
    options = {"buffer_size": 1 << 16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    with readable(path, pa.ArrowException), pq.ParquetFile(path, page_checksum_verification=True, **options) as file:
        _check_alone(file, path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        if len(names) < len(file.schema_arrow):
            notes.tally("Files in which pandas' unnamed index was skipped", examples=[path.name])
        check_names(names, path.name)
        serial = _serial_index(file.schema_arrow, expected)
        row = 1
        for batch in file.iter_batches(_rows_per_chunk(file, path), columns=names, use_threads=cores() > 1):
            frame = frame_of_batch(_with_real_dates(batch, expected, path, row), path, row)
            if serial:
                frame.insert(0, serial["name"], serial["start"] + serial["step"] * (frame.index - 1))
            yield frame
            row += len(batch)


def _check_alone(file: pq.ParquetFile, path: Path) -> None:
    """Files that were joined end to end would give the first one's rows, by the last one's footer."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    rows_end = sum(group.column(n).total_compressed_size for group in groups for n in range(group.num_columns))
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b"PAR1PAR1", rows_end) >= 0:
            raise joined(path)


def _serial_index(schema: pa.Schema, expected: Expected) -> dict | None:
    """An index such as 1, 2, 3 that the spec names. pandas saves it as a start and a step, and not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in schema.names and find(expected.names, index["name"]):
            return index
    return None


def _rows_per_chunk(file: pq.ParquetFile, path: Path) -> int:
    """As many as fit in memory, going by what the file says of itself. What could never fit is refused."""
    limits.check_rows(file.metadata.num_rows, path.name)
    most = chunk_rows(file.metadata.num_columns)
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        rows = max(group.num_rows, 1)
        columns = [group.column(position) for position in range(group.num_columns)]
        for column in columns:
            _check_sizes(column, rows, path)
        values = sum(column.num_values for column in columns) // rows
        row_bytes = group.total_byte_size // rows + _longest_repeated_text(file, path, number)
        most = min(most, chunk_rows(values), _CHUNK_BYTES // max(row_bytes, 1))
    return max(most, 1)


def _check_sizes(column: pq.ColumnChunkMetaData, rows: int, path: Path) -> None:
    place = f'{path.name}, column "{column.path_in_schema.partition(".list.")[0]}"'
    if column.num_values > rows * limits.FEATURES:
        limits.check_width(column.num_values // rows + 1, place)
    if column.total_uncompressed_size > rows * limits.LINE_BYTES:
        raise InputError(
            f"{place}: its cells take {column.total_uncompressed_size // rows:,} bytes each on average, and the limit "
            f"is {limits.LINE_BYTES:,}. Shorten them, or remove the column."
        )
    limits.check_unpacked(place, column.total_compressed_size, column.total_uncompressed_size)


def _longest_repeated_text(file: pq.ParquetFile, path: Path, group: int) -> int:
    """The most bytes that a row can take from the group's dictionaries, which store a text once for all its rows."""
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    names = [field.name for field in file.schema_arrow if field.type in texts]
    if not names:
        return 0
    with pq.ParquetFile(path, metadata=file.metadata, read_dictionary=names, buffer_size=1 << 16) as coded:
        first_row = next(coded.iter_batches(1, row_groups=[group], columns=names, use_threads=False), None)
    columns = first_row.columns if first_row else []
    return sum(pc.max(pc.binary_length(column.dictionary)).as_py() or 0 for column in columns)


def _with_real_dates(batch: pa.RecordBatch, expected: Expected, path: Path, first_row: int) -> pa.RecordBatch:
    """Refuse a date that no calendar of Python's can show, or blank its column if nothing reads that."""
    for position, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
            continue
        days = column.to_numpy(zero_copy_only=False).astype("datetime64[D]")
        beyond = (days < _FIRST_DAY) | (days > _LAST_DAY)
        if beyond.any() and expected.needs(name):
            raise InputError(
                f'{path.name}, row {first_row + beyond.argmax()}, column "{name}": {days[beyond][0]} is outside the '
                "years 1 to 9999. Correct or empty the cell, and check the unit that the times were saved in."
            )
        if beyond.any():
            batch = batch.set_column(position, name, pa.nulls(len(batch), column.type))
    return batch
