"""A table with a row per reading: which recording each belongs to, when it was taken, and how it is scaled."""

import math
import re
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ..config import Config, is_unset
from ..errors import InputError
from ..readers.hashes import id_hashes, mix
from ..readers.labels.timing import Timing
from ..readers.notes import Notes
from ..readers.raw import find, name_key, no_column, origin
from ..readers.reading import Reading, Text
from ..readers.tables.cells import Cells
from .columns import Number
from .layout import Layout
from .scale import CLIP, has_wild_values
from .schema import infer_type
from .series import SERIES_CLIP
from .table import TableCoding

LONGEST_WINDOW = 4096
_JUDGED_TIMES = 20

TimeType = Literal["number", "date", "time"]


class SequenceSpec(Config):
    """A spec's `data.sequence`."""

    by: Text | None = Field(None, description="the column that names each recording")
    time: Text | None = Field(None, description="the column of timestamps or counters")
    window: int = Field(128, ge=2, le=LONGEST_WINDOW, description="the readings that a model sees at once")
    smooth: int = Field(2, ge=0, le=100, description="the windows on each side whose predictions are averaged in")
    whole: bool = Field(False, exclude_if=lambda whole: not whole, description="whether each recording is one window")

    @model_validator(mode="after")
    def _columns_differ(self) -> Self:
        if self.by is not None and self.by == self.time:
            raise ValueError("by and time name the same column")
        return self

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.by, self.time) if name]

    def timing(self, group: str | None, date_order: str | None = None) -> Timing:
        """What a file of labelled stretches needs, to find their readings."""
        return Timing(
            [*dict.fromkeys(filter(None, [group, self.by]))], self.time, partial(_as_numbers, date_order=date_order)
        )

    def recordings(self, frame: pd.DataFrame) -> np.ndarray:
        """A hash of each reading's recording."""
        if self.by is None:
            return np.zeros(len(frame), np.uint64)
        return id_hashes(frame, self.by, "recording", "data.sequence.by")

    def times(self, frame: pd.DataFrame, reading: Reading, date_order: str | None = None) -> np.ndarray:
        """Each reading's counter, or its timestamp in seconds."""
        name = find(frame.columns, self.time)
        if name is None:
            raise no_column(origin(frame), str(self.time), "data.sequence.time", frame.columns)
        cells = Cells(frame[name], reading)
        times = _as_numbers(cells, date_order)
        if np.isnan(times).any():
            place = cells.place(int(np.isnan(times).argmax()))
            raise InputError(f"{place}: the time is missing. Fill it in, or remove the row.")
        return times


class Sequence(SequenceSpec):
    """What a model keeps of the sequence that it was trained on."""

    smooth: int = Field(0, exclude_if=lambda smooth: not smooth)
    group: str | None = None  # two groups may each have a recording of the same name
    step: float | None = None  # the usual time from one reading, or one packet of them, to the next
    paces: tuple[float, float] | None = Field(None, exclude_if=is_unset)  # the least and most of recordings' mean steps
    time_type: TimeType = Field("number", exclude_if=lambda kind: kind == "number")  # how training wrote its times
    date_order: str | None = Field(None, exclude_if=is_unset)  # and whether its days or its months came first
    frames: bool = Field(False, exclude_if=lambda frames: not frames)  # of audio: each is the middle of its own window

    @property
    def known_paces(self) -> tuple[float, float]:
        """Older models kept only the median step, which lies below the mean where readings are dropped."""
        step = self.step or 1
        return self.paces or (step, 1.4 * step)

    def recordings(self, frame: pd.DataFrame) -> np.ndarray:
        recordings = mix(super().recordings(frame))
        if self.group and find(frame.columns, self.group):
            recordings += id_hashes(frame, self.group, "group", "data.group")
        return recordings

    def fitting(self, frame: pd.DataFrame, notes: Notes) -> Self:
        """This sequence, less the columns that new rows leave out."""
        sequence = self
        if self.by and find(frame.columns, self.by) is None:
            notes.once(f'There is no column "{self.by}", so the rows were taken to be one recording.')
            sequence = sequence.model_copy(update={"by": None})
        if self.time and find(frame.columns, self.time) is None:
            notes.once(f'There is no column "{self.time}", so the rows were taken to be in order, with no gaps.')
            sequence = sequence.model_copy(update={"time": None})
        return sequence

    def layout(self, coding: TableCoding) -> Layout:
        """A window's layout. Its channels are the features of one reading."""
        channels = coding.layout.width
        axes = [[coding.positions[index][0] for index in triple] for triple in _triples(coding)]
        shape = (self.window, channels)
        return Layout(gaussian=math.prod(shape), shape=shape, axes=axes, spectrum=self.frames, centred=self.frames)


