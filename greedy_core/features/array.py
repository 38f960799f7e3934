"""The features of an array: every column, in [0, 1] where the numbers allow it, else standardised."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ..config import Config, is_unset
from ..errors import InputError
from ..readers.limits import check_width
from ..readers.notes import Notes
from ..readers.raw import Raw, flatten, in_numbered_order, is_numbered, is_sparse
from ..readers.reading import Reading
from ..readers.tables.cells import Cells
from ..readers.tables.spelling import is_usable
from .column_order import misplaced_column
from .layout import Layout
from .ranges import FEW_LEVELS, Range, without_gaps
from .scale import CLIP, EXTREME, fit_scale, has_wild_values
from .series import SERIES_CLIP, SeriesForm
from .summary import Summary
from .unfamiliar import LEAST_TRIALS, Unfamiliar, choices
from .units import Sizes, in_other_units

LARGE_PHOTO = 50_000  # values
FAR = 0.5  # beyond the range of [0, 1], from where a value is wild
FAR_FOR_COUNTS = 10
WILD = 40.0  # standard deviations

Scaling = Literal["unit", "bytes", "largest", "standard"]


class Ranked(Config):
    """A column with wild values, which is scaled as a table's would be."""

    position: int
    knots: tuple[float, ...]
    scores: tuple[float, ...]


