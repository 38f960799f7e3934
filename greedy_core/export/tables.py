"""A table's preprocessing in a graph, with an input for each column. `TableCoding.transform` is what it must equal."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..errors import InputError
from ..features.columns import PERIODS, Category, Clock, Date, Number
from ..features.table import TableCoding
from ..features.units import OTHER_UNITS, in_other_units
from ..readers.reading import Reading
from ..readers.tables.cells import Cells
from ..readers.tables.spelling import FLAGS, GAPS, to_number
from .graph import STRING, Graph
from .numbers import gaps_among, interpolated, scale_fits_float32, without_gaps
from .strings import PLAIN_NUMBER, clock_seconds, date_seconds, looked_up, matches, plain_number, tidied, tidied_forms
from .tracing import Traced, unless

OUTPUTS = ("prediction", "probabilities", "features", "prediction_set", "lower", "upper")
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class _Block:
    """Some features, as [rows, positions], and where they belong in a row."""

    features: Tensor
    positions: Sequence[int]


@dataclass(frozen=True)
class _Scaled:
    """A column of numbers, or of seconds, that waits to be scaled along with the others."""

    scale: Number
    values: Tensor  # [rows]
    positions: Sequence[int]
    missing: Sequence[float] = ()
    check_units: bool = False
    is_step: bool = False  # of a series


def input_name(column: str) -> str:
    """A graph's inputs and outputs share one set of names, so a column that has an output's gives way."""
    return f"{column}_" if column in OUTPUTS else column


def table_features(graph: Graph, coding: TableCoding, reading: Reading, check_units: bool) -> Tensor:
    """Declare the table's inputs, and give its features as [rows, width]."""
    names = [column.name for column in coding.columns]
    for name in OUTPUTS:
        if name in names and input_name(name) in names:
            raise InputError(f'The columns "{name}" and "{name}_" would share an input. Rename one, and train again.')
    missing = [number for number in map(to_number, reading.missing) if math.isfinite(number)]
    blocks = []
    numbers = []
    for column, positions in zip(coding.columns, coding.positions, strict=True):
        name = input_name(column.name)
        if isinstance(column, Number):
            values = Traced.input(graph, name, _precision(column))
            numbers.append(_Scaled(column, values, positions, missing, check_units, is_step=bool(coding.series)))
        elif isinstance(column, Category):
            levels = _numbered(graph, column, missing) if column.numeric else _named(graph, column, reading)
            blocks.append(_Block(torch.from_numpy(column.features_by_bin)[levels], positions))
        else:
            assert isinstance(column, Date | Clock), "a model of text is refused before this"
            seconds = _seconds(graph, column, reading)
            waves = 2 * len(column.cycles)
            numbers.append(_Scaled(column.time, seconds, positions[waves:]))
            if waves:
                blocks.append(_Block(_waves(seconds, column.cycles), positions[:waves]))

    # Columns that are alike go through each node together, since a node costs far more than a number does.
    alike: dict[object, list[_Scaled]] = {}
    for scaled in numbers:
        alike.setdefault((scaled.values.dtype, scaled.check_units, *scaled.missing), []).append(scaled)
    blocks += map(_scaled_together, alike.values())
    order = np.argsort([position for block in blocks for position in block.positions])
    return torch.cat([block.features for block in blocks], dim=1)[:, torch.from_numpy(order)]


def _precision(column: Number) -> torch.dtype:
    """float32, unless that would lose what tells the column's values apart, as it would of a latitude."""
    is_exact = column.decimals == 0 and max(map(abs, column.span)) < _EXACT_IN_FLOAT32 / 2
    return torch.float32 if is_exact or scale_fits_float32(column) else torch.float64


def _scaled_together(columns: Sequence[_Scaled]) -> _Block:
    """Make all three of a `Number`'s features for every column, and keep those that each has."""
    values = torch.stack([column.values for column in columns], dim=1)
    scales = [column.scale for column in columns]
    spikes = torch.tensor([math.nan if scale.spike is None else scale.spike for scale in scales], dtype=values.dtype)
    if columns[0].is_step:
        values = without_gaps(values, columns[0].missing)
    gaps = gaps_among(values, columns[0].missing)
    off_spike = ~gaps & (values != spikes)
    known = torch.where(gaps, 0, values).double()
    if columns[0].check_units:
        known = unless(in_other_units(known, [scale.sizes for scale in scales]), known, f"In a column, {OTHER_UNITS}")
    scores = interpolated(known, scales).float()
    candidates = torch.cat([torch.where(off_spike, scores, 0), off_spike, gaps], dim=1)
    kept = [
        kind * len(columns) + index
        for index, scale in enumerate(scales)
        for kind, is_there in enumerate([True, scale.spike is not None, scale.gaps])
        if is_there
    ]
    return _Block(candidates[:, torch.tensor(kept)], [place for column in columns for place in column.positions])


def _named(graph: Graph, column: Category, reading: Reading) -> Tensor:
    """Each row's bin. The graph can't work out what a spelling means, so it lists those that the model knows."""
    with_points = [f"{key}.0" for key in column.keys if key.lstrip("-").isdecimal()]
    forms = tidied_forms([*column.keys, *column.spellings, *with_points, *FLAGS, *GAPS, *reading.missing])
    bins = column.bins(Cells(pd.Series(forms, name=column.name), reading))
    texts = tidied(graph, graph.input(input_name(column.name), STRING))
    unseen = len(column.keys)
    found = looked_up(graph, texts, dict(zip(forms, bins.tolist(), strict=True)), default=unseen)
    found = _by_value(graph, texts, found, column, reading)
    message = f'Column "{column.name}" holds a tab or a line break, which a graph can\'t drop. Remove it.'
    return unless((found == unseen) & matches(graph, texts, r"(?s).*[\t-\r].*"), found, message)


def _by_value(graph: Graph, texts: str, found: Tensor, column: Category, reading: Reading) -> Tensor:
    """The bins, in which a number that is spelt in a way of its own, as 07 is, has the bin of its value."""
    keys = [key for key in (*column.keys, *reading.missing) if re.fullmatch(PLAIN_NUMBER, key)]
    if not keys:
        return found
    bins = column.bins(Cells(pd.Series(keys, name=column.name), reading))
    values = torch.tensor([float(key) for key in keys], dtype=torch.float64)
    is_same = plain_number(graph, texts)[:, None] == values  # [rows, keys]
    return torch.where(is_same.any(dim=1), torch.from_numpy(bins)[is_same.float().argmax(dim=1)], found)


def _numbered(graph: Graph, column: Category, missing: Sequence[float]) -> Tensor:
    """Each row's bin, in a column of numbers that has at most two values."""
    values = Traced.input(graph, input_name(column.name), torch.float32)
    gaps = gaps_among(values, missing)
    bins = torch.tensor(len(column.keys))
    for index, key in enumerate(column.keys):
        bins = torch.where(values == to_number(key) if key else gaps, index, bins)
    return bins


def _seconds(graph: Graph, column: Date | Clock, reading: Reading) -> Tensor:
    texts = graph.input(input_name(column.name), STRING)
    if isinstance(column, Clock):
        return clock_seconds(graph, texts, column.name, reading)
    return date_seconds(graph, texts, column.name, column.order or reading.date_order, reading)


def _waves(seconds: Tensor, cycles: Sequence[str]) -> Tensor:
    periods = torch.tensor([PERIODS[cycle] for cycle in cycles], dtype=torch.float64)
    angles = (2 * math.pi * (seconds[:, None] / periods % 1)).float()
    waves = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return torch.where(gaps_among(waves, ()), 0, waves)