def with_plain_scales(coding: TableCoding, sample: pd.DataFrame, reading: Reading, keep_spikes: bool) -> TableCoding:
    """The coding, with numbers standardised rather than ranked, which would flatten a waveform or an outlier."""
    columns = list(coding.columns)
    for index, column in enumerate(columns):
        if isinstance(column, Number) and (column.spike is None or not keep_spikes):
            numbers = Cells(sample[column.name], reading).numbers()
            numbers = numbers[~np.isnan(numbers)]
            if numbers.std() and not has_wild_values(numbers):
                knots = numbers.mean() + np.array([-SERIES_CLIP, SERIES_CLIP]) * numbers.std()
                scale = {"knots": tuple(knots.tolist()), "scores": (-SERIES_CLIP, SERIES_CLIP), "spike": None}
                columns[index] = column.model_copy(update=scale)
    return TableCoding(columns=columns, names=coding.names)


def with_shared_scales(coding: TableCoding, sample: pd.DataFrame, reading: Reading) -> TableCoding:
    """The coding, with scales that keep a signal's waveform. Each x, y and z share one, so that they can be rotated."""
    if coding.layout.texts:
        raise InputError("A sequence can't have a column of text. Give it the type category or ignore in data.types.")
    columns = list(with_plain_scales(coding, sample, reading, keep_spikes=True).columns)
    for triple in _triples(coding):
        values = [Cells(sample[columns[index].name], reading).numbers() for index in triple]
        sizes = np.abs(np.concatenate(values))
        sizes = sizes[sizes > 0]
        size = float(np.sqrt(np.mean(sizes.clip(max=np.quantile(sizes, 0.99)) ** 2)))  # a few wild ones don't count
        shared = {"knots": (-2 * CLIP * size, 2 * CLIP * size), "scores": (-2 * CLIP, 2 * CLIP), "spike": None}
        for index in triple:
            columns[index] = columns[index].model_copy(update=shared)
    return TableCoding(columns=columns, names=coding.names)


def with_even_scales(coding: TableCoding, sample: pd.DataFrame, reading: Reading) -> TableCoding:
    """The coding, with each column plainly standardised, so that a decibel is the same step at any loudness."""
    columns = []
    for column in coding.columns:
        values = Cells(sample[column.name], reading).numbers()
        reach = 4 * CLIP
        knots = values.mean() + np.array([-reach, reach]) * max(values.std(), 1)
        columns.append(
            column.model_copy(update={"knots": tuple(knots.tolist()), "scores": (-reach, reach), "spike": None})
        )
    return TableCoding(columns=columns, names=coding.names)


def _triples(coding: TableCoding) -> list[tuple[int, int, int]]:
    """The positions of each three number columns whose names differ only in x, y and z."""
    numbers = {
        name_key(column.name): index for index, column in enumerate(coding.columns) if isinstance(column, Number)
    }
    triples = []
    for name in sorted(numbers):
        for letter in re.finditer("x", name):
            y, z = (name[: letter.start()] + axis + name[letter.end() :] for axis in "yz")
            if y in numbers and z in numbers:
                triples.append((numbers[name], numbers[y], numbers[z]))
                break
    return triples


def type_of_times(times: pd.Series, reading: Reading) -> TimeType:
    """Whether the column holds counters, timestamps or times of day."""
    cells = Cells(times.iloc[:_JUDGED_TIMES], reading)
    kind = "number" if cells.plain is not None else infer_type(cells)
    return kind if kind == "number" or kind == "date" else "time"


def _as_numbers(cells: Cells, date_order: str | None) -> np.ndarray:
    if cells.plain is not None:
        return cells.plain
    try:  # timestamps all differ, so reading each distinct cell in Python would be slow
        moments = pd.to_datetime(cells.series, format="ISO8601", utc=True)
    except (ValueError, TypeError):
        kind = infer_type(cells)
        if kind == "date":
            return cells.dates(date_order)
        return cells.numbers() if kind == "number" else cells.seconds()
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
