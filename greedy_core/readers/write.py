"""Writing rows to files."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from ..errors import InputError
from .in_memory import as_rows
from .raw import flatten, is_sparse
from .tables.lists import number_lists
from .tables.spelling import spell

SUFFIXES = (".csv", ".tsv", ".parquet", ".npy")
_FORMULA = re.compile(r"\s*(?![-+][\d.,]*([eE][-+]?\d+)?$)[-+=@].", re.DOTALL)


def write_rows(batches: Iterable[pd.DataFrame | np.ndarray], path: Path) -> int:
    """Write the batches in the format that the suffix names, and count the rows. A failure leaves `path` as it was."""
    check_output(path)
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".npy":
            return _write_npy(iter(batches), file)
        if suffix == ".parquet":
            return _write_parquet(map(_as_frame, batches), file)
        return _write_text(map(_as_frame, batches), file, "\t" if suffix == ".tsv" else ",")


def check_output(path: Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse a file that can't be written, before any work is done for it."""
    if path.suffix.lower() not in suffixes:
        for_excel = " Excel opens a .csv file." if path.suffix.lower().startswith(".xls") else ""
        raise InputError(f"{path.name}: the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}.{for_excel}")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        cause = "it is a folder" if path.is_dir() else f"{folder} is no folder that you may write to"
        raise InputError(f"{path} can't be written: {cause}. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once all of it is written."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("wb")
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}. Choose another place.") from None
    try:
        with file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_raw(data: Any, folder: Path, name: str, id_column: str | None = None) -> Path:
    """Save rows or labels from memory as a file that the readers open, and return its path.

    A DataFrame's index is saved only if it is the `id_column`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    data = as_rows(data, [id_column])
    if is_sparse(data):
        from scipy import sparse

        path = folder / f"{name}.npz"
        sparse.save_npz(path, data)
        return path
    if isinstance(data, np.ndarray) and data.dtype != object:
        path = folder / f"{name}.npy"
        np.save(path, np.asarray(data))
        return path
    frame = pd.DataFrame(data).rename(columns=str)
    if not frame.columns.is_unique:
        raise InputError(f'Two columns are named "{frame.columns[frame.columns.duplicated()][0]}". Rename one.')
    for column in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:  # Parquet takes no mixed types
        lists = number_lists(frame[column])
        if lists is not None:
            frame[column] = lists
        elif not isinstance(frame[column].dtype, pd.StringDtype):
            frame[column] = frame[column].astype(object).map(spell, na_action="ignore").astype("string")
    frame.attrs = {"decimal": frame.attrs.get("decimal")}
    path = folder / f"{name}.parquet"
    frame.to_parquet(path, index=False)
    return path


def _as_frame(batch: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    return batch if isinstance(batch, pd.DataFrame) else pd.DataFrame(flatten(batch)).add_prefix("x")


def _inert(cell: object) -> object:
    """A spreadsheet would run =1+1 as a formula, but shows '=1+1 as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def without_guard(cell: Any) -> Any:
    """The reverse of what keeps a cell from being a formula."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _write_text(frames: Iterator[pd.DataFrame], file: IO[bytes], separator: str) -> int:
    rows = 0
    for index, frame in enumerate(frames):
        frame = frame.rename(columns=_inert)
        for position in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]):
            frame.isetitem(position, frame.iloc[:, position].map(_inert))
        file.write(frame.to_csv(sep=separator, index=False, header=index == 0, lineterminator="\n").encode())
        rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> int:
    first = next(frames, pd.DataFrame())
    rows = 0
    found = pa.Schema.from_pandas(first, preserve_index=False)
    schema = pa.schema([field.with_type(pa.string()) if field.type == pa.null() else field for field in found])
    with pq.ParquetWriter(file, schema) as writer:
        for frame in chain([first], frames):
            writer.write_table(pa.Table.from_pandas(frame, preserve_index=False).cast(schema))
            rows += len(frame)
    return rows


def _write_npy(batches: Iterator[pd.DataFrame | np.ndarray], file: IO[bytes]) -> int:
    def write_header(rows: int) -> None:
        fields = {"descr": npy.dtype_to_descr(first.dtype), "fortran_order": False, "shape": (rows, *first.shape[1:])}
        npy.write_array_header_1_0(file, fields)

    arrays = map(_as_array, batches)
    first = next(arrays, np.empty(0))
    rows = 0
    write_header(0)  # numpy leaves room in it for the number of rows to grow
    for array in chain([first], arrays):
        file.write(array.astype(first.dtype).tobytes())
        rows += len(array)
    file.seek(0)
    write_header(rows)
    return rows


def _as_array(batch: pd.DataFrame | np.ndarray) -> np.ndarray:
    if not isinstance(batch, pd.DataFrame):
        return np.asarray(batch)
    text = [name for name, dtype in batch.dtypes.items() if dtype.kind not in "iufb"]
    if text:
        raise InputError(f'A .npy file holds only numbers, and the column "{text[0]}" is not. Write .csv or .parquet.')
    return batch.to_numpy(np.float32 if (batch.dtypes == np.float32).all() else np.float64, na_value=np.nan)
