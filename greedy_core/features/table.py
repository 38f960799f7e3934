"""The features of a table: each column's own, arranged by kind of unit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ..config import Config, is_unset
from ..errors import InputError
from ..readers import limits
from ..readers.limits import too_many_columns
from ..readers.notes import Notes
from ..readers.raw import (
    Raw,
    by_key,
    find,
    find_all,
    in_numbered_order,
    is_numbered,
    listed,
    name_key,
    no_column,
    origin,
)
from ..readers.reading import Reading
from ..readers.tables.cells import Cells
from .columns import Column
from .layout import Layout
from .ranges import without_gaps
from .schema import CONSTANT, EMPTY, ColumnType, fit_column
from .series import SeriesForm
from .unfamiliar import LEAST_TRIALS, Unfamiliar, choices
from .units import in_other_units

_KINDS = ("gaussian", "bernoulli", "softmax", "text")
_RARE_CELLS = 100  # of a column that its sample shows as constant, enough to fit it on


class _Unit(NamedTuple):
    source: int  # the rank of its column's name
    column: int  # the place of its column in the file
    kind: str
    name: str


class TableCoding(Config):
    kind: Literal["table"] = "table"
    columns: tuple[Column, ...]  # in the order of the file
    names: tuple[str, ...]  # of all columns but the target, for rows that come without names
    series: SeriesForm | None = Field(None, exclude_if=is_unset)  # if the columns are the steps of one

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        reading: Reading,
        types: Mapping[str, ColumnType],
        notes: list[str],
        all_rows: Callable[[], Iterable[pd.DataFrame]] | None = None,
    ) -> Self:
        """Fit each column. If `frame` is a sample, no column is dropped as constant until `all_rows` confirms it."""
        width = len(by_key(frame))
        if width > limits.COLUMNS:
            raise too_many_columns(origin(frame), width)
        declared = {find(frame.columns, name): kind for name, kind in types.items()}
        names = [name for name in frame.columns if declared.get(name) != "ignore"]
        fitted = {name: fit_column(Cells(frame[name], reading), declared.get(name)) for name in names}

        flat = [name for name, (_, remark) in fitted.items() if remark in (CONSTANT, EMPTY)]
        if flat and all_rows:
            for name, rare in _rare_cells(frame[flat], all_rows(), reading).items():
                fitted[name] = fit_column(Cells(pd.concat([frame[name], rare]), reading), declared.get(name))

        columns = [column for column, _ in fitted.values() if column]
        said = _sentences({name: remark for name, (_, remark) in fitted.items() if remark})
        if not columns:
            raise InputError(" ".join([f"{origin(frame)}: no column is left to learn from.", *said]))
        features = sum(len(column.units) for column in columns)
        if features > limits.FEATURES:
            raise InputError(
                f"{origin(frame)}: the columns make {features:,} features, and the limit is {limits.FEATURES:,}. "
                "Give some the type ignore in data.types."
            )
        notes += said
        return cls(columns=columns, names=[str(name) for name in frame.columns])

    @cached_property
    def _units(self) -> list[_Unit]:
        """Every feature, in order. Sources go by name, so the order of a file's columns changes no weight."""
        names = [column.name for column in self.columns]
        by_name = sorted(range(len(names)), key=lambda index: (name_key(names[index]), names[index]))
        if self.series:
            by_name.sort()
        units = [
            _Unit(source, index, kind, name)
            for source, index in enumerate(by_name)
            for kind, name in self.columns[index].units
        ]
        return sorted(units, key=lambda unit: _KINDS.index(unit.kind))

    @cached_property
    def positions(self) -> list[list[int]]:
        """Where each column's features are."""
        positions: list[list[int]] = [[] for _ in self.columns]
        for position, unit in enumerate(self._units):
            positions[unit.column].append(position)
        return positions

    @cached_property
    def layout(self) -> Layout:
        kinds = [unit.kind for unit in self._units]
        groups = dict.fromkeys(unit.column for unit in self._units if unit.kind == "softmax")
        texts = dict.fromkeys(unit.column for unit in self._units if unit.kind == "text")
        spans = [bound for column in self.columns if column.type == "number" for bound in column.span]
        if self.series:
            return Layout(gaussian=len(kinds), shape=self.series.shape, span=(min(spans), max(spans)))
        return Layout(
            gaussian=kinds.count("gaussian"),
            bernoulli=kinds.count("bernoulli"),
            softmax=tuple(len(self.positions[index]) for index in groups),
            texts=tuple(len(self.positions[index]) for index in texts),
            sources=tuple(unit.source for unit in self._units),
            span=(min(spans), max(spans)) if spans else None,
        )

    @property
    def feature_names(self) -> list[str]:
        return [unit.name for unit in self._units]

    def frame(self, raw: Raw) -> pd.DataFrame:
        """The rows with names on their columns. Those that come without take the names of the training columns."""
        if isinstance(raw, pd.DataFrame):
            # Text such as "2024" is a name, unless the columns are simply counted from 0.
            counted = set(map(str, raw.columns)) == set(map(str, range(raw.shape[1])))
            numbered = counted or (raw.columns.dtype.kind in "iu" and is_numbered(raw))
            unnamed = numbered and raw.shape[1] == len(self.names)
            if not unnamed or set(map(str, raw.columns)) == set(self.names):
                return raw
            return in_numbered_order(raw).set_axis(self.names, axis=1)
        if np.ndim(raw) != 2 or np.shape(raw)[1] != len(self.names):
            raise InputError(
                f"The model takes a table with the columns {listed(self.names)}, not an array of shape {np.shape(raw)}."
            )
        return pd.DataFrame(raw, columns=self.names)

    def cells(self, raw: Raw, reading: Reading) -> Iterator[tuple[Column, Cells]]:
        frame = self.frame(raw)
        by_key(frame)  # refuses a name that is there twice
        frame = self._with_last_steps(self.series, frame) if self.series else frame
        found = find_all(frame.columns, self.names)
        for column in self.columns:
            if column.name not in found:
                raise no_column(origin(frame), column.name, "the model needs it in every row", frame.columns)
            yield column, Cells(frame[found[column.name]], reading)

    def transform(self, raw: Raw, reading: Reading, notes: Notes | None = None) -> np.ndarray:
        frame = self.frame(raw)
        if self.series:
            return self._series_features(self.series, frame, reading, Notes() if notes is None else notes)
        features = np.empty((self.layout.width, len(frame)), np.float32)
        for positions, (column, cells) in zip(self.positions, self.cells(frame, reading), strict=True):
            for position, feature in zip(positions, column.encode(cells), strict=True):
                features[position] = feature
            if notes is not None:
                column.note(cells, notes)
        return np.ascontiguousarray(features.T)

    def numbers(self, raw: Raw, reading: Reading) -> np.ndarray:
        """A wide table's series, as [rows, width] with NaN for a gap."""
        return np.column_stack([cells.numbers() for _, cells in self.cells(raw, reading)])

    def _with_last_steps(self, series: SeriesForm, frame: pd.DataFrame) -> pd.DataFrame:
        """The table, with empty columns for any steps that it lacks at the end."""
        found = find_all(frame.columns, self.names)
        absent = [column.name for column in self.columns if column.name not in found]
        if not absent or absent != [column.name for column in self.columns[-len(absent) :]] or not found:
            return frame
        if not series.varies:
            raise series.refusal(f"{origin(frame)}: each series", (len(self.columns) - len(absent)) // series.shape[1])
        return frame.reindex(columns=[*frame.columns, *absent])

    def _series_features(self, series: SeriesForm, frame: pd.DataFrame, reading: Reading, notes: Notes) -> np.ndarray:
        values = series.filled(self.numbers(frame, reading), notes)
        features = []
        for column, numbers in zip(self.columns, values.T, strict=True):
            assert column.type == "number"
            column.note_numbers(numbers, notes)
            features += column.features(numbers)
        return np.column_stack(features).astype(np.float32)

    def column_in_other_units(self, raw: Raw, reading: Reading) -> str | None:
        found = [(column, cells.numbers()) for column, cells in self.cells(raw, reading) if column.type == "number"]
        values = without_gaps(np.column_stack([numbers for _, numbers in found]))
        refused = in_other_units(values, [column.sizes for column, _ in found]).nonzero()
        return found[int(refused[0])][0].name if len(refused) else None

    def inverse(self, features: np.ndarray) -> pd.DataFrame:
        pairs = zip(self.columns, self.positions, strict=True)
        return pd.DataFrame({column.name: column.decode(features[:, positions]) for column, positions in pairs})

    def given(self, raw: Raw, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        frame = self.frame(raw)
        needed = [column.name for column in self.columns]
        found = find_all(frame.columns, self.names)
        absent = [name for name in needed if name not in found]
        if absent == needed:
            raise no_column(origin(frame), str(frame.columns[0]), "among the model's", needed)
        frame = frame.reindex(columns=[*frame.columns, *absent])
        known = np.empty((len(frame), self.layout.width), bool)
        for positions, (_, cells) in zip(self.positions, self.cells(frame, reading), strict=True):
            known[:, positions] = cells.present[:, None]
        return self.transform(frame, reading), known

    def unfamiliar(self, raw: Raw, reading: Reading) -> Unfamiliar:
        mask = np.zeros((len(raw), self.layout.width), bool)
        trials = np.zeros(len(raw), int)
        extremes = {}
        for index, (column, cells) in enumerate(self.cells(raw, reading)):
            rows = column.unfamiliar(cells)
            if rows.any():
                extremes[index] = column.extremes()
                mask[:, self.positions[index]] = rows[:, None]
                trials[rows] = trials[rows].clip(min=max(LEAST_TRIALS, len(extremes[index])))

        stand_ins = np.zeros((trials.max(initial=0), self.layout.width), np.float32)
        for index, options in extremes.items():
            positions = self.positions[index]
            chosen = choices(len(stand_ins), len(options), self._units[positions[0]].source)
            stand_ins[:, positions] = options[chosen[:, 0]]
        return Unfamiliar(mask, stand_ins, trials)


def _rare_cells(sample: pd.DataFrame, chunks: Iterable[pd.DataFrame], reading: Reading) -> dict[Any, pd.Series]:
    """For each column that holds one value throughout the sample, some cells of the chunks that hold another."""
    usual = {}
    for name, series in sample.items():
        first = Cells(series.iloc[:1], reading)
        usual[name] = first.keys[first.codes[0]]
    rare: dict[Any, pd.Series] = {}
    for chunk in chunks:
        for name in chunk.columns.intersection(sample.columns):
            cells = Cells(chunk[name], reading)
            differs = np.array([key != usual[name] for key in cells.keys])[cells.codes]
            if differs.any():
                rare[name] = pd.concat([rare.get(name), chunk[name][differs]]).iloc[:_RARE_CELLS]
    return rare


def _sentences(remarks: Mapping[Any, str]) -> list[str]:
    """One sentence for each remark, naming all the columns that it is about."""
    columns = defaultdict(list)
    for name, remark in remarks.items():
        columns[remark].append(name)
    return [f"Column {listed(names)} {remark}" for remark, names in columns.items()]
