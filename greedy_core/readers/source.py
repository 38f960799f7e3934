"""The rows of some files, whatever their format."""

import filecmp
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from .files import data_files, partitions
from .folders import files_under
from .formats import format_of, read_file
from .notes import Notes
from .photos.image_files import image_shape, read_images, survey_photos
from .photos.pixels import Photos
from .raw import Raw, find, is_sparse, listed, name_key
from .reading import Reading
from .sound.clips import Clips, read_clips, survey_clips
from .sound.recordings import Recordings
from .tables.frames import STRINGS, empty_rows
from .tables.header import Expected
from .tables.lists import spread_lists

_KEPT_BYTES = 64 << 20


class Source:
    """Can be gone through many times, in chunks of bounded size. Small data is read only once.

    `image`, `photos` and `clips` are a model's, whose training files new ones must match. A table's empty rows are
    skipped unless `keep_empty` is set, as it must be wherever a row is known by its position.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        reading: Reading,
        expected: Expected,
        image: tuple[int, ...] | None = None,
        photos: Photos | None = None,
        keep_empty: bool = False,
        clips: Clips | None = None,
    ) -> None:
        self.reading = reading
        self.expected = expected
        self.image = image
        self.photos = photos
        self.clips = clips
        self.keep_empty = keep_empty

        self._file_notes = Notes()
        self.paths = data_files(paths, self._file_notes, expected.family)
        self.locations = paths
        self.family = _family_of(self.paths)

        # These describe the latest pass, so that a second one doesn't count twice.
        self.notes = Notes(self._file_notes)
        self.skipped_rows = 0
        self._kept: list[Raw] | None = None

    def __iter__(self) -> Iterator[Raw]:
        if self._kept is not None:
            yield from self._kept
            return
        self.notes = Notes(self._file_notes)
        self.skipped_rows = 0
        kept: list[Raw] = []
        size = 0
        rows = 0
        for raw in self._chunks():
            size += _bytes(raw)
            rows += raw.shape[0]
            kept.append(raw)
            if size > _KEPT_BYTES:
                kept.clear()
            yield raw
        if not rows:
            raise InputError(f"{self.name}: there are no rows.")
        self._kept = kept or None

    @property
    def name(self) -> str:
        more = len(self.paths) - 1
        return self.paths[0].name + (f" and {more:,} more files" if more else "")

    def leave_out(self, places: Sequence[Path]) -> None:
        """Read none of the files in these places, unless that would leave none. Either may be a downloaded copy."""
        by_name: dict[str, list[Path]] = {}
        for file in files_under(places):
            by_name.setdefault(file.name, []).append(file)
        others = []
        for path in self.paths:
            if not any(filecmp.cmp(path, file, shallow=False) for file in by_name.get(path.name, [])):
                others.append(path)
        if others:
            self._file_notes.tally("Files of the test data were left out of training", len(self.paths) - len(others))
            self.paths = others

    def first_chunk(self) -> Raw:
        return next(iter(self))

    @property
    def has_a_row_per_file(self) -> bool:
        """Whether each file is one row, whose folder names its class."""
        return self.family in ("images", "audio") and not self.has_a_row_per_frame

    @property
    def has_a_row_per_frame(self) -> bool:
        """Whether these are audio files that are read as a table, with a row for each 10 ms."""
        return self.family == "audio" and self.clips is not None and self.clips.frames is None

    @cached_property
    def recordings(self) -> Recordings:
        assert self.clips is not None
        return Recordings(self.paths, self.clips.rate)

    def read_by_frame(self) -> None:
        """Give audio a row per frame from now on."""
        clips = self.clips or survey_clips(self.paths, None)
        self.clips = Clips(rate=clips.rate, frames=None)
        self._kept = None

    def restore_empty_rows(self) -> None:
        """Keep the empty rows from now on."""
        self.keep_empty = True
        self._kept = None

    def _chunks(self) -> Iterator[Raw]:
        if self.family == "images":
            return self._images()
        if self.has_a_row_per_frame:
            self.notes += self.recordings.notes
            return self.recordings.tables(self.name)
        if self.family == "audio":
            self.clips = self.clips or survey_clips(self.paths, self.expected.shape)
            return read_clips(self.paths, self.clips, self.notes)
        return self._tables() if self.family == "table" else self._arrays()

    def _images(self) -> Iterator[Raw]:
        if self.image is None:
            self.photos = survey_photos(self.paths)
            self.image = image_shape(self.paths, self.reading.image_size, self.photos)
        return read_images(self.paths, self.image, self.photos or Photos(), self.notes)

    def _tables(self) -> Iterator[pd.DataFrame]:
        spellings: dict[str, list[str]] = {}
        lengths = dict(self.expected.lists or {})
        for path, cells in partitions(self.locations, self.paths).items():
            for frame in read_file(path, self.reading.encoding, self.expected, self.notes):
                frame = self._with_partition(frame, cells)
                frame.columns = _respelled(list(frame.columns), spellings)
                frame = spread_lists(frame, lengths, self.expected.spreads)
                if not self.keep_empty:
                    frame = self._without_empty_rows(frame)
                if len(frame):
                    yield frame

    def _with_partition(self, frame: pd.DataFrame, cells: dict[str, str | None]) -> pd.DataFrame:
        cells = {name: value for name, value in cells.items() if find(frame.columns, name) is None}
        if cells and frame.attrs.get("headerless"):
            note = f"The files have no header row, so the folders that name {listed(cells)} gave no column."
            if note not in self.notes:
                self.notes.append(note)
            return frame
        columns = {name: pd.Series(value, frame.index, STRINGS) for name, value in cells.items()}
        return frame.assign(**columns) if columns else frame

    def _without_empty_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        empty = empty_rows(frame)
        if not empty.any():
            return frame
        self.skipped_rows += int(empty.sum())
        places = (f"{frame.attrs['file']}, row {row}" for row in frame.index[empty])
        self.notes.tally("Empty rows were skipped", empty.sum(), places)
        return frame[~empty]

    def _arrays(self) -> Iterator[Raw]:
        shape = None
        for path in self.paths:
            for raw in read_file(path, self.reading.encoding, self.expected, self.notes):
                if raw.ndim == 1:
                    raw = raw[:, None]
                shape = shape or raw.shape[1:]
                if raw.shape[1:] != shape:
                    raise InputError(
                        f"{path.name} has rows shaped {raw.shape[1:]}, but {self.paths[0].name} has {shape}. "
                        "Choose files of one shape with a glob."
                    )
                yield raw


def _family_of(paths: list[Path]) -> str:
    family = format_of(paths[0]).family
    for path in paths[1:]:
        if format_of(path).family != family:
            raise InputError(f"{paths[0].name} and {path.name} are different kinds of data. Choose one with a glob.")
    return family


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


def _bytes(raw: Raw) -> int:
    if isinstance(raw, pd.DataFrame):
        return int(raw.memory_usage().sum())
    return 3 * raw.data.nbytes if is_sparse(raw) else np.asarray(raw).nbytes
