"""Which rows are held out, and which labels are spent."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import InputError
from ..task.labels import Labels

FEWEST_ROWS = 60  # below this, a test score says nothing and the rows are better spent on training


def held_out(hashes: np.ndarray, fraction: float, notes: list[str]) -> np.ndarray:
    """A mask of the test rows. Each row decides for itself, so it stays on its side as the data grows."""
    mask = hashes < np.uint64(fraction * 2**64)
    if fraction and len(hashes) < FEWEST_ROWS:
        notes.append(f"With only {len(hashes)} rows, none is held out, so there is no test score.")
    elif fraction and not 0 < mask.mean() < (1 + fraction) / 2:
        notes.append("Too few rows differ to hold out a test split, so there is no test score.")
    else:
        return mask
    return np.zeros_like(mask)


def held_out_groups(groups: np.ndarray, fraction: float, notes: list[str]) -> np.ndarray:
    """A mask of the test rows, where each group decides for all of its rows."""
    mask = held_out(groups, fraction, [])
    count = len(np.unique(groups))
    if mask.any():
        notes.append(f"Whole groups were held out for the test score: {len(np.unique(groups[mask])):,} of {count:,}.")
    elif fraction:
        notes.append(
            f"There is no test score: a test split takes whole groups or recordings, and the data has {count:,}, "
            "which gave none. Raise data.test_fraction, or give data.test."
        )
    return mask


def draw_labels(labels: Labels, budget: int, seed: int) -> Labels:
    """Keep `budget` of the labels, at random: one of each class, and the rest in proportion."""
    values = labels.values.numpy()
    groups = labels.strata.numpy()
    order = np.random.default_rng(seed).permutation(len(values))
    order = order[~np.isnan(values[order])]
    sizes = np.bincount(groups[order])
    if budget < np.count_nonzero(sizes):
        raise InputError(
            f"data.label_budget is {budget}, but there are {np.count_nonzero(sizes)} classes. Allow a label for each."
        )
    # Sainte-Laguë's apportionment: the k-th row of a class is due at (k + ½) / size, and its first at once.
    turn = pd.Series(order).groupby(groups[order]).cumcount().to_numpy()
    due = np.where(turn == 0, 0, (turn + 0.5) / sizes[groups[order]])
    kept = labels.values.clone()
    kept[order[np.argsort(due, kind="stable")[budget:]]] = np.nan
    return replace(labels, values=kept)
