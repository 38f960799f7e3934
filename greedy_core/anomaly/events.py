"""The events of a recording: stretches of readings that raise the alarm."""

import numpy as np
import pandas as pd

from ..features.preprocess import Preprocessor
from ..features.timeline import GAP
from ..readers.notes import Notes


def events_in(scores: pd.DataFrame, preprocessor: Preprocessor) -> pd.DataFrame:
    """A line for each event in a table that `score` gave. Alarms less than a window apart are one event.

    `start`, `end` and `peak` are times as the table has them, or with no times places in the recording, from 0.
    """
    assert preprocessor.sequence is not None
    sequence = preprocessor.sequence.fitting(scores, Notes())
    recordings = sequence.recordings(scores)
    places = scores.groupby(recordings).cumcount()
    written = scores[sequence.time] if sequence.time else places
    times = sequence.times(scores, preprocessor.reading, sequence.date_order) if sequence.time else places.to_numpy()

    by_first_row = pd.factorize(recordings)[0]
    order = np.lexsort((times, by_first_row))
    order = order[scores["alarm"].to_numpy()[order]]
    step = (sequence.time and sequence.step) or 1
    is_apart = np.diff(times[order]) > max(sequence.window, GAP) * step
    runs = np.split(order, 1 + np.flatnonzero(is_apart | (np.diff(by_first_row[order]) != 0))) if len(order) else []

    anomaly = scores["anomaly"].to_numpy()
    firsts = [run[0] for run in runs]
    peaks = [_middle(run[anomaly[run] == anomaly[run].max()]) for run in runs]
    names = [name for name in (sequence.group, sequence.by) if name in scores]
    columns = {
        **{name: scores[name].iloc[firsts] for name in names},
        "start": written.iloc[firsts],
        "end": written.iloc[[run[-1] for run in runs]],
        "peak": written.iloc[peaks],
        "readings": pd.Series(map(len, runs), dtype=int),
        **{name: scores[name].iloc[peaks] for name in scores if name in ("anomaly", "p_value", "reason_1")},
    }
    return pd.DataFrame({name: cells.reset_index(drop=True) for name, cells in columns.items()})


def _middle(readings: np.ndarray) -> int:
    """The readings of one window share its score."""
    return int(readings[len(readings) // 2])
