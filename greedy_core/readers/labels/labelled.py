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
from .timed_labels import TimedLabels, are_timed


@dataclass
class Labelled:
    """A source's chunks, each with its labels: those of a column or of the files' folders, and those of a file."""

    source: Source
    label_paths: Sequence[Path] | None
    id: str | None
    target: str | None  # once the first chunk is read, this may be a column that the file of labels names
    classes: Sequence[object] = ()
    notes: Notes = field(default_factory=Notes)  # complete once every chunk has been read

    def __iter__(self) -> Iterator[tuple[Raw, pd.Series | None]]:
        self.notes = Notes()
        if self.label_paths and self.source.has_a_row_per_frame:
            timed = TimedLabels(self.label_paths, self.source.reading, self.target, self.source.recordings)
            yield from ((raw, timed.of(raw)) for raw in self.source)
            self.notes += timed.notes
        elif self.source.can_be_read_by_frame and are_timed(self.label_paths, self.source.reading):
            raise InputError(
                "These labels have a start and an end, but the model gives each clip one label. "
                "Give one label a clip, or train a model on timed labels."
            )
        elif self.label_paths:
            yield from self._with_file(LabelFile(self.label_paths, self.source, self.id, self.target))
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

    def _with_file(self, file: LabelFile) -> Iterator[tuple[Raw, pd.Series | None]]:
        if self.source.expected.lists is None:  # a model has settled what its features are
            self.target = self.target or file.column_in_data
        if file.in_order:
            self._keep_labelled_empty_rows(len(file.labels))
        for raw, own in self._with_own_labels(self._folders_beside(file)):
            given = file.of(raw)
            yield raw, given if own is None else self._merged(own, given, file.name)
        self.notes += file.finish()

    def _folders_beside(self, file: LabelFile) -> pd.Series | None:
        """The folders' classes. If the file labels what is in them and never as they do, they only sort the files."""
        folders = self._folders()
        if folders is None:
            return None
        given = label_cells(file.of_files(), self.source.reading)
        names = folders.dropna().unique()
        known = {*given.keys, *(value_key(str(name)) for name in self.classes)}
        is_shared = any(value_key(name) in known for name in names)
        if is_shared or not given.present[folders.notna().to_numpy()].any():
            return folders
        self.notes.append(f"The folders {listed(names, 3)} were not taken as classes, since {file.name} has others.")
        return None

    def _merged(self, own: pd.Series, given: pd.Series, file: str) -> pd.Series:
        """The rows' own labels, and the file's, which win where a row has both."""
        own_cells, given_cells = (label_cells(labels, self.source.reading) for labels in (own, given))
        if own.isna().all():
            return given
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
