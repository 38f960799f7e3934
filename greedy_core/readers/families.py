"""The families of files, and how each gives its rows. To add one, describe it here, and list its formats."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import InputError
from ..spread import THIS_MACHINE
from .folders import partitions, relative_names
from .labels.tags import with_flags_as_tags
from .notes import Notes, spread_noting
from .photos.image_files import image_shape, read_image, survey_photos
from .photos.pixels import Photos
from .raw import Raw, chunk_rows, find, listed, name_key
from .sound.clips import read_clip, survey_clips
from .tables.frames import STRINGS, empty_rows
from .tables.lists import spread_lists

if TYPE_CHECKING:
    from .source import Source

SMALL_FILE_BYTES = 32 << 20
DECODING_WORK = 3  # a byte of a photo or a clip takes about as long as this many cells of a table


@dataclass(frozen=True)
class Family:
    """All that differs between tables, arrays, images and audio. The files of one source are of one family."""

    name: str
    read: Callable[["Source"], Iterator[Raw]]  # one pass over the source's files, in chunks
    has_columns: bool = False
    has_a_row_per_file: bool = False
    can_be_read_by_frame: bool = False
    # The rest are words for messages. The defaults suit files that are a row each.
    key_column: str = "file"  # by which a table of labels names a row
    key_fix: str = 'Write the files\' names in it, such as "{file}"'  # for such a column that fits no row
    group_fix: str = ", or put the files in folders named like {group}=7"  # for rows that have no group


class FileRows(np.ndarray):
    """Pixels, or a clip's frames, with the name and the path of each row's file."""

    names: list[str] | None = None
    paths: Sequence[Path] | None = None

    def __reduce_ex__(self, protocol: object) -> tuple:
        return _file_rows, (np.asarray(self), self.names, self.paths)


def _file_rows(rows: np.ndarray, names: list[str] | None, paths: Sequence[Path] | None) -> FileRows:
    named = rows.view(FileRows)
    named.names = names
    named.paths = paths
    return named


def _read_tables(source: "Source") -> Iterator[pd.DataFrame]:
    spellings: dict[str, list[str]] = {}
    lengths = dict(source.expected.lists or {})
    cells = partitions(source.locations, source.paths)
    for path, frame in _frames(source):
        frame = _with_partition(frame, cells[path], source.notes)
        frame.columns = _respelled(list(frame.columns), spellings)
        frame = with_flags_as_tags(frame, source.reading)
        frame = spread_lists(frame, lengths, source.expected.spreads)
        if not source.keep_empty:
            frame = _without_empty_rows(frame, source)
        if len(frame):
            yield frame


def _frames(source: "Source") -> Iterator[tuple[Path, pd.DataFrame]]:
    """Each chunk as its reader gives it, with its file. Small files are read side by side, and large ones streamed."""

    def streamed(path: Path, notes: Notes) -> Iterator[tuple[Path, pd.DataFrame]]:
        return ((path, frame) for frame in source.read_file(path, source.reading.encoding, source.expected, notes))

    def whole(path: Path, notes: Notes) -> list[tuple[Path, pd.DataFrame]]:
        return list(streamed(path, notes))

    for are_small, paths in groupby(dict.fromkeys(source.paths), _is_small_text):
        if are_small and len(source.paths) > 1:
            yield from chain.from_iterable(spread_noting("read", whole, paths, source.notes, _size, THIS_MACHINE))
        else:
            yield from chain.from_iterable(streamed(path, source.notes) for path in paths)


def _is_small_text(path: Path) -> bool:
    """Other files may be packed, and so far larger in memory."""
    return path.suffix.lower() in (".csv", ".tsv", ".jsonl") and _size(path) <= SMALL_FILE_BYTES


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _read_arrays(source: "Source") -> Iterator[Raw]:
    shape = None
    for path in source.paths:
        for raw in source.read_file(path):
            if raw.ndim == 1:
                raw = raw[:, None]
            shape = shape or raw.shape[1:]
            if raw.shape[1:] != shape:
                raise InputError(
                    f"{path.name} has rows shaped {raw.shape[1:]}, but {source.paths[0].name} has {shape}. "
                    "Choose files of one shape with a glob."
                )
            yield raw


def _read_images(source: "Source") -> Iterator[Raw]:
    if source.image is None:
        source.photos = survey_photos(source.paths)
        source.image = image_shape(source.paths, source.reading, source.photos)
    read = partial(read_image, shape=source.image, photos=source.photos or Photos())
    return _a_row_per_file(source, source.image, read)


def _read_audio(source: "Source") -> Iterator[Raw]:
    if source.has_a_row_per_frame:
        source.notes += source.recordings.notes
        return source.recordings.tables(source.name)
    source.clips = source.clips or survey_clips(source.paths, source.expected.shape)
    read = partial(read_clip, clips=source.clips)
    return _a_row_per_file(source, source.clips.shape, read)


TABLES = Family(
    "table", _read_tables, has_columns=True, key_column="id", key_fix="Give it the name of the data's column"
)
ARRAYS = Family("array", _read_arrays, key_column="row", key_fix='Name it "row" if it counts from 0', group_fix="")
IMAGES = Family("images", _read_images, has_a_row_per_file=True)
SOUNDS = Family("audio", _read_audio, has_a_row_per_file=True, can_be_read_by_frame=True)


def _a_row_per_file(source: "Source", shape: tuple[int, ...], read: Callable[..., Raw]) -> Iterator[Raw]:
    """Chunks of the rows of this shape that `read` makes of each file and its name. Files are decoded side by side."""
    paths = source.paths
    names = relative_names(paths)

    def decoded(number: int, notes: Notes) -> Raw:
        return read(paths[number], names[number], notes=notes)

    def work(number: int) -> int:
        return math.prod(shape) + DECODING_WORK * _size(paths[number])

    rows = spread_noting("decode", decoded, range(len(paths)), source.notes, work, THIS_MACHINE)
    size = chunk_rows(math.prod(shape))
    for first in range(0, len(paths), size):
        chunk = slice(first, first + size)
        yield _file_rows(np.stack(list(islice(rows, size))), names[chunk], paths[chunk])


def _with_partition(frame: pd.DataFrame, cells: dict[str, str | None], notes: Notes) -> pd.DataFrame:
    cells = {name: value for name, value in cells.items() if find(frame.columns, name) is None}
    if not cells:
        return frame
    if frame.attrs.get("headerless"):
        notes.once(f"The files have no header row, so the folders that name {listed(cells)} gave no column.")
        return frame
    return frame.assign(**{name: pd.Series(value, frame.index, STRINGS) for name, value in cells.items()})


def _respelled(names: list[str], spellings: dict[str, list[str]]) -> list[str]:
    """Spell each column as the first file with it did. Names such as T and t, which one file tells apart, stay."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name_key(name), []).append(name.strip())
    respelled = []
    for name in names:
        key = name_key(name)
        first = spellings.setdefault(key, alike[key])
        unmistakable = len(first) == 1 and len(alike[key]) == 1
        respelled.append(first[0] if unmistakable else name.strip())
    return respelled


def _without_empty_rows(frame: pd.DataFrame, source: "Source") -> pd.DataFrame:
    empty = empty_rows(frame)
    if not empty.any():
        return frame
    source.skipped_rows += int(empty.sum())
    places = (f"{frame.attrs['file']}, row {row}" for row in frame.index[empty])
    source.notes.tally("Empty rows were skipped", empty.sum(), places)
    return frame[~empty]