class ArrayCoding(Config):
    kind: Literal["array"] = "array"
    scaling: Scaling
    shape: tuple[int, ...]  # of a row
    span: tuple[float, float]
    mean: tuple[float, ...]  # of each column; for large photos, of each colour
    spread: tuple[float, ...]
    largest: tuple[float, ...] = ()  # of each column of sparse counts, which standardising would make dense and wild
    ranked: tuple[Ranked, ...] = Field((), exclude_if=lambda columns: not columns)
    missing: tuple[float, ...] = Field((), exclude_if=lambda values: not values)  # that stand for a gap
    gaps: bool = Field(False, exclude_if=lambda gaps: not gaps)  # whether training had any
    declared: bool = Field(False, exclude_if=lambda declared: not declared)  # whether data.shape gave the shape
    series: SeriesForm | None = Field(None, exclude_if=is_unset)

    @classmethod
    def fit(
        cls,
        chunks: Iterable[Raw],
        notes: list[str],
        missing: Sequence[float] = (),
        declared: tuple[int, ...] | None = None,
        is_series: bool = False,
        are_photos: bool = False,
    ) -> Self:
        """`declared` is what the user says that a row is."""
        summary = None
        all_bytes = True
        for raw in chunks:
            if declared and is_series and raw.shape[1:] == declared[::-1] != declared:
                raw = raw.swapaxes(1, 2)  # many libraries put a series' channels first
            shape = raw.shape[1:]
            sparse = is_sparse(raw)
            all_bytes = all_bytes and raw.dtype == np.uint8
            if declared:
                _check_declared(declared, shape)
            if are_photos and math.prod(shape) > LARGE_PHOTO:
                raw = raw.reshape(-1, math.prod(shape[2:]))
            check_width(math.prod(raw.shape[1:]), "The data")
            summary = summary or Summary(math.prod(raw.shape[1:]))
            summary.add(_gaps_as_nan(flatten(raw), missing))
        if summary is None or not summary.count.any():
            raise InputError("The data holds no numbers: every value is missing.")

        span = float(summary.low.min()), float(summary.high.max())
        scaling = "standard" if is_series else _scaling(span, all_bytes, sparse)
        mean = summary.mean
        spread = summary.spread
        ranked = []
        if declared and len(declared) > 1:
            mean, spread = _by_channel(mean, spread, channels=declared[-1])
        elif scaling == "standard":
            ranked = _ranked_columns(summary.sample())
        if ranked:
            names = ", ".join(f"x{column.position}" for column in ranked[:5])
            notes.append(
                f"Columns with values far from all their others were scaled by rank: {len(ranked):,} ({names}). "
                'If such a value means "no reading", make it NaN or add it to data.missing.'
            )
        return cls(
            scaling=scaling,
            shape=declared or shape,
            declared=declared is not None,
            span=span,
            mean=mean.tolist(),
            spread=spread.tolist(),
            largest=np.where(summary.high > 0, summary.high, 1).tolist() if scaling == "largest" else (),
            ranked=ranked,
            missing=missing,
            gaps=summary.has_gaps,
            series=SeriesForm(shape=declared, shortest=declared[0]) if declared and is_series else None,
        )

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def means(self) -> np.ndarray:
        """Of each column."""
        return np.tile(self.mean, self.width // len(self.mean))

    @cached_property
    def layout(self) -> Layout:
        width = self.width
        gaussian = width if self.scaling == "standard" else 0
        image = self._image()
        other_shape = self.shape if self.declared and len(self.shape) > 1 and not image else None
        return Layout(gaussian=gaussian, bernoulli=width - gaussian, image=image, shape=other_shape, span=self.span)

    def _image(self) -> tuple[int, int, int] | None:
        if self.declared:
            is_picture = len(self.shape) == 3 and self.shape[2] in (1, 3)
            return (self.shape[0], self.shape[1], self.shape[2]) if is_picture else None
        match self.shape:
            case (width,) if self.scaling in ("unit", "bytes") and width >= 64 and math.isqrt(width) ** 2 == width:
                return math.isqrt(width), math.isqrt(width), 1
            case (height, width) | (height, width, 1) | (1, height, width) if min(height, width) > 1:
                return height, width, 1
            case (height, width, 3):
                return height, width, 3
        return None

    @property
    def feature_names(self) -> list[str]:
        return [f"x{position}" for position in range(self.width)]

    def numbers(self, raw: Raw, reading: Reading, notes: Notes | None = None) -> np.ndarray:
        """The rows as a dense [rows, width] array in the units of the training data, with NaN for a gap."""
        notes = Notes() if notes is None else notes
        names = None
        if isinstance(raw, pd.DataFrame):
            names = None if self._knows_places(raw) else raw.columns
            raw = self._from_table(raw, reading)
        if self.series and isinstance(raw, np.ndarray):
            raw = self.series.padded(raw)
        values = flatten(raw)
        self._check_shape(np.shape(raw)[1:])
        values = _gaps_as_nan(values, self.missing)
        if self.expected_range:
            values = self.expected_range.apply(values, notes)
        if names is not None:
            self._check_order(values, names)
            notes.tally("The model knows no column names, so columns were taken in their order, in rows", len(values))
        return values

    def transform(self, raw: Raw, reading: Reading, notes: Notes | None = None) -> np.ndarray:
        notes = Notes() if notes is None else notes
        values = self.numbers(raw, reading, notes)
        values = self.series.filled(values, notes) if self.series else values
        gaps = np.isnan(values)
        _tally_cells(notes, "Missing values were filled with their columns' means", gaps)
        filled = np.where(gaps, self.means, values) if gaps.any() else values
        if self.scaling == "standard":
            features = (filled - self.means) / self.divisor()
            for column in self.ranked:
                scores = np.interp(values[:, column.position], column.knots, column.scores)
                features[:, column.position] = np.nan_to_num(scores)
            low, high = -self.clip, self.clip
        else:
            with np.errstate(over="ignore"):  # what float32 can't hold is clipped below
                features = np.divide(filled, self.divisor(), dtype=np.float32)
            low, high = 0, 1
        if features.min(initial=0) < low or features.max(initial=0) > high:
            beyond = (features < low - 1e-4) | (features > high + 1e-4)
            _tally_cells(notes, "Values outside the range that the model takes were clipped", beyond)
            features = features.clip(low, high)
        return features.astype(np.float32, copy=False)

    def with_wild_values(self, features: np.ndarray, raw: Raw, reading: Reading) -> np.ndarray:
        """The features with values far beyond the training range made extreme, which clipping made ordinary."""
        values = self.numbers(raw, reading)
        if self.scaling == "standard":
            reach = WILD * self.divisor()
            low, high = np.minimum(self.means - reach, self.span[0]), np.maximum(self.means + reach, self.span[1])
            for column in self.ranked:
                low[column.position], high[column.position] = column.knots[0], column.knots[-1]
        else:
            reach = FAR_FOR_COUNTS if self.scaling == "largest" else FAR
            low, high = np.multiply.outer([-reach, 1 + reach], self.divisor())
        return np.select([values < low, values > high], [-WILD, WILD], features).astype(np.float32)

    def inverse(self, features: np.ndarray) -> np.ndarray:
        values = features * self.divisor()
        if self.scaling == "standard":
            values = values + self.means
        for column in self.ranked:
            seen = slice(1, -1) if len(column.knots) > 2 else slice(None)  # the outer knots lie far beyond the data
            values[:, column.position] = np.interp(
                features[:, column.position], column.scores[seen], column.knots[seen]
            )
        return values.astype(np.float32).reshape(-1, *self.shape)

    def given(self, raw: Raw, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        return self.transform(raw, reading), ~np.isnan(self.numbers(raw, reading))

    def unfamiliar(self, raw: Raw, reading: Reading) -> Unfamiliar:
        gaps = np.isnan(self.numbers(raw, reading))
        # The first models didn't record whether training had gaps, so a few of them count for nothing.
        strange = (gaps.mean(axis=1) >= 0.5) & (not self.gaps)
        extremes = np.array([-EXTREME, EXTREME] if self.scaling == "standard" else [0, 1])
        stand_ins = extremes[choices(LEAST_TRIALS, 2, np.arange(self.width))]
        return Unfamiliar(gaps, stand_ins, LEAST_TRIALS * strange)

    @cached_property
    def sizes(self) -> list[Sizes]:
        """About the least and the greatest absolute value of each column in training."""
        largest = max(map(abs, self.span))
        if self.expected_range:
            return [(0, max(largest, self.expected_range.high))] * self.width
        middle = np.abs(self.mean)
        spread = np.array(self.spread)
        least = (middle - EXTREME * spread).clip(min=0)
        # A column that is mostly 0 has its other values very many deviations out.
        most = np.where(spread > 0, (middle + 3 * CLIP * spread).clip(max=largest), largest)
        return list(zip(least.tolist(), most.tolist(), strict=True))

    def column_in_other_units(self, raw: Raw, reading: Reading) -> str | None:
        refused = in_other_units(without_gaps(self.numbers(raw, reading)), self.sizes).nonzero()
        return self.feature_names[int(refused[0])] if len(refused) else None

    def _knows_places(self, frame: pd.DataFrame) -> bool:
        """Whether the columns' names say where each belongs."""
        return is_numbered(frame) or set(frame.columns) == set(self.feature_names)

    def _check_order(self, values: np.ndarray, names: pd.Index) -> None:
        if misplaced := misplaced_column(values, self.mean, self.spread):
            column, place = misplaced
            raise InputError(
                "The model was trained on an array, so it takes columns by their order, and these seem to be in "
                f'another: "{names[column]}" is column {column + 1}, but has the values of column {place + 1}. '
                "Put them in the order of the training array, or train on a table with these names."
            )

    def _from_table(self, frame: pd.DataFrame, reading: Reading) -> np.ndarray:
        if self._knows_places(frame):
            frame = in_numbered_order(frame) if is_numbered(frame) else frame[self.feature_names]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes):
            return frame.to_numpy()
        flags_as_numbers = frame.astype({name: "Float64" for name, dtype in frame.dtypes.items() if dtype.kind == "b"})
        return np.stack([Cells(series, reading).numbers() for _, series in flags_as_numbers.items()], axis=1)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) != self.width:
            raise InputError(
                f"Each row has {math.prod(shape):,} values, but the model was trained on {self.width:,}, "
                f"shaped {self.shape}. Give it rows of that size."
            )
        if not _same_order(shape, self.shape):
            raise InputError(
                f"Each row is shaped {shape}, but the model was trained on rows shaped {self.shape}. "
                "Move the axes into that order, as numpy.moveaxis does."
            )

    @cached_property
    def expected_range(self) -> Range | None:
        """The range that new rows must keep to, where the training rows show one."""
        if self.series:
            return None
        low, high = self.span
        is_image = self.layout.image is not None
        is_whole = self.scaling == "bytes"
        if self.scaling == "unit":
            return Range(0, 1, "fractions", is_image, brightest=high)
        if (is_whole and high > FEW_LEVELS) or (self.scaling == "standard" and low >= 0 and high == 255):
            return Range(0, 255, "bytes", is_image, is_whole=is_whole)
        if is_image and self.scaling != "largest":
            is_signed = bool(np.mean(self.mean) < np.mean(self.spread)) and low < -0.1 * high
            return Range(low, high, None, is_image, is_whole=is_whole, is_signed=is_signed)
        return None

    @property
    def clip(self) -> float:
        """How many standard deviations a standardised value may reach."""
        return SERIES_CLIP if self.series else CLIP

    def divisor(self) -> np.ndarray | float:
        if self.scaling == "standard":
            spread = np.array(self.spread)
            return np.where(spread > 1e-12 * np.abs(self.mean), spread, 1)
        if self.scaling == "largest":
            return np.array(self.largest)
        return 255.0 if self.scaling == "bytes" else 1.0


