"""From raw rows to features and back. It is fitted on training rows, and is part of the model."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ..config import Config
from ..errors import InputError
from ..readers.in_memory import as_rows, is_records, is_table, with_same_keys
from ..readers.notes import Notes
from ..readers.photos.image_files import as_pixels, one_per_row
from ..readers.photos.pixels import Photos
from ..readers.raw import Raw, find, find_all, flatten, listed, origin, take
from ..readers.reading import Reading
from ..readers.sound.clips import Clips, as_frames
from ..readers.sound.recordings import FILE, TIME, as_recordings
from ..readers.tables.lists import list_lengths, spread_lists
from ..readers.tables.spelling import EXACT_IN_FLOATS
from .array import ArrayCoding
from .layout import Layout
from .sequence import Sequence
from .steps import step_columns
from .table import TableCoding
from .timeline import Timeline
from .unfamiliar import Unfamiliar
from .units import JUDGED_ROWS, OTHER_UNITS
from .windows import Recorded


class Preprocessor(Config):
    """A row's features depend on that row alone, and not on whether its cells come typed or as text.

    In a `sequence`, they are those of the window of readings around it.
    """

    version: Literal[1] = 1
    coding: TableCoding | ArrayCoding = Field(discriminator="kind")
    reading: Reading = Reading()
    id: str | None = None
    target: str | None = None  # a file with no header may come with this column or without
    photos: Photos | None = Field(None, exclude_if=lambda photos: photos is None)  # if it was fitted on image files
    clips: Clips | None = Field(None, exclude_if=lambda clips: clips is None)  # if it was fitted on audio files
    sequence: Sequence | None = Field(None, exclude_if=lambda sequence: sequence is None)

    @property
    def layout(self) -> Layout:
        if self.sequence and self.coding.kind == "table":
            return self.sequence.layout(self.coding)
        if self.clips:
            return self.coding.layout.model_copy(update={"spectrum": True})
        return self.coding.layout

    @property
    def feature_names(self) -> list[str]:
        names = self.coding.feature_names
        return [f"{name}[{step}]" for step in range(self.sequence.window) for name in names] if self.sequence else names

    @property
    def columns(self) -> list[str]:
        """The columns that new rows must have; none for an array."""
        return [column.name for column in self.coding.columns] if self.coding.kind == "table" else []

    def rows(self, data: Any, notes: Notes | None = None) -> Raw:
        """Whatever a program hands over, as raw rows. Any of the model's columns may be a DataFrame's index."""
        placing = self.sequence.columns if self.sequence else []
        lengths = list_lengths(self.coding.names) if self.coding.kind == "table" else {}
        if is_records(data):
            needed = [*self.columns, *placing, *lengths] if self.coding.kind == "table" else None
            data = with_same_keys(data, needed)
        if self.layout.image:
            given = as_rows(data) if is_table(data) else data
            data = as_pixels(given, self.layout.image, self.photos, Notes() if notes is None else notes)
            if data is not given:
                self._check_scale_of_resized(given)
        if self.clips:
            given = as_rows(data) if is_table(data) else data
            notes = Notes() if notes is None else notes
            data = (
                as_recordings(given, self.clips.rate, notes) if self.sequence else as_frames(given, self.clips, notes)
            )
        raw = as_rows(data, [self.id, *self.columns, *placing, self.target])
        if lengths and isinstance(raw, pd.DataFrame):
            return spread_lists(raw, lengths, wanted=lambda name: False)
        return raw

    def _check_scale_of_resized(self, given: Any) -> None:
        """Pixels of another size must be on the scale that a model of bytes asks of those that are its own size."""
        expected = self.coding.expected_range if self.coding.kind == "array" else None
        photos = one_per_row(given)
        if expected is None or photos is None or not self.photos or self.photos.ranges:
            return
        for photo in photos:
            if isinstance(photo, np.ndarray | list):
                expected.apply(flatten([photo]), Notes())

    def transform(self, raw: Raw, notes: Notes | None = None) -> np.ndarray:
        """float32 features, [rows, layout.width]. `notes` gains what was filled, clipped or ignored."""
        if self.sequence:
            return self.recorded(raw, notes).by_reading(lambda windows: windows)
        return self.own_features(raw, notes)

    def transform_some(self, raw: Raw, rows: np.ndarray) -> np.ndarray:
        """`transform(raw)[rows]`, without the work for the other rows."""
        return self.recorded(raw).windows_of(rows) if self.sequence else self.transform(take(raw, rows))

    def recorded(self, raw: Raw, notes: Notes | None = None) -> Recorded:
        """A sequence's readings and their windows. Unlike `transform`, it doesn't copy a window for each reading."""
        assert self.sequence is not None and self.coding.kind == "table"
        notes = Notes() if notes is None else notes
        frame = self.coding.frame(raw)
        features = self.own_features(frame, notes)
        timeline = Timeline(self.sequence.fitting(frame, notes), self.reading)
        timeline.add(frame)
        return Recorded(features, timeline.cut(notes))

    def own_features(self, raw: Raw, notes: Notes | None = None) -> np.ndarray:
        """Each row's features without its neighbours', as [rows, coding.layout.width]."""
        self._refuse_more_steps(raw)
        features = self.coding.transform(raw, self.reading, notes)
        if notes is not None and self.coding.kind == "table":
            self.note_ignored_columns(self.coding.frame(raw).columns.tolist(), notes)
        return features

    def _refuse_more_steps(self, raw: Raw) -> None:
        if self.coding.kind != "table" or self.coding.series is None:
            return
        frame = self.coding.frame(raw)
        unknown = [name for name in self.unknown_columns(frame) if frame[name].notna().any()]
        more = set(step_columns([*self.columns, *unknown])) & set(unknown)
        if more:
            series = self.coding.series
            raise series.refusal(f"{origin(frame)}: each series", series.shape[0] + len(more))

    def with_series_of(self, chunks: Iterable[Raw]) -> Self:
        """This preprocessing, with the lengths and the sizes of these series, if its rows are such."""
        coding = self.coding
        if coding.series is None:
            return self
        series = coding.series.fitted(coding.numbers(raw, self.reading) for raw in chunks)
        return self.model_copy(update={"coding": coding.model_copy(update={"series": series})})

    @property
    def checks_units(self) -> bool:
        """Whether `check_units` applies. A signal may be far stronger than in training, and still be in its units."""
        if self.sequence or self.clips or self.photos:
            return False
        return self.coding.kind == "array" or any(column.type == "number" for column in self.coding.columns)

    def check_units(self, raw: Raw) -> None:
        """Refuse rows whose numbers are in other units than training's."""
        count = raw.shape[0]
        sample = take(raw, np.arange(0, count, count // JUDGED_ROWS + 1))
        if self.coding.series:
            self.coding.series.check_units(self.coding.numbers(sample, self.reading))
        elif column := self.coding.column_in_other_units(sample, self.reading):
            source = origin(raw) if isinstance(raw, pd.DataFrame) else "The data"
            raise InputError(f'{source}, column "{column}": {OTHER_UNITS}')

    def unfamiliar(self, raw: Raw) -> Unfamiliar:
        """The cells of a sort that training never saw."""
        return self.coding.unfamiliar(raw, self.reading)

    def inverse(self, features: np.ndarray) -> Raw:
        """Rows in the user's own columns and units. A window has each column once for each of its steps."""
        if self.sequence and self.coding.kind == "table":
            steps = np.split(np.asarray(features), self.sequence.window, axis=1)
            tables = [self.coding.inverse(part).add_suffix(f"[{step}]") for step, part in enumerate(steps)]
            return pd.concat(tables, axis=1)
        return self.coding.inverse(np.asarray(features))

    def given(self, raw: Raw) -> tuple[np.ndarray, np.ndarray]:
        """The features of incomplete rows, and a mask of those that are known. Columns may be left out."""
        if self.sequence:
            raise InputError("A model of a sequence can't fill in given rows. Leave them out, to draw whole windows.")
        return self.coding.given(raw, self.reading)

    def ids(self, raw: Raw) -> pd.Series | pd.DataFrame | None:
        """The id column as written, the files of images, or each frame's file and time; named, and indexed from 0."""
        if self.clips and self.sequence:
            return raw[[FILE, TIME]].reset_index(drop=True)
        if not isinstance(raw, pd.DataFrame):
            names = getattr(raw, "names", None)
            return pd.Series(names, name="file") if names else None
        if self.id is None:
            return None
        name = self.id if self.id in raw.columns else find(raw.columns, self.id, others=self.columns)
        if name is None:
            return None
        column = raw[name]
        ids = pd.Series(column.array, dtype=column.dtype, name=self.id, copy=True)
        if isinstance(ids.dtype, pd.StringDtype):
            only = str(ids.array[0]) if len(ids) == 1 else None  # looking at one id is far quicker than stripping it
            return ids if only and only == only.strip() else ids.str.strip()
        if ids.dtype.kind == "f" and ids.hasnans and (ids.dropna() % 1 == 0).all():
            return _as_whole_numbers(ids, origin(raw))
        return ids

    def names_of(self, raw: Raw) -> pd.Series | pd.DataFrame | None:
        """The `ids`, and for a table of readings each one's group, recording and time, as far as it has them."""
        ids = self.ids(raw)
        if self.sequence is None or self.clips or self.coding.kind != "table":
            return ids
        frame = self.coding.frame(raw)
        placing = dict.fromkeys(filter(None, [self.sequence.group, *self.sequence.columns]))
        found = find_all(frame.columns, [name for name in placing if name != self.id])
        columns = [frame[column].reset_index(drop=True).rename(name) for name, column in found.items()]
        return pd.concat([ids, *columns], axis=1) if columns else ids

    def unknown_columns(self, raw: Raw) -> list[str]:
        """The columns of these rows that the training rows didn't have."""
        return self._unknown_among(self.coding.frame(raw).columns.tolist()) if self.coding.kind == "table" else []

    def _unknown_among(self, names: list[Any]) -> list[Any]:
        assert self.coding.kind == "table"
        others = [*self.reading.flag_columns, *filter(None, [self.id, self.target])]
        known = set(find_all(names, [*self.coding.names, *others]).values())
        return [name for name in names if name not in known]

    def note_ignored_columns(self, names: list[Any], notes: Notes) -> None:
        ignored = self._unknown_among(names)
        note = f"Column {listed(ignored)} was ignored: the model was trained without it."
        if ignored and note not in notes:
            notes.append(note)


def _as_whole_numbers(ids: pd.Series, where: str) -> pd.Series:
    """Undo what pandas does to whole numbers beside a gap, if no digit was lost by it."""
    if ids.abs().max() >= EXACT_IN_FLOATS:
        raise InputError(
            f'{where}, column "{ids.name}": a gap has turned these long ids into floats, which lose their last digits. '
            'Give the ids as text or as Int64; in a request, as text or under "inputs".'
        )
    return ids.astype("Int64")
