"""Which columns moved each prediction, found by putting other values in their place."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features.table import TableCoding


def reasons(
    measure: Callable[[np.ndarray], np.ndarray], features: np.ndarray, coding: TableCoding, count: int
) -> pd.DataFrame:
    """`reason_k` and `effect_k` for the `count` columns that move each row's `measure` furthest.

    One column at a time takes values that are typical of the training rows. Columns are ranked by the mean size of
    the move. A column's effect is the net move that the row's own value makes, and so has a sign.
    """
    if count < 1:
        raise InputError(f"explain is {count}. Give the number of columns to name for each row, such as 3.")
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

    names = np.array([column.name for column in coding.columns], object)
    ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
    table = {}
    for place, chosen in enumerate(ranked.T, start=1):
        table[f"reason_{place}"] = names[chosen]
        table[f"effect_{place}"] = effects[np.arange(len(features)), chosen]
    return pd.DataFrame(table)
