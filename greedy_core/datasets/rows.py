"""A spec's rows after one pass over them: a hash and a label for each, and ways to go through them again."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features.array import ArrayCoding
from ..features.preprocess import Preprocessor
from ..features.sequence import Sequence as FittedSequence
from ..features.sequence import type_of_times, with_even_scales, with_plain_scales, with_shared_scales
from ..features.table import TableCoding
from ..features.timeline import Timeline
from ..features.wide_table import fit_wide_table
from ..readers.hashes import mix, row_hashes
from ..readers.labels.class_folders import FOLDER
from ..readers.labels.label_folder import label_files_in
from ..readers.labels.labelled import Labelled
from ..readers.labels.timed_labels import are_timed
from ..readers.raw import Raw, cells_in, find, no_column, take
from ..readers.reading import Reading
from ..readers.sound.recordings import SOUND
from ..readers.source import Source
from ..readers.tables.cells import Cells, label_cells
from ..readers.tables.header import Expected
from ..readers.tables.spelling import to_number
from ..spread import spread
from ..task import fit_task
from ..task.base import Task
from ..task.classification import Classification
from .doubtful_labels import check_labels
from .places import Places
from .read import checked_for, expected_by
from .spec import DataSpec

FIT_CELLS = 5_000_000  # a table's preprocessing is fitted on a sample of about this size


def training_rows(
    paths: Sequence[Path],
    label_paths: Sequence[Path] | None,
    spec: DataSpec,
    notes: list[str],
    fitted: Preprocessor | None = None,
    test_paths: Sequence[Path] = (),
    scratch: Path | None = None,
) -> "Rows":
    """The rows of data.train. Audio with timed labels, or with a data.sequence, is a sequence of frames."""
    source = _open_source(paths, spec, fitted)
    source.scratch = scratch
    source.leave_out(test_paths)
    if source.can_be_read_by_frame and (spec.sequence or are_timed(label_files_in(label_paths), spec.reading)):
        spec = spec.for_frames(fitted.sequence.window if fitted and fitted.sequence else None)
        source.read_by_frame()
    rows = Rows(source, label_paths, spec, notes)
    rows.check_names()
    return rows


def _open_source(paths: Sequence[Path], spec: DataSpec, fitted: Preprocessor | None = None) -> Source:
    known = expected_by(fitted) if fitted else Expected()
    has_columns = spec.target is not None and not spec.labels
    expected = Expected(
        names=[
            *(spec.flag_columns or filter(None, [spec.target])),
            *filter(None, [spec.id]),
            *spec.placing,
            *spec.types,
            *(fitted.columns if fitted else []),
        ],
        columns=spec.columns or known.columns,
        optional=spec.target or known.optional,
        family="table" if has_columns else known.family,
        ignored=spec.ignored,
        shape=spec.shape,
        lists=known.lists,
    )
    if fitted:
        source = Source(paths, spec.reading, expected, fitted.layout.image, fitted.photos, clips=fitted.clips)
        return checked_for(fitted, source)
    return Source(paths, spec.reading, expected)


class Rows:
    """`target` is given for test rows, whose labels are read as the training labels were."""

    def __init__(
        self,
        source: Source,
        label_paths: Sequence[Path] | None,
        spec: DataSpec,
        notes: list[str],
        target: Task | None = None,
    ) -> None:
        self.source = source
        self.spec = spec
        self.names: dict[str, None] = {}
        self.places = Places()
        self.headerless = False
        self.decimal = spec.decimal
        timing = spec.sequence.timing(spec.group) if spec.sequence else None
        classes = target.choices if target else ()
        chunks = Labelled(source, label_paths, spec.id, spec.target, classes, timing, spec.raises_alarms)
        labels: list[pd.Series | None] = []

        def to_hash() -> Iterator[tuple[Raw, list[str]]]:
            for raw, found in chunks:
                labels.append(None if found is None else found.copy(deep=True))  # a view would keep its whole chunk
                self._look_at(raw)
                yield raw, [*filter(None, [chunks.target]), *spec.ignored]

        hashes = list(spread("hash-rows", partial(_hashes_of, spec), to_hash(), lambda item: cells_in(item[0])))
        notes += chunks.notes
        self.spec = spec.model_copy(update={"target": chunks.target})
        self.hashes = np.concatenate(hashes)
        self.labels = _joined(labels, hashes, source.name)
        if self.labels is not None and target is None and not spec.raises_alarms:
            check_labels(label_cells(self.labels, spec.reading), spec.task, notes)

    def _look_at(self, raw: Raw) -> None:
        self.places.add(raw)
        self.width = int(np.prod(raw.shape[1:]))
        if isinstance(raw, pd.DataFrame):
            self.names |= dict.fromkeys(raw.columns)
            self.headerless |= raw.attrs.get("headerless", False)
            self.decimal = self.decimal or raw.attrs.get("decimal")

    def check_names(self) -> None:
        spec = self.spec
        target = None if spec.labels else spec.target
        id_column = None if spec.labels and self.source.has_a_row_per_file else spec.id  # the labels' column of names
        named = [("data.target", target), ("data.id", id_column), *(("data.types", name) for name in spec.types)]
        if spec.sequence and not self.names:
            raise InputError(
                f"{self.source.name} is not a table, and data.sequence is for one with a row per reading. Remove it. "
                "For an array of windows, set data.shape to [steps, channels]."
            )
        if spec.sequence:
            named += [("data.sequence.by", spec.sequence.by), ("data.sequence.time", spec.sequence.time)]
        for setting, name in named:
            if name is not None and not self.names:
                raise InputError(
                    f"{self.source.name} is not a table, so it has no column for {setting}. Remove that setting; "
                    "the labels of an array go in a file, named in data.labels."
                )
            if name is not None and find(self.names, name) is None:
                raise no_column(self.source.name, name, setting, self.names)

    def chunks(self, mask: np.ndarray) -> Iterator[Raw]:
        first = 0
        for raw in self.source:
            chosen = mask[first : first + raw.shape[0]]
            first += raw.shape[0]
            if chosen.any():
                yield raw if chosen.all() else take(raw, np.flatnonzero(chosen))
        if first != len(mask):
            raise InputError(f"{self.source.name} changed while it was being read. Run again once it is complete.")

    def sample(self, mask: np.ndarray, size: int) -> Raw:
        """Up to `size` of the masked rows, from all over. Which ones does not depend on the other rows."""
        rows = np.flatnonzero(mask)
        chosen = np.zeros_like(mask)
        shuffled = np.argsort(mix(np.arange(len(rows), dtype=np.uint64)))
        chosen[rows[shuffled[:size]]] = True
        return self.gathered(chosen)

    def gathered(self, mask: np.ndarray) -> Raw:
        """The masked rows, in one piece."""
        chunks = list(self.chunks(mask))
        if self.names:
            return pd.concat(chunks)
        if isinstance(chunks[0], np.ndarray):
            return np.concatenate(chunks)
        from scipy import sparse

        return sparse.vstack(chunks)

    def has_labels(self, mask: np.ndarray) -> bool:
        """Whether any of the masked rows has a label."""
        return self.labels is not None and bool(label_cells(self.labels, self.spec.reading).present[mask].any())

    def task(self, labels: pd.Series) -> Task:
        """The task of these labels. Folders name classes, even if their names are numbers."""
        from_folders = self.source.has_a_row_per_file and labels.name == FOLDER
        return fit_task(labels, self.spec.task or (Classification.name if from_folders else None), self.spec.reading)

    def fit(self, mask: np.ndarray, notes: list[str]) -> Preprocessor:
        """Fit to the masked rows. But the lengths of series are those of all, so that no test row is refused."""
        return self._fit(mask, notes).with_series_of(self.source)

    def _fit(self, mask: np.ndarray, notes: list[str]) -> Preprocessor:
        spec = self.spec
        reading = spec.reading.model_copy(update={"decimal": self.decimal})
        if not self.names:
            clips = self.source.clips
            shape = clips.shape if clips else spec.shape
            is_series = len(spec.shape or ()) == 2 and not clips
            are_photos = self.source.photos is not None
            coding = ArrayCoding.fit(self.chunks(mask), notes, self._missing_in_array(), shape, is_series, are_photos)
            target = spec.target  # tells the labels from the other columns of their file
            return Preprocessor(coding=coding, reading=reading, target=target, photos=self.source.photos, clips=clips)
        if spec.shape and spec.sequence:
            raise InputError(
                "data.shape is for a series in each row, and data.sequence for a row per reading. Keep one."
            )
        if self.headerless and not spec.columns:
            reading = reading.model_copy(update={"columns": tuple(self.names)})
            notes.append(f"{self.source.name} has no header row, so its columns are numbered: column_1, column_2, …")
        id_column = find(self.names, spec.id)
        target = find(self.names, spec.target)
        sample = self.sample(mask, max(1_000, FIT_CELLS // self.width)).drop(columns=[target], errors="ignore")
        types = dict(spec.types)
        for name in spec.placing:
            types[name] = "ignore"
        if id_column:
            types[id_column] = "ignore"
        if self.source.has_a_row_per_frame:
            types[SOUND] = "ignore"
            for name in self.names:
                types.setdefault(name, "number")
        all_rows = partial(self.chunks, mask) if len(sample) < mask.sum() else None
        if spec.shape:
            table = fit_wide_table(sample, spec.shape, reading, types, notes)
        else:
            table = TableCoding.fit(sample, reading, types, notes, all_rows)
        if spec.raises_alarms and not (spec.shape or spec.sequence):
            table = with_plain_scales(table, sample, reading, keep_spikes=False)
        sequence = self._fit_sequence(mask, sample, reading)
        if sequence:
            table = (with_even_scales if sequence.frames else with_shared_scales)(table, sample, reading)
        return Preprocessor(
            coding=table,
            reading=reading,
            id=id_column,
            target=target or spec.target,
            clips=self.source.clips,
            sequence=sequence,
        )

    def _fit_sequence(self, mask: np.ndarray, sample: pd.DataFrame, reading: Reading) -> FittedSequence | None:
        asked = self.spec.sequence
        if asked is None:
            return None
        sequence = FittedSequence(
            by=find(self.names, asked.by),
            time=find(self.names, asked.time),
            window=asked.window,
            smooth=asked.smooth,
            whole=asked.whole,
            group=find(self.names, self.spec.group),
            frames=self.source.has_a_row_per_frame,
        )
        timeline = Timeline(sequence, reading)
        for raw in self.chunks(mask):
            timeline.add(raw)
        time_type = type_of_times(sample[sequence.time], reading) if sequence.time else "number"
        date_order = Cells(sample[sequence.time], reading).date_order() if time_type == "date" else None
        found = timeline.fitted() | {"time_type": time_type, "date_order": date_order}
        return sequence.model_copy(update=found)

    def _missing_in_array(self) -> list[float]:
        """The numbers of data.missing that are meant for the rows. −1, and any among the labels, mean "no label"."""
        declared = {to_number(text) for text in self.spec.missing}
        if declared and self.labels is not None:
            declared -= {-1, *pd.to_numeric(self.labels.drop_duplicates(), errors="coerce").dropna()}
        return sorted(number for number in declared if np.isfinite(number))


def _hashes_of(spec: DataSpec, item: tuple[Raw, list[str]]) -> np.ndarray:
    raw, left_out = item
    return row_hashes(raw, spec.reading, spec.id, left_out)


def _joined(labels: list[pd.Series | None], hashes: list[np.ndarray], file: str) -> pd.Series | None:
    """One series, with gaps for the files that have no target column."""
    first = next((part for part in labels if part is not None), None)
    if first is None:
        return None
    parts = []
    for part, chunk in zip(labels, hashes, strict=True):
        parts.append(first[:0].convert_dtypes().reindex(range(len(chunk))) if part is None else part)
    joined = pd.concat(parts)
    joined.attrs.setdefault("file", file)
    return joined
