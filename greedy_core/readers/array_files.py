"""Reading .npy, IDX and .npz files, a chunk of rows at a time. What a header claims is checked before it is read."""

import io
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ..errors import InputError
from . import limits
from .opening import damaged, is_compressed, open_archive, opened, readable
from .raw import Raw, chunk_rows, in_chunks

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_FAULTS = (ValueError, KeyError, TypeError, SyntaxError, TokenError, struct.error)
_HEADER_BYTES = 1 << 16


@dataclass(frozen=True)
class _Claim:
    """What a header says of the array that follows it."""

    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_npy(path: Path) -> Iterator[np.ndarray]:
    return _read_dense(path, _npy_header)


def read_idx(path: Path) -> Iterator[np.ndarray]:
    return _read_dense(path, _idx_header)


def read_npz(path: Path) -> Iterator[Raw]:
    """A matrix saved by scipy.sparse.save_npz, whose non-zero values are held whole, or the archive's only array."""
    with readable(path, *_FAULTS), open_archive(path) as archive:
        claims = {}
        for member in archive.infolist():
            with archive.open(member) as stream:
                claim = _npy_header(stream)
                _check_length(claim, member.file_size - stream.tell(), path)
            claims[member.filename.removesuffix(".npy")] = claim
        if "format" in claims:
            yield from in_chunks(_sparse_matrix(path, claims))
            return
        if len(claims) != 1:
            raise InputError(f"{path.name} holds the arrays {', '.join(claims)}. Save each as a .npy file of its own.")
        _check_rows(claim, path)
        with archive.open(member) as stream:
            if claim.by_column:  # it is held whole, since an archive is slow to seek in
                limits.check_unpacked(path.name, path.stat().st_size, claim.size)
                yield from in_chunks(npy.read_array(stream))
            else:
                yield from _chunks(stream, _npy_header(stream), path)


def _read_dense(path: Path, read_header: Callable[[IO[bytes]], _Claim]) -> Iterator[np.ndarray]:
    with opened(path) as stream, readable(path, *_FAULTS):
        claim = read_header(stream)
        _check_rows(claim, path)
        if not is_compressed(path):
            _check_length(claim, path.stat().st_size - stream.tell(), path)
        yield from _chunks(stream, claim, path)


def _chunks(stream: IO[bytes], claim: _Claim, path: Path) -> Iterator[np.ndarray]:
    """Chunks are read rather than mapped, since a mapping's pages count against the process's memory."""
    rows, *row_shape = claim.shape
    width = math.prod(row_shape)
    itemsize = claim.dtype.itemsize
    if claim.by_column and not stream.seekable():
        raise InputError(f"{path.name} is stored column by column, and so can't be read while compressed. Unpack it.")
    start = stream.tell() if claim.by_column else 0

    def read(count: int) -> np.ndarray:
        data = stream.read(count * itemsize)
        if len(data) < count * itemsize:
            raise damaged(path, f"it ends before the last of its {rows:,} rows")
        return np.frombuffer(data, claim.dtype).astype(claim.dtype.newbyteorder("="))

    def read_column(column: int, first: int, count: int) -> np.ndarray:
        stream.seek(start + (column * rows + first) * itemsize)
        return read(count)

    size = chunk_rows(width * math.ceil(itemsize / 8))  # a text counts as the numbers that would fit in its place
    for first in range(0, rows, size):
        count = min(size, rows - first)
        if claim.by_column:
            columns = np.stack([read_column(column, first, count) for column in range(width)])
            yield np.ascontiguousarray(columns.reshape(*reversed(row_shape), count).T)
        else:
            yield read(count * width).reshape(count, *row_shape)
    rest = stream.read(_HEADER_BYTES)  # which also makes a compressed file test its checksum
    if rest.strip(b"\0\r\n"):
        raise InputError(
            f"{path.name} goes on after the last of its {rows:,} rows, as it would if more arrays were appended. "
            "Save them as one array, or each in a file of its own."
        )


def _sparse_matrix(path: Path, claims: dict[str, _Claim]) -> Raw:
    from scipy import sparse

    limits.check_unpacked(path.name, path.stat().st_size, sum(claim.size for claim in claims.values()))
    with np.load(path, allow_pickle=False) as archive:
        rows, *row_shape = archive["shape"].tolist()
    limits.check_width(math.prod(row_shape), path.name)
    values = math.prod(claims["data"].shape)
    if rows > max(limits.SPARSE_ROWS, 100 * values):
        raise InputError(
            f"{path.name} claims {rows:,} rows, but holds only {values:,} values, so nearly every row is empty. "
            "Check the matrix's shape, or remove its empty rows."
        )
    matrix = sparse.csr_array(sparse.load_npz(path))
    matrix.check_format()
    matrix.sum_duplicates()
    return matrix


def _check_rows(claim: _Claim, path: Path) -> None:
    if claim.dtype.kind not in "biufUS" or not claim.shape:
        raise InputError(
            f"{path.name} holds {claim.dtype} values shaped {claim.shape}. Save an array of numbers, a row each."
        )
    width = math.prod(claim.shape[1:])
    limits.check_width(width, path.name)
    characters = claim.dtype.itemsize // 4 if claim.dtype.kind == "U" else claim.dtype.itemsize
    if claim.dtype.kind in "US" and (characters > limits.CELL_CHARACTERS or width * characters > limits.LINE_BYTES):
        raise InputError(
            f"{path.name} holds text of {characters:,} characters a cell ({claim.dtype.str}), and the limit is "
            f"{limits.CELL_CHARACTERS:,} a cell and {limits.LINE_BYTES:,} a row. Save it with a shorter dtype."
        )


def _check_length(claim: _Claim, available: int, path: Path) -> None:
    if claim.size > available and not claim.dtype.hasobject:
        shape = " × ".join(f"{side:,}" for side in claim.shape)
        raise damaged(path, f"it claims {shape} values, which take {claim.size:,} bytes, but has {available:,}")


def _idx_header(stream: IO[bytes]) -> _Claim:
    _, code, dimensions = struct.unpack(">HBB", stream.read(4))
    shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
    return _Claim(shape, by_column=False, dtype=np.dtype(_IDX_TYPES[code]))


def _npy_header(stream: IO[bytes]) -> _Claim:
    if npy.read_magic(stream) == (1, 0):
        return _Claim(*npy.read_array_header_1_0(stream))
    length = stream.read(4)  # NumPy would read up to 4 GB of header before it refused it
    header = stream.read(min(int.from_bytes(length, "little"), _HEADER_BYTES))
    return _Claim(*npy.read_array_header_2_0(io.BytesIO(length + header)))
