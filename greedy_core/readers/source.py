"""The rows of some files, whatever their format."""

import filecmp
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..spread import ahead
from .families import Family
from .files import data_files
from .folders import files_under
from .formats import format_of
from .kept import Kept
from .notes import Notes
from .photos.pixels import Photos
from .raw import Raw
from .reading import Reading
from .sound.clips import Clips, survey_clips
from .sound.recordings import Recordings
from .tables.header import Expected


class Source:
    """Can be gone through many times, in chunks of bounded size. Small data is read only once, and so is
    large data if `scratch` is set to a folder that has room for its chunks.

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
        self.scratch: Path | None = None

        self._file_notes = Notes()
        self.paths = data_files(paths, self._file_notes, expected.family)
        self.locations = paths
        self.kind = _family_of(self.paths)
        self.family = self.kind.name

        # These describe the latest pass, so that a second one doesn't count twice.
        self.notes = Notes(self._file_notes)
        self.skipped_rows = 0
        self._kept: Kept | None = None

    def __iter__(self) -> Iterator[Raw]:
        if self._kept is not None:
            yield from self._kept
            return
        self.notes = Notes(self._file_notes)
        self.skipped_rows = 0
        kept = Kept(self.scratch)
        rows = 0
        chunks = self.kind.read(self)
        for raw in ahead(chunks) if self.scratch else chunks:
            rows += raw.shape[0]
            kept.add(raw)
            yield raw
        if not rows:
            raise InputError(f"{self.name}: there are no rows.")
        self._kept = kept if kept.is_whole else None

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

    def read_file(self, path: Path, *settings: object) -> Iterator[Raw]:
        """The chunks of one table or array, from the reader of its format, which is given these settings too."""
        read = format_of(path).read
        assert read is not None
        return read(path, *settings)

    def first_chunk(self) -> Raw:
        return next(iter(self))

    @property
    def has_columns(self) -> bool:
        """Whether the files are tables, whose columns have names."""
        return self.kind.has_columns

    @property
    def can_be_read_by_frame(self) -> bool:
        """Whether the files are recordings, which may have a row for each frame and labels that are timed."""
        return self.kind.can_be_read_by_frame

    @property
    def has_a_row_per_file(self) -> bool:
        """Whether each file is one row, whose folder names its class."""
        return self.kind.has_a_row_per_file and not self.has_a_row_per_frame

    @property
    def has_a_row_per_frame(self) -> bool:
        """Whether these are audio files that are read as a table, with a row for each 10 ms."""
        return self.can_be_read_by_frame and self.clips is not None and self.clips.frames is None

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


def _family_of(paths: list[Path]) -> Family:
    family = format_of(paths[0]).family
    for path in paths[1:]:
        if format_of(path).family is not family:
            raise InputError(f"{paths[0].name} and {path.name} are different kinds of data. Choose one with a glob.")
    return family
