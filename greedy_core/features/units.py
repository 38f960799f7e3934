"""Telling that new rows' numbers are in other units than training's. A graph traces the same rule.

A value that is merely extreme is clipped, and still bears a prediction. So is one stray row among good ones.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

FACTOR = 10  # beyond the largest size in training, or below the smallest
TELLING_ROWS = 10  # so many can show it of a single column
FEWEST_COLUMNS = 3  # fewer rows must show it in this many columns
SHARE_OF_COLUMNS = 0.25
JUDGED_ROWS = 200
OTHER_UNITS = f"most values are over {FACTOR} times as large as any in training, or as small. Give them in those units."

Sizes = tuple[float, float]  # the least and the greatest absolute value of a column


def in_other_units(values: Tensor, sizes: Sequence[Sizes]) -> Tensor:
    """A mask of the columns to refuse. `values` are [rows, columns], with 0 for a gap."""
    smallest, largest = torch.tensor(sizes, dtype=torch.float64).T
    size = values.double().abs()
    is_off = (size > FACTOR * largest) | ((size > 0) & (size < smallest / FACTOR))
    rows_off = is_off.float().sum(dim=0)
    is_odd = 2 * rows_off > (size > 0).float().sum(dim=0)
    odd_columns = is_odd.float().sum()
    are_many = (odd_columns >= FEWEST_COLUMNS) & (odd_columns > SHARE_OF_COLUMNS * len(sizes))
    return is_odd & (are_many | (rows_off >= TELLING_ROWS))