def _scaling(span: tuple[float, float], all_bytes: bool, sparse: bool) -> Scaling:
    low, high = span
    if low < 0:
        return "standard"
    if high <= 1:
        return "unit"
    if all_bytes:
        return "bytes"
    return "largest" if sparse else "standard"


def _check_declared(declared: tuple[int, ...], found: tuple[int, ...]) -> None:
    if math.prod(declared) != math.prod(found) or not _same_order(declared, found):
        raise InputError(
            f"data.shape is {list(declared)}, but each row is shaped {list(found)}. Correct it, or move the axes "
            "so that the channels come last, as numpy.moveaxis does."
        )


def _by_channel(mean: np.ndarray, spread: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """One mean and spread for each channel, so that a pattern gives the same features wherever it occurs."""
    means = mean.reshape(-1, channels)
    variances = np.square(spread).reshape(-1, channels).mean(axis=0) + means.var(axis=0)
    return np.tile(means.mean(axis=0), len(means)), np.tile(np.sqrt(variances), len(means))


def _ranked_columns(sample: np.ndarray) -> list[Ranked]:
    ranked = []
    for position, column in enumerate(sample.T):
        values = column[~np.isnan(column)]
        if len(values) and has_wild_values(values):
            knots, scores = fit_scale(values)
            ranked.append(Ranked(position=position, knots=knots.tolist(), scores=scores.tolist()))
    return ranked


def _gaps_as_nan(values: np.ndarray, missing: Sequence[float]) -> np.ndarray:
    if values.dtype.kind != "f" and not missing:
        return values
    known = is_usable(values) & ~np.isin(values, missing)
    return values if known.all() else np.where(known, values, np.nan)


def _same_order(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether one shape is the other with neighbouring axes joined, as the flat form of a row is."""
    cuts = {1, *accumulate(shape, mul)}
    other_cuts = {1, *accumulate(other, mul)}
    return cuts <= other_cuts or other_cuts <= cuts


def _tally_cells(notes: Notes, what: str, cells: np.ndarray) -> None:
    if cells.any():
        notes.tally(what, cells.sum(), (f"x{position}" for position in np.flatnonzero(cells.any(axis=0))))
