"""The lines of a file to label: what names each row, or each stretch of a recording, wherever it later turns up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..features.preprocess import Preprocessor
from ..features.windows import Cut
from ..readers.hashes import row_hashes
from ..readers.labels.keys import KEY, written_keys
from ..readers.labels.label_columns import IN_DATA, ROW, SUGGESTED
from ..readers.labels.label_tables import LABEL
from ..readers.labels.stretches import END, START
from ..readers.notes import Notes
from ..readers.raw import Raw, find, find_all
from ..readers.sound.mel import FRAMES_A_SECOND

OUR_COLUMNS = (ROW, KEY, SUGGESTED, LABEL)


@dataclass(frozen=True)
class Lines:
    table: pd.DataFrame
    features: np.ndarray
    rows: np.ndarray  # [lines, rows]: those of the data that each line stands for


def lines_of_rows(raw: Raw, features: np.ndarray, preprocessor: Preprocessor, notes: Notes) -> Lines:
    """Each row's own columns or its file, and its key. A file's is left until it is chosen."""
    places = np.arange(len(features))
    table = pd.DataFrame({ROW: places})
    if isinstance(raw, pd.DataFrame):
        target = find(raw.columns, preprocessor.target, others=preprocessor.columns)
        own = raw.drop(columns=[target], errors="ignore").reset_index(drop=True)
        clashing = {name: f"{name}{IN_DATA}" for name in find_all(own.columns, OUR_COLUMNS).values()}
        for name, written in clashing.items():
            notes.once(f'The data has a column "{name}" of its own, which is written as "{written}".')
        id_column = find(own.columns, preprocessor.id)
        named = own[own[id_column].notna()] if id_column else own
        keys = pd.Series(
            written_keys(row_hashes(named, preprocessor.reading, id_column, clashing, exact=True)), named.index
        )
        table = pd.concat([table, keys.rename(KEY), own.rename(columns=clashing)], axis=1)
    elif (files := preprocessor.ids(raw)) is not None:
        table = table.assign(file=files)
    else:
        table[KEY] = written_keys(row_hashes(raw, preprocessor.reading, None, (), exact=True))
    return Lines(table, features, places[:, None])


def lines_of_stretches(raw: pd.DataFrame, preprocessor: Preprocessor) -> Lines:
    """Windows that lie end to end, each with its recording, its start and its end. `row` is its middle reading."""
    assert preprocessor.sequence is not None
    recorded = preprocessor.recorded(raw)
    windows, rows = _end_to_end(recorded.cut)
    sequence = preprocessor.sequence.fitting(raw, Notes())
    table = pd.DataFrame({ROW: recorded.cut.middles[windows]})
    for name, column in find_all(raw.columns, [*filter(None, [sequence.group, sequence.by])]).items():
        table[name] = raw[column].iloc[rows[:, 0]].array

    if sequence.time is None:
        times = raw.groupby(sequence.recordings(raw)).cumcount()
    elif sequence.time_type == "date":  # a spreadsheet leaves this form alone, and would drop the seconds from others
        seconds = sequence.times(raw, preprocessor.reading, sequence.date_order)
        times = pd.Series(pd.to_datetime(np.round(seconds * 1e6).astype(np.int64), unit="us"))
    else:
        times = raw[find(raw.columns, sequence.time)]
    for name, ends in ((START, rows[:, 0]), (END, rows[:, -1])):
        chosen = times.iloc[ends]
        table[name] = (chosen.map(pd.Timestamp.isoformat) if chosen.dtype.kind == "M" else chosen).array
    if sequence.frames:  # timed labels leave out their end
        table[END] = (table[END] + 1 / FRAMES_A_SECOND).round(2)
    return Lines(table, recorded.windows_of(recorded.cut.middles[windows]), rows)


def _end_to_end(cut: Cut) -> tuple[np.ndarray, np.ndarray]:
    """Windows that don't overlap, and the table's rows in each. A short one repeats its last."""
    starts = cut.answers_from - cut.window // 2 if cut.centred else cut.starts
    stretch = np.searchsorted(cut.stretch_bounds, np.arange(len(cut)), side="right") - 1
    first = cut.starts[cut.stretch_bounds[stretch]]
    last = cut.starts + cut.lengths - 1
    apart = cut.window if cut.centred else -(-cut.window // cut.hop) * cut.hop
    windows = np.flatnonzero((starts >= first) & ((starts - first) % apart == 0))
    places = np.minimum(starts[windows, None] + np.arange(cut.window), last[windows, None])
    return windows, cut.order[places]
