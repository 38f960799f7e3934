"""Labels for stretches of audio: a table of `file`, `start`, `end` and `label`, with the times in seconds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError
from ..notes import Notes
from ..raw import Raw, find, listed, no_column
from ..reading import Reading
from ..sound.mel import FRAMES_A_SECOND
from ..sound.recordings import Recordings
from ..tables.cells import Cells, label_cells, written_cells
from .file_names import NONE, ExactFileNames, file_numbers
from .label_tables import LABEL, labels_at, read_label_table

COLUMNS = ("file", "start", "end")
OVERRUN = 0.05  # seconds that a label may end after its file does, as rounding to tenths makes it


def are_timed(paths: Sequence[Path] | None, reading: Reading) -> bool:
    """Whether these files of labels are a table with a start and an end."""
    names = read_label_table(paths[:1], reading, COLUMNS)[0].columns if paths else []
    return bool(find(names, "start") and find(names, "end"))


class TimedLabels:
    """Gives each frame the label of the stretch that holds its time. A stretch holds its start, but not its end."""

    column_in_data = None
    is_lost = False  # a file that fits no recording is refused at once

    def __init__(self, paths: Sequence[Path], reading: Reading, target: str | None, recordings: Recordings) -> None:
        names = [*COLUMNS, target or LABEL]
        tables, notes = zip(*(read_label_table([path], reading, names) for path in paths), strict=True)
        self.name = tables[0].attrs["file"]
        if tables[0].attrs.get("is_vector"):
            raise InputError(f"{self.name} is not a table. Give timed labels as one of file, start, end and label.")
        self._table = pd.concat(tables)
        self._table.attrs["file"] = self.name
        self._reading = reading
        self._recordings = recordings
        self.notes = Notes(note for own in notes for note in own)

        self.labels = self._column(target if target and find(self._table.columns, target) else LABEL)
        is_labelled = written_cells(self.labels).where(bool)
        self._files = self._find_files(is_labelled)
        self._row_of_frame = self._place(np.flatnonzero(is_labelled & (self._files != NONE)))
        self._frames_given = 0

    def of(self, raw: Raw) -> pd.Series:
        """The labels of the next chunk of frames."""
        first = self._frames_given
        self._frames_given += len(raw)
        return labels_at(self.labels, self._row_of_frame[first : self._frames_given], self.name)

    def finish(self, others_fit: bool) -> list[str]:
        return list(self.notes)

    def by_file(self, column: str) -> pd.DataFrame:
        """Each recording's value in a column that is about whole files, such as the speaker."""
        cells = written_cells(self._column(column, "data.group"))
        pairs = pd.DataFrame({"number": self._files, "value": np.array(cells.texts, object)[cells.codes]})
        pairs = pairs[(self._files != NONE) & cells.where(bool)].drop_duplicates()
        twice = pairs.index[pairs["number"].duplicated()]
        if len(twice):
            raise InputError(f"{cells.place(twice[0])}: an earlier row gives this file another value. Give it one.")
        values = pairs.set_index("number")["value"].reindex(range(len(self._recordings.names)))
        if values.isna().any():
            name = self._recordings.names[int(values.isna().argmax())]
            raise InputError(
                f'{self.name}: no row gives the "{column}" of {name} (data.group). Add one; it needs no label or times.'
            )
        return values.to_frame(column)

    def _column(self, name: str, setting: str = "timed labels have file, start, end and label") -> pd.Series:
        found = find(self._table.columns, name)
        if found is None:
            raise no_column(self.name, name, setting, self._table.columns)
        return self._table[found]

    def _find_files(self, is_labelled: np.ndarray) -> np.ndarray:
        """The number of each row's recording, or NONE."""
        cells = written_cells(self._column("file"))
        cells.refuse(is_labelled & ~cells.where(bool), "the file is missing. Name it.")
        known = ExactFileNames(self._recordings.paths)
        files = file_numbers(cells, known)
        lost = [text for text in cells.texts if text and not known.fitting(text)]
        if lost and (files == NONE).all():
            raise InputError(
                f"{self.name}: none of its files, such as {listed(lost[:3])}, is among the recordings, which are "
                f"{listed(self._recordings.names, 3)}. Write the names that way."
            )
        self.notes.tally("Timed labels of files that are not among the recordings were skipped", len(lost), lost)
        return files

    def _place(self, rows: np.ndarray) -> np.ndarray:
        """For each frame of all the recordings, the one of these rows that labels it, or NONE."""
        files = self._files[rows]
        starts = self._times("start", rows)
        ends = self._times("end", rows)
        self._check_times(rows, starts, ends)
        lengths = self._recordings.lengths[files]
        firsts = self._recordings.starts[files] + _frames_before(starts).clip(max=lengths)
        stops = self._recordings.starts[files] + _frames_before(ends).clip(max=lengths)
        too_short = rows[firsts == stops]
        self.notes.tally("Labels too short to hold a frame were skipped", len(too_short), map(self._row, too_short))

        kinds, _ = pd.factorize(label_cells(self.labels, self._reading).row_keys())
        row_of_frame = np.full(self._recordings.lengths.sum(), NONE, np.int32)
        for row, first, stop in zip(rows, firsts, stops, strict=True):
            earlier = row_of_frame[first:stop]
            clashing = earlier[(earlier != NONE) & (kinds[earlier] != kinds[row])]
            if len(clashing):
                raise InputError(
                    f"{self._row(row)}: its stretch overlaps that of row {self._table.index[clashing[0]]}, which has "
                    "another label. A frame has one label, so end one where the other starts."
                )
            row_of_frame[first:stop] = row
        return row_of_frame

    def _times(self, column: str, rows: np.ndarray) -> np.ndarray:
        cells = Cells(self._column(column).iloc[rows], self._reading)
        times = cells.numbers()
        cells.refuse(np.isnan(times), "the time is missing. Give it in seconds.")
        return times

    def _check_times(self, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
        durations = self._recordings.lengths[self._files[rows]] / FRAMES_A_SECOND
        is_backwards = ends < starts
        is_outside = (starts < 0) | (ends > durations + OVERRUN)
        if not (is_backwards | is_outside).any():
            return
        first = int((is_backwards | is_outside).argmax())
        stretch = f"{self._row(rows[first])}: the label from {starts[first]:g} to {ends[first]:g} s"
        if is_backwards[first]:
            raise InputError(f"{stretch} ends before it starts. Give the time of its end, not its length.")
        name = self._recordings.names[self._files[rows[first]]]
        raise InputError(
            f"{stretch} lies outside {name}, which lasts {durations[first]:g} s. "
            "Correct the file's name, or the times, which are in seconds from its start."
        )

    def _row(self, position: int) -> str:
        return f"{self.name}, row {self._table.index[position]}"


def _frames_before(seconds: np.ndarray) -> np.ndarray:
    return np.ceil(np.round(seconds * FRAMES_A_SECOND, 4)).astype(int)  # 0.07 × 100 is a little over 7
