"""Reading rows together with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError
from ..notes import Notes
from ..raw import Raw, find, listed
from ..source import Source
from ..tables.cells import Cells, label_cells
from ..tables.spelling import spell, value_key
from .class_folders import folder_labels
from .label_files import LabelFile
from .label_folder import AnyLabels, label_files_in, open_labels
from .label_tables import NORMAL_OR_BAD
from .near_misses import MOST_WORDS, refuse_near_misses, words_of
from .timed_labels import are_timed
from .timing import Timing


@dataclass
class Labelled:
    """A source's chunks, each with its labels: those of a column or of the files' folders, and those of files."""

    source: Source
    label_paths: Sequence[Path] | None
    id: str | None
    target: str | None  # once the first chunk is read, this may be a column that the file of labels names
    classes: Sequence[object] = ()
    timing: Timing | None = None  # for a table of readings
    raises_alarms: bool = False  # whether the labels say which rows are normal
    notes: Notes = field(default_factory=Notes)  # complete once every chunk has been read

    def __iter__(self) -> Iterator[tuple[Raw, pd.Series | None]]:
        self.notes = Notes()
        paths = label_files_in(self.label_paths)
        is_a_clip_a_row = self.source.can_be_read_by_frame and not self.source.has_a_row_per_frame
        if is_a_clip_a_row and are_timed(paths, self.source.reading):
            raise InputError(
                "These labels have a start and an end, but the model gives each clip one label. "
                "Give one label a clip, or train a model on timed labels."
            )
        is_one_recording = self.timing and not self.timing.recording and not self.source.has_a_row_per_frame
        if is_one_recording and len(self.source.paths) > 1:
            self.notes.append(
                "The files were read as one recording. If each is its own, add a column that names it, and set "
                "data.sequence.by."
            )
        if paths:
            yield from self._with_files(open_labels(paths, self.source, self.id, self.target, self.timing))
        else:
            yield from self._with_own_labels(self._folders())
        self.notes = Notes([*self.source.notes, *self.notes])

    def _folders(self) -> pd.Series | None:
        return folder_labels(self.source.paths, self.classes) if self.source.has_a_row_per_file else None

    def _with_own_labels(self, folders: pd.Series | None) -> Iterator[tuple[Raw, pd.Series | None]]:
        others = self.source.expected.names  # a model's feature "t" is no stand-in for its target "T"
        row = 0
        for raw in self.source:
            name = find(raw.columns, self.target, others) if isinstance(raw, pd.DataFrame) else None
            if folders is not None:
                yield raw, folders[row : row + len(raw)]
            else:
                yield raw, None if name is None else raw[name]
            row += raw.shape[0]

    def _with_files(self, files: list[AnyLabels]) -> Iterator[tuple[Raw, pd.Series | None]]:
        if self.source.expected.lists is None:  # a model has settled what its features are
            self.target = self.target or next(filter(None, (file.column_in_data for file in files)), None)
        if isinstance(files[0], LabelFile) and files[0].in_order:
            self._keep_labelled_empty_rows(len(files[0].labels))
        known = {value_key(str(name)) for name in (NORMAL_OR_BAD if self.raises_alarms else self.classes)}
        for raw, labels in self._with_own_labels(self._folders_beside(files)):
            if labels is not None and len(known) < MOST_WORDS:
                known |= set(words_of(label_cells(labels, self.source.reading)))
            for file in files:
                given = file.of(raw)
                labels = given if labels is None else self._merged(labels, given, file.name)
            yield raw, labels
        any_fits = any(file.labels.notna().any() and not file.is_lost for file in files)
        for file in files:
            self.notes += file.finish(any_fits)
            self.notes.tally("Files of labels in which none is filled in", file.labels.isna().all(), [file.name])
            if not (isinstance(file, LabelFile) and file.in_order):  # a whole list is no work of a person's fingers
                cells = label_cells(file.labels, self.source.reading)
                refuse_near_misses(cells, known)
                known |= set(words_of(cells))

    def _folders_beside(self, files: list[AnyLabels]) -> pd.Series | None:
        """The folders' classes. If files label what is in them and never as they do, they only sort the rows."""
        folders = self._folders()
        if folders is None:
            return None
        by_file = [label_cells(file.of_files(), self.source.reading) for file in files if isinstance(file, LabelFile)]
        names = folders.dropna().unique()
        known = {*(word for given in by_file for word in (*given.keys, *words_of(given)))}
        known |= {value_key(str(name)) for name in self.classes}
        is_shared = any(value_key(name) in known for name in names)
        if is_shared or not any(given.present[folders.notna().to_numpy()].any() for given in by_file):
            return folders
        self.notes.append(
            f"The folders {listed(names, 3)} were not taken as classes, since {files[0].name} has others."
        )
        return None

    def _merged(self, own: pd.Series, given: pd.Series, file: str) -> pd.Series:
        """The rows' own labels, and the file's, which win where a row has both."""
        own_cells, given_cells = (label_cells(labels, self.source.reading) for labels in (own, given))
        if own.isna().all():
            return given
        if given.isna().all():
            return own
        both = own_cells.present & given_cells.present
        differ = both & (own_cells.row_keys() != given_cells.row_keys())
        self.notes.tally(f"Rows that had a label already took that of {file}", both.sum())
        self.notes.tally(f"Of those, rows whose label {file} changed", differ.sum())
        from_file = given_cells.present | (given.notna().to_numpy() & ~own_cells.present)
        merged = pd.Series(np.where(from_file, _spelled(given_cells), _spelled(own_cells)), own.index, "string")
        merged.attrs["file"] = f"{self.source.name} or {file}"
        return merged.rename(own.name)

    def _keep_labelled_empty_rows(self, labels: int) -> None:
        """Labels that go by position may count a table's empty rows. Skipping those would shift the rest."""
        if not self.source.has_columns or self.source.keep_empty:
            return
        filled = sum(len(raw) for raw in self.source)
        if self.source.skipped_rows and labels == filled + self.source.skipped_rows:
            self.source.restore_empty_rows()


def _spelled(cells: Cells) -> np.ndarray:
    """The labels as text, with a decimal point whatever their file used."""
    texts = cells.series.astype(object).map(spell, na_action="ignore").to_numpy(object, na_value=None)
    if cells.decimal == ",":
        numbers = cells.loose_numbers()
        has_comma = cells.where(lambda text: "," in text) & ~np.isnan(numbers)
        texts = np.where(has_comma, numbers.astype(str), texts)
    return texts
