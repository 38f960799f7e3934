"""Telling from their values that named columns are in another order than those of an array that had no names.

Each new column's mean and spread are set against each training column's. Rows of one class, or that have drifted,
fit their own places badly too, but no other order makes them fit well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .summary import Summary

JUDGED_ROWS = 1000
JUDGED_COLUMNS = 1000  # those that fit worst
CLEARLY = 25  # how many times better another order must fit, given many rows


@dataclass(frozen=True)
class _Moments:
    """Each column's mean and spread."""

    mean: np.ndarray
    spread: np.ndarray

    def __getitem__(self, columns: np.ndarray) -> "_Moments":
        return _Moments(self.mean[columns], self.spread[columns])


def misplaced_column(values: np.ndarray, mean: Sequence[float], spread: Sequence[float]) -> tuple[int, int] | None:
    """A column of `values` and the place that it fits, if the training columns clearly had another order."""
    rows = values[:: max(1, len(values) // JUDGED_ROWS)]
    count = len({row.tobytes() for row in rows})  # copies of a row are no more evidence than one
    trained = _Moments(np.array(mean), np.array(spread))
    if not count or not trained.spread.any():
        return None
    summary = Summary(len(mean))
    summary.add(rows)
    is_known = summary.count > 0
    given = _Moments(np.where(is_known, summary.mean, mean), np.where(is_known, summary.spread, spread))
    usual_spread = float(np.median(trained.spread[trained.spread > 0]))

    noise = 1 / count  # the misfit of a random sample
    clearly = CLEARLY * (1 + 3 / count)  # a few rows are more often odd by chance
    as_given = _misfits(given, trained, count, usual_spread)
    if as_given.max() <= clearly * noise:
        return None

    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    columns = np.argsort(-as_given, kind="stable")[:JUDGED_COLUMNS]
    misfits = _misfits(given[columns[:, None]], trained[columns], count, usual_spread)  # [columns, places]
    order, places = linear_sum_assignment(misfits - noise * np.eye(len(columns)))  # in doubt, a column stays
    moved = order != places
    if not moved.any():
        return None
    rearranged = misfits[order, places]
    if as_given[columns[moved]].mean() <= clearly * (max(rearranged.mean(), rearranged[moved].mean()) + noise):
        return None
    worst = moved.argmax()
    return int(columns[worst]), int(columns[places[worst]])


def _misfits(given: _Moments, trained: _Moments, count: int, usual_spread: float) -> np.ndarray:
    """How unlike each pair of columns is: the squared distance of their moments, in units of training's variance."""
    distances = np.square(given.mean - trained.mean) + np.square(given.spread - trained.spread) * (1 - 1 / count)
    variances = np.square(trained.spread) + np.square(0.1 * trained.mean)
    # A column that is mostly 0, such as a rare word's, lies far from its mean in any one row where it isn't.
    allowance = (np.square(given.mean) + np.square(given.spread)) / count + (0.3 * usual_spread) ** 2
    is_sparse = trained.spread >= np.abs(trained.mean)
    with np.errstate(over="ignore"):
        return (distances / (variances + is_sparse * allowance)).clip(max=1e6)
