"""Confidence intervals that count the luck of the repeats as well as the luck of the scored rows."""

from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean, and the two ends of its confidence interval."""

    mean: float
    low: float
    high: float


def estimate(losses: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Estimate the mean of [repeats, rows] losses, or of paired differences. NaN marks a row that wasn't scored.

    The variance across repeats and the variance across rows add up. Noise that belongs to neither alone is then
    counted twice, which errs towards "inconclusive". In cross-validation, where each row is scored once, that
    doubling is about the usual correction for folds that share their training rows.

    Rows of one of the `groups`, such as a person's overlapping windows, are right or wrong together. So it is the
    groups that count as independent, and not the rows.
    """
    from scipy import stats  # slow to import, and a plain run needs no interval

    by_row = _variance_of_mean(np.nanmean(losses, axis=0), groups)
    by_repeat = _variance_of_mean(np.nanmean(losses, axis=1), None)
    variances, freedoms = np.transpose([by_row, by_repeat])
    mean = float(np.nanmean(losses))
    variance = variances.sum()
    if variance < 1e-30:
        return Estimate(mean, mean, mean)
    freedom = variance**2 / (variances**2 / freedoms).sum()  # the Welch–Satterthwaite equation
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * variance**0.5)
    return Estimate(mean, mean - margin, mean + margin)


def _variance_of_mean(values: np.ndarray, groups: np.ndarray | None) -> tuple[float, int]:
    """The cluster-robust variance, and its degrees of freedom. One group shows no noise, so then the values must."""
    deviations = values - values.mean()
    if groups is not None and len(np.unique(groups)) > 1:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    count = len(deviations)
    return np.square(deviations).sum() * count / (count - 1) / len(values) ** 2, count - 1


def error_rate(mistakes: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Estimate an error rate. The interval is widened to Wilson's, as no mistake in 30 rows doesn't prove a zero."""
    from scipy import stats

    mean, low, high = estimate(mistakes, groups)
    rows = mistakes.shape[1]
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)
    centre = (rows * mean + z**2 / 2) / (rows + z**2)
    margin = z * (rows * mean * (1 - mean) + z**2 / 4) ** 0.5 / (rows + z**2)
    low = min(low, centre - margin)
    high = max(high, centre + margin)
    return Estimate(mean, float(max(0, low)), float(min(1, high)))
