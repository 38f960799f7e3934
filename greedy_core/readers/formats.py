"""The formats of files. To add one, write a reader that yields chunks of rows, and give it a line in `FORMATS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .array_files import read_idx, read_npy, read_npz
from .families import ARRAYS, IMAGES, SOUNDS, TABLES, Family
from .opening import opened, suffix_of
from .raw import Raw
from .tables.json_lines import read_json_lines
from .tables.parquet_files import read_parquet
from .tables.table_files import read_text
from .tables.workbooks import read_workbook


@dataclass(frozen=True)
class Format:
    family: Family
    suffixes: tuple[str, ...]
    # A table's reader takes (path, encoding, expected, notes), and an array's takes the path alone.
    # Images and audio have none, since their family reads all its formats in one way.
    read: Callable[..., Iterator[Raw]] | None = None


TEXT = Format(TABLES, (".csv", ".tsv"), read_text)  # and any file that nothing else claims
PARQUET = Format(TABLES, (".parquet", ".pq"), read_parquet)
IDX = Format(ARRAYS, (), read_idx)  # known by its first bytes
IMAGE = Format(
    IMAGES,
    (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm"),
)
AUDIO = Format(SOUNDS, (".wav", ".flac", ".ogg", ".mp3"))
FORMATS = (
    TEXT,
    PARQUET,
    Format(TABLES, (".xlsx", ".xlsm"), read_workbook),
    Format(TABLES, (".jsonl", ".ndjson"), read_json_lines),
    Format(ARRAYS, (".npy",), read_npy),
    Format(ARRAYS, (".npz",), read_npz),
    IDX,
    IMAGE,
    AUDIO,
)

_UNREAD = {".xls", ".xlsb", ".ods", ".json", ".pkl", ".pickle", ".pt", ".h5", ".feather", ".tar", ".tgz"}


def named_format(path: Path) -> Format | None:
    """The format that the file's suffix names, if any."""
    suffix = suffix_of(path)
    return next((candidate for candidate in FORMATS if suffix in candidate.suffixes), None)


def format_of(path: Path) -> Format:
    suffix = suffix_of(path)
    if suffix in _UNREAD:
        rename = " If it has a record on each line, name it .jsonl." if suffix == ".json" else ""
        raise InputError(
            f"{path.name}: {suffix} files are not read. Save the data as CSV, Parquet, .xlsx or .npy.{rename}"
        )
    named = named_format(path)
    if named is not None and named is not TEXT:
        return named
    with opened(path) as stream:
        start = stream.read(4)
    if len(start) == 4 and start[:2] == b"\0\0" and 8 <= start[2] <= 14:
        return IDX
    return PARQUET if start == b"PAR1" else TEXT
