"""Which columns are behind each prediction or alarm."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features.preprocess import Preprocessor
from ..features.table import TableCoding
from ..stack import Stack


def reasons(
    measure: Callable[[np.ndarray], np.ndarray], features: np.ndarray, coding: TableCoding, count: int
) -> pd.DataFrame:
    """`reason_k` and `effect_k` for the `count` columns that move each row's `measure` furthest.

    One column at a time takes values that are typical of the training rows. Columns are ranked by the mean size of
    the move. A column's effect is the net move that the row's own value makes, and so has a sign.
    """
    actual = measure(features)
    sizes = np.zeros((len(features), len(coding.columns)))
    effects = np.zeros_like(sizes)
    changed = features.copy()
    for index, (column, positions) in enumerate(zip(coding.columns, coding.positions, strict=True)):
        stand_ins, shares = column.typical()
        for stand_in, share in zip(stand_ins, shares, strict=True):
            changed[:, positions] = stand_in
            move = actual - measure(changed)
            sizes[:, index] += share * np.abs(move)
            effects[:, index] += share * move
        changed[:, positions] = features[:, positions]

    return _ranked([column.name for column in coding.columns], sizes, effects, count)


def culprits(blame: np.ndarray, preprocessor: Preprocessor, stack: Stack, count: int) -> pd.DataFrame:
    """The `count` columns or channels that take each row furthest from normal. An effect is a share of the distance.

    `blame` is for each of a detector's measures or, where there is text, each of the first layer's outputs.
    """
    coding = preprocessor.coding
    layout = preprocessor.layout
    if layout.image:
        raise InputError("An explanation names columns or channels, and this model takes photos. Ask for maps.")
    if layout.is_sequence:  # each measure is taken of every channel in turn
        assert layout.grid is not None
        blame = blame.reshape(len(blame), -1, layout.grid[2]).sum(axis=1)
    if coding.kind == "table" and not coding.series:
        names = [column.name for column in coding.columns]
        sources = stack.layers[0].output_layout.sources if layout.texts else coding.layout.sources
        own_sources = [coding.layout.sources[positions[0]] for positions in coding.positions]
        blame = blame @ np.equal.outer(sources or [0] * blame.shape[1], own_sources)
    else:
        names = [f"{'channel ' if layout.is_sequence else 'x'}{place}" for place in range(blame.shape[1])]
    shares = blame / blame.sum(axis=1, keepdims=True).clip(min=1e-12)
    return _ranked(names, shares, shares, count)


def _ranked(names: list[str], sizes: np.ndarray, effects: np.ndarray, count: int) -> pd.DataFrame:
    if count < 1:
        raise InputError(f"explain is {count}. Give the number of columns to name for each row, such as 3.")
    ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
    table = {}
    for place, chosen in enumerate(ranked.T, start=1):
        table[f"reason_{place}"] = np.array(names, object)[chosen]
        table[f"effect_{place}"] = effects[np.arange(len(effects)), chosen]
    return pd.DataFrame(table)
