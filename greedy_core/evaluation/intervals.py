"""Confidence intervals that count the luck of the repeats as well as the luck of the scored rows."""

from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(losses: np.ndarray) -> Estimate:
    """The mean of [repeats, rows] losses, or of paired differences; NaN where a repeat didn't score a row.

    The variance across repeats and the variance across rows add up. Noise that belongs to neither alone is then
    counted twice, which errs towards "inconclusive". In cross-validation, where each row is scored once, that
    doubling is about the usual correction for folds that share their training rows.
    """
    means = [np.nanmean(losses, axis=axis) for axis in (0, 1)]
    variances = np.array([values.var(ddof=1) / len(values) for values in means])
    mean, variance = float(np.nanmean(losses)), variances.sum()
    if variance < 1e-30:
        return Estimate(mean, mean, mean)
    freedom = variance**2 / (variances**2 / [len(values) - 1 for values in means]).sum()  # Welch–Satterthwaite
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * variance**0.5)
    return Estimate(mean, mean - margin, mean + margin)


def error_rate(mistakes: np.ndarray) -> Estimate:
    """`estimate`, widened to Wilson's interval: no mistake in 30 rows doesn't prove an error rate of zero."""
    mean, low, high = estimate(mistakes)
    rows, z = mistakes.shape[1], stats.norm.ppf((1 + CONFIDENCE) / 2)
    centre = (rows * mean + z**2 / 2) / (rows + z**2)
    margin = z * (rows * mean * (1 - mean) + z**2 / 4) ** 0.5 / (rows + z**2)
    return Estimate(mean, float(max(0, min(low, centre - margin))), float(min(1, max(high, centre + margin))))


def root_mean(squares: np.ndarray) -> Estimate:
    return Estimate(*(max(value, 0) ** 0.5 for value in estimate(squares)))


def root_mean_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The difference of two RMSEs, from √a − √b = (a − b) / (√a + √b)."""
    total = float(np.nanmean(first) ** 0.5 + np.nanmean(second) ** 0.5) or 1.0
    return Estimate(*(value / total for value in estimate(first - second)))
