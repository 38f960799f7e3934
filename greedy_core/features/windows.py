"""Cutting recordings into windows. Only their positions are kept, and a window is put together when it is needed."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from ..readers.raw import chunk_rows

OVERLAP = 4  # a new window starts every quarter of one


@dataclass(frozen=True)
class Cut:
    """Where each window lies. It answers for the readings that are nearer to its middle than to any other's.

    `order` lists the table's rows by recording and time. The other arrays hold places in it, one for each window.
    """

    order: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray  # less than `window` where a stretch is too short
    answers_from: np.ndarray
    window: int
    centred: bool = False  # each reading has its own window; `starts` and `lengths` are then those of its stretch

    @classmethod
    def of(cls, order: np.ndarray, stretch_starts: np.ndarray, window: int) -> Self:
        """Cover each unbroken stretch with windows. Its last window ends where it does."""
        hop = max(1, window // OVERLAP)
        sizes = np.diff(stretch_starts, append=len(order))
        room = (sizes - window).clip(min=0)
        counts = -(-room // hop) + 1
        stretch = np.repeat(np.arange(len(sizes)), counts)
        turn = np.arange(len(stretch)) - (counts.cumsum() - counts)[stretch]
        starts = stretch_starts[stretch] + np.minimum(turn * hop, room[stretch])
        halfway = (np.roll(starts, 1) + starts + window) // 2
        return cls(order, starts, sizes.clip(max=window)[stretch], np.where(turn == 0, starts, halfway), window)

    @classmethod
    def around_each(cls, order: np.ndarray, stretch_starts: np.ndarray, window: int) -> Self:
        """Give every reading the window whose middle it is."""
        sizes = np.diff(stretch_starts, append=len(order))
        return cls(order, stretch_starts.repeat(sizes), sizes.repeat(sizes), np.arange(len(order)), window, True)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            arrays = dict(stored)
        return cls(window=int(arrays.pop("window")), centred=bool(arrays.pop("centred", False)), **arrays)

    def save(self, path: Path) -> None:
        np.savez(path, allow_pickle=False, **asdict(self))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def hop(self) -> int:
        """The readings from one window's start to the next's, unless they are centred."""
        return max(1, self.window // OVERLAP)

    def rows_in(self, windows: np.ndarray) -> np.ndarray:
        """The table's rows in these windows, as [windows, window]. Beyond its ends, a stretch is mirrored."""
        lengths = self.lengths[windows, None]
        steps = np.arange(self.window)
        if self.centred:
            steps = steps - self.window // 2 + self.answers_from[windows, None] - self.starts[windows, None]
        if self.centred or (lengths < self.window).any():
            steps = steps % (2 * lengths)
            steps = np.minimum(steps, 2 * lengths - 1 - steps)
        return self.order[self.starts[windows, None] + steps]

    def answered_by(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that a range of windows answers for, in time order, and each one's window, counted from `first`."""
        bounds = self._bounds[first : stop + 1]
        return self.order[bounds[0] : bounds[-1]], np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))

    def neighbours(self, windows: np.ndarray, reach: int) -> np.ndarray:
        """Each window with `reach` more on each side, as [windows, 2 × reach + 1]. A stretch's ends are repeated."""
        stretches = np.searchsorted(self.stretch_bounds, windows, side="right") - 1
        firsts = self.stretch_bounds[stretches, None]
        lasts = self.stretch_bounds[stretches + 1, None] - 1
        return (windows[:, None] + np.arange(-reach, reach + 1)).clip(firsts, lasts)

    @cached_property
    def stretch_bounds(self) -> np.ndarray:
        """The first window of each unbroken stretch, and then the number of windows."""
        return np.append(np.flatnonzero(self.answers_from == self.starts), len(self))

    @property
    def window_of(self) -> np.ndarray:
        """The window that answers for each row of the table."""
        rows, windows = self.answered_by(0, len(self))
        by_row = np.empty_like(windows)
        by_row[rows] = windows
        return by_row

    @property
    def middles(self) -> np.ndarray:
        """The middle one of the rows that each window answers for."""
        return self.order[(self._bounds[:-1] + self._bounds[1:]) // 2]

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.append(self.answers_from, len(self.order))


@dataclass(frozen=True)
class Recorded:
    """Readings in memory, with their windows."""

    features: np.ndarray  # [readings, channels], in the order of the table
    cut: Cut

    def by_reading(self, function: Callable[[np.ndarray], np.ndarray], smooth: int = 0) -> np.ndarray:
        """Apply the function to each window once, and give each reading its window's output.

        That is first averaged with the outputs of `smooth` windows on each side.
        """
        outputs = np.concatenate([function(windows) for windows in self._chunks()])
        if smooth:
            neighbours = self.cut.neighbours(np.arange(len(self.cut)), smooth)
            outputs = outputs[neighbours].mean(axis=1)
        return outputs[self.cut.window_of]

    def windows_of(self, rows: np.ndarray) -> np.ndarray:
        """The features of the window that answers for each of these readings."""
        return self._features_of(self.cut.window_of[rows])

    def _chunks(self) -> Iterator[np.ndarray]:
        size = chunk_rows(self.cut.window * self.features.shape[1])
        for first in range(0, len(self.cut), size):
            yield self._features_of(np.arange(first, min(first + size, len(self.cut))))

    def _features_of(self, windows: np.ndarray) -> np.ndarray:
        return self.features[self.cut.rows_in(windows)].reshape(len(windows), self.cut.window * self.features.shape[1])
