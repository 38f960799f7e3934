"""A small file that stands for an enormous one is refused by its true cause, before the work is done."""

import gzip
import io
import struct
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.lib import format as npy

from greedy_core.errors import InputError
from greedy_core.readers import limits
from greedy_core.readers.reading import Reading
from greedy_core.readers.source import Source
from greedy_core.readers.tables.header import Expected
from tests.support.workbooks import cell, save_workbook, sheet


def gzip_bomb(start, filler):
    """10 GB after `start`. A gzip file may hold any number of members, so one is repeated."""
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(filler * 10_000_000) * 1_000)


def npy_header(dtype, shape):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def dense_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", npy_header("<f8", (10**9, 64)) + bytes(512))


def sparse_npz(path):
    np.savez(path, format=b"coo", shape=[3 * 10**9, 64], row=[0], col=[0], data=[1.0])


def png(width, height):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))))


def parquet(column):
    return lambda path: pq.write_table(pa.table({"x": column()}), path, compression="zstd")


def stray_cell(path):
    save_workbook(path, {"a": sheet([["x"], [1]]) + f'<row r="1048576">{cell("XFD1048576", 1)}</row>'})


def one_text_in_every_cell(path):
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 5_000))
    save_workbook(path, {"a": rows}, shared=["x" * 1_000_000])


BOMBS = {
    "line.csv.gz": (gzip_bomb(b"a,b\n" + b"1,2\n" * 200, b"x"), "line 202: a line is over the limit"),
    "line.jsonl.gz": (gzip_bomb(b'{"a": 1}\n' * 200, b"x"), "line 201: a line is over the limit"),
    "blank.csv.gz": (gzip_bomb(b"a,b\n1,2\n", b"\n"), r"unpack to 20\d,\d{3},\d{3}, and the limit is 500 times"),
    "dense.npz": (dense_npz, "claims 1,000,000,000 × 64 values"),
    "sparse.npz": (sparse_npz, "claims 3,000,000,000 rows"),
    "text.npy": (lambda path: path.write_bytes(npy_header("<U100000000", (100,))), "100,000,000 characters a cell"),
    "rows.npy": (lambda path: path.write_bytes(npy_header("<f8", (10**9, 64))), "claims 1,000,000,000 × 64 values"),
    "header.npy.gz": (gzip_bomb(b"\x93NUMPY\x02\x00\xff\xff\xff\xff", b" "), "array header"),
    "rows.idx": (lambda path: path.write_bytes(struct.pack(">HBB2I", 0, 8, 2, 2**32 - 1, 64)), "claims 4,294,967,295"),
    "wide.png": (png(60_000_000, 1), "65,535 a side: it is 60,000,000 × 1"),
    "tall.png": (png(1, 60_000_000), "65,535 a side"),
    "vast.png": (png(60_000, 60_000), "over the limit of 64,000,000 pixels"),
    "time.parquet": (
        parquet(lambda: pa.array([0, 10**15], pa.timestamp("ms", "UTC"))),
        'row 2, column "x": 33658-09-27 is outside the years 1 to 9999',
    ),
    "date.parquet": (parquet(lambda: pa.array([-(10**7)], pa.date32())), "outside the years 1 to 9999"),
    "cell.parquet": (parquet(lambda: ["x" * 5_000_000]), 'column "x": its cells take 5,000,'),
    "list.parquet": (parquet(lambda: [np.zeros(300_000, np.int8)]), "it must have 1 to 200,000"),
    "stray.xlsx": (stray_cell, "column XFD and row 1,048,576"),
    "shared.xlsx": (one_text_in_every_cell, "the limit for a workbook"),
}


def first_chunk(path):
    return next(iter(Source([path], Reading(), Expected())))


@pytest.mark.parametrize("name", BOMBS)
def test_the_first_chunk_is_already_refused(name, tmp_path):
    save, message = BOMBS[name]
    save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        first_chunk(tmp_path / name)


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 10_000)
    save_workbook(tmp_path / "t.xlsx", {"a": sheet([[1]] * 1_000)})
    with pytest.raises(InputError, match="the limit for a workbook is 10,000"):
        first_chunk(tmp_path / "t.xlsx")


def test_a_long_text_that_parquet_stores_once_comes_in_small_chunks(tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 200_000])  # 10 GB as text
    pq.write_table(pa.table({"x": column}), tmp_path / "t.parquet", store_schema=False)
    assert len(first_chunk(tmp_path / "t.parquet")) < 1_000
