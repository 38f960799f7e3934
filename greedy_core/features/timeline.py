"""Putting readings in the order of their times, finding the gaps, and refusing times that a model would misread."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..readers.notes import Notes
from ..readers.raw import origin
from ..readers.reading import Reading
from .sequence import Sequence
from .windows import Cut

GAP = 4.5  # usual steps; a few dropped readings are closed up, and a longer pause ends a stretch
LARGEST_PACKET = 40  # readings that are stamped together, as they arrive
OTHER_RATE = 1.25  # as a ratio of the mean steps
FEWEST_STEPS = 8  # from which a recording's rate can be told
NOISE = 3  # standard errors, by which the mean of irregular steps may stray
PERIODS = (2**8, 2**16, 2**24, 2**32, 24 * 3600)  # after which counters and clocks start again
WHOLE_TURN = 0.95  # of a period
ON_TIME = 0.65  # the share of steps that must be training's, where the rest have dropped a reading
LONGEST_WHOLE = 1.25  # windows; a recording that is read whole may be a little longer than any in training
MOSTLY_ORDERED = 0.2  # the share of steps that may go back in a file that is in order
WRAPS = "the time starts again, as a counter that wraps or a clock at midnight does"
RESAMPLE = "Resample them to that rate, or give the times in the unit of training."


class Timeline:
    """Add a table's rows a chunk at a time, then cut them. It keeps only each reading's recording and time."""

    def __init__(self, sequence: Sequence, reading: Reading) -> None:
        self.sequence = sequence
        self.reading = reading
        self._recordings: list[np.ndarray] = []
        self._times: list[np.ndarray] = []
        self._places: list[tuple[str, pd.Index]] = []
        self._rows = 0

    def add(self, frame: pd.DataFrame) -> None:
        sequence = self.sequence
        self._recordings.append(sequence.recordings(frame))
        in_file_order = np.arange(self._rows, self._rows + len(frame), dtype=np.float64)
        times = sequence.times(frame, self.reading, sequence.date_order) if sequence.time else in_file_order
        self._times.append(times)
        self._places.append((origin(frame), frame.index))
        self._rows += len(frame)

    def fitted(self) -> dict[str, Any]:
        """The `step` and the `paces` of a sequence that trains on these readings."""
        steps = self._sorted()[1]
        if not self.sequence.time or np.isnan(steps).all():
            return {}
        step = _usual_step(steps, self.sequence.window)
        paces = _paces(steps, step)["pace"].dropna()
        return {"step": step, "paces": (paces.min(), paces.max()) if len(paces) else None}

    def cut(self, notes: Notes) -> Cut:
        if not self._rows:
            raise InputError("The data has no rows.")
        order, steps = self._sorted()
        ends_recording = np.isnan(steps)
        is_gap = np.zeros(len(steps), bool)
        if self.sequence.time and self.sequence.step:
            is_gap = self._gaps(order, steps, self.sequence.step)
        gaps = (self._place(row) for row in order[1:][is_gap])
        if self.sequence.whole:
            notes.tally("Gaps in time were closed up", is_gap.sum(), gaps)
            return self._whole(order, np.flatnonzero(np.r_[True, ends_recording]), notes)
        notes.tally("Gaps in time, which no window spans", is_gap.sum(), gaps)

        stretch_starts = np.flatnonzero(np.r_[True, ends_recording | is_gap])
        if self.sequence.frames:
            return Cut.around_each(order, stretch_starts, self.sequence.window)
        cut = Cut.of(order, stretch_starts, self.sequence.window)
        short = order[cut.starts[cut.lengths < cut.window]]
        what = f"Stretches shorter than the window of {cut.window:,} readings were mirrored to fill it"
        notes.tally(what, len(short), map(self._place, short))
        return cut

    def _whole(self, order: np.ndarray, starts: np.ndarray, notes: Notes) -> Cut:
        """One window for each recording."""
        window = self.sequence.window
        sizes = np.diff(starts, append=len(order))
        fewest, most = whole_sizes(window)
        for start, size in zip(starts, sizes, strict=True):
            if not fewest <= size <= most:
                raise InputError(
                    f"{self._place(order[start])}: this recording is too {'long' if size > most else 'short'}. It has "
                    f"{size:,} readings, and the model takes {fewest:,} to {most:,}. Cut or remove it."
                )
        long = order[starts[sizes > window]]
        notes.tally(f"Recordings were cut to their first {window:,} readings", len(long), map(self._place, long))
        notes.tally(f"Recordings were mirrored to fill {window:,} readings", (sizes < window).sum())
        return Cut(order, starts, sizes.clip(max=window), starts, window)

    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows by recording and time, and the time from each to the next: NaN where a recording ends."""
        # There may be millions of readings, so the chunks give way to their whole, and few copies are alive at once.
        self._recordings = [np.concatenate(self._recordings)]
        self._times = [np.concatenate(self._times)]
        (recordings,) = self._recordings
        (times,) = self._times
        order = np.lexsort((times, recordings))
        ends_recording = np.diff(recordings[order]) != 0
        steps = np.diff(times[order])
        steps[ends_recording] = np.nan
        was_reordered = ((order[1:] < order[:-1]) & ~ends_recording).any()
        if was_reordered:
            self._check_for_wraps(order, steps)
        if (steps == 0).any():
            first = int((steps == 0).argmax())
            raise InputError(
                f"{self._cell(order[first + 1])}: the time is repeated within one "
                f"recording; {self._place(order[first])} has it too. Remove one of the rows, write the times more "
                "exactly, or name the column that tells recordings apart in data.sequence.by. If readings share the "
                "stamp of their packet, and are in order, leave the time out."
            )
        if was_reordered:
            self._check_for_overlaps(order, ends_recording)
        return order, steps

    def _jumps_back(self, ends_recording: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows by recording and place in the file, those at which the time goes back, and by how much."""
        as_written = np.argsort(self._recordings[0], kind="stable")
        steps = np.diff(self._times[0][as_written])
        goes_back = (steps < 0) & ~ends_recording
        return as_written, as_written[1:][goes_back], -steps[goes_back]

    def _check_for_wraps(self, order: np.ndarray, steps: np.ndarray) -> None:
        """Refuse a jump back by a usual period; or one to about zero, unless sorting leaves the recording unbroken."""
        _, rows, jumps = self._jumps_back(np.isnan(steps))
        if len(rows) > MOSTLY_ORDERED * self._rows:
            return
        (recordings,) = self._recordings
        broken = recordings[order[1:][steps > GAP * _usual_step(steps, self.sequence.window)]]
        is_wrap = (np.abs(self._times[0][rows]) < (1 - WHOLE_TURN) * jumps) & np.isin(recordings[rows], broken)
        for period in PERIODS:
            is_wrap |= (jumps > WHOLE_TURN * period) & (jumps < period)
        if is_wrap.any():
            raise self._starts_again(rows[is_wrap][0], WRAPS)

    def _check_for_overlaps(self, order: np.ndarray, ends_recording: np.ndarray) -> None:
        """Refuse long runs of rows that sorting would shuffle into each other."""
        as_written, rows, _ = self._jumps_back(ends_recording)
        is_parted = np.abs(np.diff(np.argsort(as_written)[order])) != 1
        alone = (is_parted[1:] & is_parted[:-1]).sum()
        if alone > 10 * (len(rows) + 1):
            raise self._starts_again(rows[0], "the time goes back, and the rows below cover times that others have")

    def _starts_again(self, row: int, cause: str) -> InputError:
        return InputError(
            f"{self._cell(row)}: {cause}. Write times that run on, or name the column that tells recordings apart in "
            "data.sequence.by. If the rows are in order and have no gaps, leave the time out."
        )

    def _gaps(self, order: np.ndarray, steps: np.ndarray, step: float) -> np.ndarray:
        """A mask of the steps that end a stretch. A recording at another rate is refused: a model goes by readings."""
        is_gap = steps > GAP * step
        found = _paces(steps, step)
        shortest, longest = self.sequence.known_paces
        for start, count in found["steps"][self._at_other_rate(found)].items():
            own = steps[start : start + count]
            if ((own > shortest / OTHER_RATE) & (own < longest * OTHER_RATE)).mean() >= ON_TIME:
                continue
            own_step = _usual_step(own, self.sequence.window)  # it may come in packets, where training's didn't
            if self._at_other_rate(_paces(own, own_step)).any():
                raise InputError(
                    f"{self._cell(order[start])}: this recording's readings are {own.mean():.4g} apart on average, "
                    f"and the model is for readings {np.clip(own.mean(), shortest, longest):.4g} apart. {RESAMPLE}"
                )
            is_gap[start : start + count] = own > GAP * own_step
        return is_gap

    def _at_other_rate(self, found: pd.DataFrame) -> pd.Series:
        shortest, longest = self.sequence.known_paces
        is_fast = found["pace"] + NOISE * found["error"] < shortest / OTHER_RATE
        is_slow = found["pace"] - NOISE * found["error"] > longest * OTHER_RATE
        return is_fast | is_slow | found["is_all_gaps"]

    def _cell(self, row: int) -> str:
        return f'{self._place(row)}, column "{self.sequence.time}"'

    def _place(self, row: int) -> str:
        for file, index in self._places:
            if row < len(index):
                return f"{file}, row {index[row]}"
            row -= len(index)
        raise IndexError(row)


def _usual_step(steps: np.ndarray, window: int) -> float:
    """The median; or, where a pause comes every few readings, the time from one packet of them to the next."""
    packet = np.clip(window // 2, 4, LARGEST_PACKET)
    median, pause = np.quantile(steps[~np.isnan(steps)], [0.5, 1 - 1 / packet], overwrite_input=True)
    return float(pause if pause > GAP * median else median)


def _paces(steps: np.ndarray, step: float) -> pd.DataFrame:
    """Each recording's mean step outside its gaps, with its standard error. The index is where the recording starts."""
    starts = np.flatnonzero(np.r_[True, np.isnan(steps)])
    is_kept = np.append(steps <= GAP * step, False)
    kept = np.where(is_kept, np.append(steps, 0), 0)
    all_steps = np.diff(starts, append=len(kept)) - 1
    counts = np.add.reduceat(is_kept, starts, dtype=int)
    enough = np.where(counts >= FEWEST_STEPS, counts, np.nan)
    pace = np.add.reduceat(kept, starts) / enough
    variance = np.add.reduceat(np.square(kept, out=kept), starts) / enough - pace**2
    found = {
        "steps": all_steps,
        "pace": pace,
        "error": np.sqrt(variance.clip(min=0) / enough),
        "is_all_gaps": (all_steps >= FEWEST_STEPS) & (counts < all_steps / 4),
    }
    return pd.DataFrame(found, index=starts)


def whole_sizes(window: int) -> tuple[int, int]:
    """The fewest and the most readings of a recording that is read whole."""
    return min(FEWEST_STEPS, window // 2), int(LONGEST_WHOLE * window)
