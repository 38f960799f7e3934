"""Labels for stretches of a table of readings: each has its recording, a `start` and an `end`, which it includes."""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..hashes import id_hashes, mix
from ..notes import Notes
from ..raw import find, origin
from ..source import Source
from ..tables.cells import Cells, label_cells
from .label_columns import SUGGESTED, label_column
from .label_tables import labels_at
from .timing import Timing

START = "start"
END = "end"
ROUNDING = 2e-6  # a timestamp is written to the microsecond


def has_stretches(table: pd.DataFrame, source: Source) -> bool:
    own = source.first_chunk().columns if source.has_columns else []
    are_channels = find(own, START) and find(own, END) and not find(table.columns, SUGGESTED)
    return all(find(table.columns, name) for name in (START, END)) and not are_channels


class Stretches:
    """Gives each chunk of readings its labels."""

    column_in_data = None

    def __init__(self, table: pd.DataFrame, notes: Notes, source: Source, target: str | None, timing: Timing) -> None:
        self.name = origin(table)
        self.notes = notes
        self._source = source
        self._timing = timing
        placing = [find(table.columns, name) for name in (START, END, *timing.recording)]
        column = label_column(table.drop(columns=[*filter(None, placing)]), target, None, [])
        table = table[table[column].notna()]
        self.labels = table[column]

        starts, ends = (self._times(table, find(table.columns, name)) for name in (START, END))
        Cells(table[placing[1]], source.reading).refuse(ends < starts, "the stretch ends before it starts.")
        kinds = label_cells(self.labels, source.reading).row_keys()
        spans = {"recording": self._recordings(table), START: starts - ROUNDING, END: ends + ROUNDING, "kind": kinds}
        self._spans = self._without_overlaps(pd.DataFrame(spans).sort_values(START).reset_index(names="line"))
        self._found = np.zeros(len(table), bool)
        self._counts = pd.Series(dtype=float)  # of each recording's readings so far

    @property
    def is_lost(self) -> bool:
        """Whether it has labels, and none has found its rows."""
        return len(self._found) > 0 and not self._found.any()

    def of(self, raw: pd.DataFrame) -> pd.Series:
        recordings = self._recordings(raw)
        if self._timing.time:
            times = self._times(raw, find(raw.columns, self._timing.time))
        else:
            earlier = self._counts.reindex(recordings, fill_value=0).to_numpy()
            times = earlier + pd.Series(recordings).groupby(recordings).cumcount().to_numpy()
            self._counts = self._counts.add(pd.Series(recordings).value_counts(), fill_value=0)
        readings = pd.DataFrame({"recording": recordings, "time": times}).sort_values("time")
        latest = pd.merge_asof(readings, self._spans, left_on="time", right_on=START, by="recording")
        lines = np.full(len(raw), -1)
        lines[readings.index] = latest["line"].where(latest["time"] <= latest[END], -1)
        self._found[lines[lines >= 0]] = True
        return labels_at(self.labels, lines, self.name)

    def finish(self, others_fit: bool) -> list[str]:
        lost = self.labels.index[~self._found]
        if self.is_lost and not others_fit:
            raise InputError(
                f"{self.name}: none of its stretches holds a reading of {self._source.name}. Write the recordings and "
                "the times as the data has them."
            )
        self.notes.tally("Stretches that label no reading", len(lost), (f"{self.name}, row {row}" for row in lost))
        return list(self.notes)

    def _recordings(self, table: pd.DataFrame) -> np.ndarray:
        total = np.zeros(len(table), np.uint64)
        for name in self._timing.recording:
            total = mix(total) + id_hashes(table, name, "recording", "data.sequence")
        return total.view(np.int64)

    def _times(self, table: pd.DataFrame, column: Any) -> np.ndarray:
        if column is None:
            raise InputError(f'{origin(table)}: there is no column "{self._timing.time}" (data.sequence.time).')
        cells = Cells(table[column], self._source.reading)
        times = self._timing.as_numbers(cells) if len(table) else np.empty(0)
        cells.refuse(np.isnan(times), "the time is missing. Fill it in.")
        return times.astype(float)

    def _without_overlaps(self, spans: pd.DataFrame) -> pd.DataFrame:
        """Of stretches that overlap, each reaches as far as any before it. They must agree, or only touch."""
        spans[END] = spans.groupby("recording")[END].cummax()
        before = spans.groupby("recording").shift()
        clashes = spans[(spans[START] + 3 * ROUNDING < before[END]) & (spans["kind"] != before["kind"])]
        if len(clashes):
            rows = self.labels.index[[clashes["line"].iloc[0], int(before["line"][clashes.index[0]])]]
            raise InputError(
                f"{self.name}, row {rows[0]}: its stretch overlaps that of row {rows[1]}, which has another label. "
                "A reading has one label, so end one before the other starts."
            )
        return spans
