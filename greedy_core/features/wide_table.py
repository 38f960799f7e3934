"""A table with a series in each row: its number columns, in order, are the steps."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..errors import InputError
from ..readers.raw import find, listed, origin
from ..readers.reading import Reading
from ..readers.tables.cells import Cells
from .columns import Number
from .schema import ColumnType, infer_type
from .series import SERIES_CLIP, SeriesForm
from .steps import in_step_order
from .table import TableCoding


def fit_wide_table(
    frame: pd.DataFrame, shape: tuple[int, ...], reading: Reading, types: Mapping[str, ColumnType], notes: list[str]
) -> TableCoding:
    """The steps of a channel share one scale, so that a pattern gives the same features wherever it occurs."""
    if len(shape) != 2:
        raise InputError(
            f"{origin(frame)} is a table, whose data.shape can only be that of a series: [steps, channels]. "
            "Remove it, or save the numbers as .npy."
        )
    declared = {find(frame.columns, name): kind for name, kind in types.items()}
    columns = {name: Cells(frame[name], reading) for name in frame if declared.get(name) != "ignore"}
    steps = {
        name: cells.numbers()
        for name, cells in columns.items()
        if not cells.present.any() or (declared.get(name) or infer_type(cells)) == "number"
    }
    if len(steps) != math.prod(shape):
        raise InputError(
            f"{origin(frame)} has {len(steps):,} number columns, and data.shape {list(shape)} needs "
            f"{math.prod(shape):,}. Correct it, or give the columns that are no steps the type ignore in data.types."
        )
    if others := [name for name in columns if name not in steps]:
        notes.append(f"Column {listed(others)} was left out: a series is made of the number columns alone.")
    steps = {name: steps[name] for name in in_step_order(list(steps), shape[1])}
    series = np.column_stack(list(steps.values())).reshape(-1, *shape)
    if np.isnan(series).all(axis=(0, 1)).any():
        raise InputError(f"{origin(frame)}: the series hold no numbers. Check data.shape and data.missing.")
    means = np.nanmean(series, axis=(0, 1))
    spreads = np.nanstd(series, axis=(0, 1))
    scores = np.array([-SERIES_CLIP, SERIES_CLIP])
    fitted = []
    for place, (name, numbers) in enumerate(steps.items()):
        channel = place % shape[1]
        knots = means[channel] + scores * (spreads[channel] or 1)
        seen = means[channel, None] if np.isnan(numbers).all() else numbers
        fitted.append(Number.fit(str(name), seen, (knots, scores)))
    form = SeriesForm(shape=shape, shortest=shape[0])
    return TableCoding(columns=fitted, names=[str(name) for name in frame.columns], series=form)
