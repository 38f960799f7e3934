"""How each type of column becomes features, and how features become cells again.

Every type can also say which cells are `unfamiliar` (of a sort that training never saw), give the features of its
`extremes` to stand in for those in an anomaly score, and `note` what its encoding had to guess. Its `typical`
features, each with its share of the training rows, stand in for a cell when a prediction is explained.
`encode_one` is `encode` and `note` for a single cell that has been read already, in a small part of their time.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ..config import Config
from ..readers.notes import Notes
from ..readers.tables.cells import Cells
from ..readers.tables.clock import DAY
from ..readers.tables.spelling import EXACT_IN_FLOATS, to_number, value_key
from .scale import EXTREME, fit_scale
from .text import Text

MOST_LEVELS = 200
TYPICAL_LEVELS = 9
OTHER = "(other)"
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


class Number(Config):
    """One Gaussian feature on a piecewise linear scale, and a Bernoulli one each for a spike and for gaps."""

    type: Literal["number"] = "number"
    name: str
    knots: tuple[float, ...]
    scores: tuple[float, ...]  # the feature at each knot
    spike: float | None  # a value that most rows hold, such as the 0 of "no gain"
    gaps: bool
    span: tuple[float, float]
    decimals: int | None  # that the values are written with
    edges: tuple[float, ...]  # of the bins in which drift is measured
    shares: tuple[float, ...]  # of the training rows in each bin; the last is for gaps

    @classmethod
    def fit(cls, name: str, numbers: np.ndarray, scale: tuple[np.ndarray, np.ndarray] | None = None) -> Self:
        """`scale` holds knots and their scores, for a column that shares them with others."""
        values = numbers[~np.isnan(numbers)]
        distinct, counts = np.unique(values, return_counts=True)
        has_spike = counts.max() > 0.6 * len(values) and len(distinct) >= 10 and not scale
        spike = distinct[counts.argmax()] if has_spike else None
        knots, scores = scale or fit_scale(values if spike is None else values[values != spike])
        edges = np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method="inverted_cdf"))
        return cls(
            name=name,
            knots=knots.tolist(),
            scores=scores.tolist(),
            spike=spike,
            gaps=len(values) < len(numbers) and not scale,
            span=(distinct[0], distinct[-1]),
            decimals=next((places for places in range(7) if (distinct.round(places) == distinct).all()), None),
            edges=edges.tolist(),
            shares=(np.bincount(_bins(numbers, edges), minlength=len(edges) + 2) / len(numbers)).tolist(),
        )

    @property
    def units(self) -> list[tuple[str, str]]:
        """The kind and the name of each feature."""
        units = [("gaussian", self.name)]
        if self.spike is not None:
            units.append(("bernoulli", f"{self.name}≠{self.spike:g}"))
        if self.gaps:
            units.append(("bernoulli", f"{self.name} is missing"))
        return units

    def encode(self, cells: Cells) -> list[np.ndarray]:
        return self.features(cells.numbers())

    def features(self, numbers: np.ndarray) -> list[np.ndarray]:
        gaps = np.isnan(numbers)
        scores = self._on_scale(numbers)
        scores[gaps] = 0
        features = [scores]
        if self.spike is not None:
            off_spike = ~gaps & (numbers != self.spike)
            features = [np.where(off_spike, scores, 0), off_spike]
        return [*features, gaps] if self.gaps else features

    def _on_scale(self, numbers: np.ndarray) -> np.ndarray:
        if len(self.knots) > 2:
            return np.interp(numbers, self.knots, self.scores)
        (low, high), (lowest, highest) = self.knots, self.scores  # a straight line needs no search
        scores = numbers - np.float64(low)
        scores *= (highest - lowest) / (high - low)
        scores += lowest
        return scores.clip(lowest, highest, out=scores)

    def encode_one(self, number: float, notes: Notes) -> Sequence[float]:
        knots = self.knots
        is_gap = math.isnan(number)
        if knots[0] <= number < knots[-1]:
            below = bisect_right(knots, number) - 1
            slope = (self.scores[below + 1] - self.scores[below]) / (knots[below + 1] - knots[below])
            score = slope * (number - knots[below]) + self.scores[below]
        elif is_gap and self.gaps:
            score = 0
        else:
            numbers = np.array([number])
            self.note_numbers(numbers, notes)
            return np.concatenate(self.features(numbers)).tolist()
        features = [score]
        if self.spike is not None:
            features = [0, 0] if is_gap or number == self.spike else [score, 1]
        return [*features, is_gap] if self.gaps else features

    def decode(self, features: np.ndarray) -> np.ndarray:
        numbers = np.interp(features[:, 0], self.scores, self.knots).clip(*self.span)
        if self.spike is not None:
            numbers[features[:, 1] < 0.5] = self.spike
        if self.gaps:
            numbers[features[:, -1] > 0.5] = np.nan
        if self.decimals == 0 and max(map(abs, self.span)) < EXACT_IN_FLOATS:
            return pd.array(numbers.round(), "Int64")
        return numbers if self.decimals is None else numbers.round(self.decimals)

    def bins(self, cells: Cells) -> np.ndarray:
        return _bins(cells.numbers(), np.array(self.edges))

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        return np.isnan(cells.numbers()) & (not self.gaps)

    def extremes(self) -> np.ndarray:
        ends = np.array([self.knots[0], self.knots[-1]])
        return np.stack(self.features(ends), axis=1).clip(-EXTREME, EXTREME)

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        below_each_edge = np.cumsum(self.shares[: len(self.edges)]) / (1 - self.shares[-1])
        edge_of_decile = np.searchsorted(below_each_edge, np.linspace(0.1, 0.9, 9) - 1e-9).clip(max=len(self.edges) - 1)
        values, counts = np.unique(np.array(self.edges)[edge_of_decile], return_counts=True)
        return np.stack(self.features(values), axis=1), counts / counts.sum()

    @property
    def sizes(self) -> tuple[float, float]:
        """The least and the greatest absolute value in training."""
        low, high = self.span
        return max(low, -high, 0), max(-low, high)

    def note(self, cells: Cells, notes: Notes) -> None:
        self.note_numbers(cells.numbers(), notes)

    def note_numbers(self, numbers: np.ndarray, notes: Notes) -> None:
        place = [f'column "{self.name}"']
        if not self.gaps:
            notes.tally("Gaps in columns that had none in training were filled", np.isnan(numbers).sum(), place)
        beyond = (numbers < self.knots[0]) | (numbers > self.knots[-1])
        notes.tally("Values far outside the training range were clipped", beyond.sum(), place)


class _Timed:
    """Seconds as a number, and their place in each cycle as a point on a circle."""

    if TYPE_CHECKING:  # each type declares these fields itself, in the order in which it stores them
        name: str
        time: Number
        cycles: tuple[str, ...]

    def seconds(self, cells: Cells) -> np.ndarray:
        raise NotImplementedError

    @property
    def units(self) -> list[tuple[str, str]]:
        waves = [("gaussian", f"{self.name} ({cycle}, {wave})") for cycle in self.cycles for wave in ("sin", "cos")]
        return [*waves, *self.time.units]

    @property
    def shares(self) -> tuple[float, ...]:
        return self.time.shares

    def encode(self, cells: Cells) -> list[np.ndarray]:
        seconds = self.seconds(cells)
        waves = [np.nan_to_num(wave(angle)) for angle in self._angles(seconds) for wave in (np.sin, np.cos)]
        return [*waves, *self.time.features(seconds)]

    def encode_one(self, seconds: float, notes: Notes) -> Sequence[float]:
        waves = [wave(angle) for angle in self._angles(seconds) for wave in (math.sin, math.cos)]
        return [*(0 if math.isnan(seconds) else wave for wave in waves), *self.time.encode_one(seconds, notes)]

    def _angles(self, seconds: Any) -> list[Any]:
        return [2 * np.pi * (seconds / PERIODS[cycle] % 1) for cycle in self.cycles]

    def decoded_seconds(self, features: np.ndarray) -> pd.Series:
        return pd.Series(self.time.decode(features[:, 2 * len(self.cycles) :]), dtype=float)

    def bins(self, cells: Cells) -> np.ndarray:
        return _bins(self.seconds(cells), np.array(self.time.edges))

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        return ~cells.present & (not self.time.gaps)

    def extremes(self) -> np.ndarray:
        waves = np.zeros((2, 2 * len(self.cycles)))
        return np.hstack([waves, self.time.extremes()])

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        features, shares = self.time.typical()
        waves = np.zeros((len(features), 2 * len(self.cycles)))
        return np.hstack([waves, features]), shares

    def note(self, cells: Cells, notes: Notes) -> None:
        self.time.note_numbers(self.seconds(cells), notes)


class Date(_Timed, Config):
    """A date, with its place in the year, the week and the day."""

    type: Literal["date"] = "date"
    name: str
    order: str | None
    time: Number
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        order = cells.date_order()
        seconds = cells.loose_dates(order)
        known = seconds[~np.isnan(seconds)]
        cycles = [name for name, period in PERIODS.items() if np.ptp(known) > period and np.ptp(known % period) > 0]
        return cls(name=cells.name, order=order, time=Number.fit(cells.name, seconds), cycles=cycles)

    def seconds(self, cells: Cells) -> np.ndarray:
        return cells.dates(self.order)

    def decode(self, features: np.ndarray) -> np.ndarray:
        days_only = "day" not in self.cycles and all(bound % DAY == 0 for bound in self.time.span)
        dates = pd.to_datetime(self.decoded_seconds(features), unit="s")
        return dates.dt.round("D" if days_only else "s").to_numpy()


class Clock(_Timed, Config):
    """A length of time; or a time of day, whose circle puts 23:59 beside 00:01."""

    type: Literal["time", "duration"]
    name: str
    time: Number
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, cells: Cells, kind: Literal["time", "duration"]) -> Self:
        cycles = ("day",) if kind == "time" else ()
        return cls(type=kind, name=cells.name, time=Number.fit(cells.name, cells.seconds()), cycles=cycles)

    def seconds(self, cells: Cells) -> np.ndarray:
        return cells.seconds()

    def decode(self, features: np.ndarray) -> np.ndarray:
        seconds = self.decoded_seconds(features)
        if self.type == "duration":
            return pd.to_timedelta(seconds, unit="s").to_numpy()
        return pd.to_datetime(seconds.round(), unit="s").dt.strftime("%H:%M:%S").to_numpy()


class Category(Config):
    """A one-of-K group, or one Bernoulli feature for a flag. A gap is a level like any other."""

    type: Literal["category"] = "category"
    name: str
    keys: tuple[str, ...]
    spellings: tuple[str, ...]
    shares: tuple[float, ...]  # of each level, then of the rare values together
    numeric: bool  # a column of 0 and 1, in which text is a mistake rather than a new level

    @classmethod
    def fit(cls, cells: Cells, numeric: bool = False) -> Self:
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        by_code = np.bincount(cells.codes, minlength=len(cells.texts))
        for code in np.argsort(-by_code, kind="stable")[: np.count_nonzero(by_code)]:
            counts[cells.keys[code]] += int(by_code[code])
            spellings.setdefault(cells.keys[code], cells.texts[code])
        least = 1 if len(counts) <= 20 else 5
        common = sorted((key for key in counts if counts[key] >= least), key=lambda key: (-counts[key], key))
        keys = sorted(common[:MOST_LEVELS])
        kept = [counts[key] for key in keys]
        shares = np.array([*kept, counts.total() - sum(kept)]) / counts.total()
        return cls(
            name=cells.name, keys=keys, spellings=[spellings[k] for k in keys], shares=shares.tolist(), numeric=numeric
        )

    @property
    def levels(self) -> list[str]:
        return [*self.spellings, OTHER] if self.has_pool else list(self.spellings)

    @property
    def has_pool(self) -> bool:
        """Whether rare values share a level."""
        return self.shares[-1] > 0

    @property
    def units(self) -> list[tuple[str, str]]:
        names = [f"{self.name}={level}" if level else f"{self.name} is missing" for level in self.levels]
        return [("bernoulli", names[1])] if len(names) == 2 else [("softmax", name) for name in names]

    @property
    def features_by_bin(self) -> np.ndarray:
        """The features of each level, and then those of any other value."""
        table = np.eye(len(self.keys) + 1, len(self.levels), dtype=np.float32)
        if not self.has_pool:
            table[-1] = self.shares[:-1]  # nothing is known of an unseen value, so it gets the average row
        return table[:, 1:] if len(self.levels) == 2 else table

    def encode(self, cells: Cells) -> list[np.ndarray]:
        return list(self.features_by_bin.T[:, self.bins(cells)])

    def encode_one(self, text: str, notes: Notes) -> Sequence[float]:
        key = value_key(text)
        if key not in self.keys:
            self._note_strangers(1, [text], notes)
            return self.features_by_bin[-1].tolist()
        features = [0.0] * (len(self.keys) + self.has_pool)
        features[self.keys.index(key)] = 1
        return features[1:] if len(features) == 2 else features

    def decode(self, features: np.ndarray) -> np.ndarray:
        chosen = (features[:, 0] > 0.5).astype(int) if features.shape[1] == 1 else features.argmax(1)
        if self.numeric:
            return pd.array([to_number(key) for key in self.keys]).take(chosen)
        return np.array([level or None for level in self.levels], object)[chosen]

    def bins(self, cells: Cells) -> np.ndarray:
        if self.numeric:
            odd = np.array([key != "" and np.isnan(to_number(key)) for key in cells.keys])
            if odd.any():
                cells.refuse_as_number(odd[cells.codes])
        index = {key: position for position, key in enumerate(self.keys)}
        return np.array([index.get(key, len(index)) for key in cells.keys])[cells.codes]

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        return (self.bins(cells) == len(self.keys)) & (not self.has_pool)

    def extremes(self) -> np.ndarray:
        levels = np.eye(len(self.levels))
        return levels[:, 1:] if len(levels) == 2 else levels

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        shares = np.array(self.shares[: len(self.levels)])
        commonest = np.argsort(-shares, kind="stable")[:TYPICAL_LEVELS]
        return self.extremes()[commonest], shares[commonest] / shares[commonest].sum()

    def note(self, cells: Cells, notes: Notes) -> None:
        strangers = cells.codes[self.bins(cells) == len(self.keys)]
        self._note_strangers(len(strangers), (cells.texts[code] for code in np.unique(strangers)), notes)

    def _note_strangers(self, count: int, texts: Iterable[str], notes: Notes) -> None:
        what = f'Column "{self.name}": rows hold a category that training saw seldom or never'
        notes.tally(what, count, (text or "a gap" for text in texts))


Column = Annotated[Number | Date | Clock | Category | Text, Field(discriminator="type")]


def _bins(numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
