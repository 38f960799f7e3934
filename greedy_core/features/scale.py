"""The piecewise linear scale that turns a column of numbers into a feature of unit variance."""

from statistics import NormalDist

import numpy as np

CLIP = 8.0  # standard deviations; one wild cell must not swamp a layer
EXTREME = 4.0  # standard deviations; a value that an anomaly score should flag
BEYOND = 3  # standard deviations that a scale by rank leaves for values beyond those seen


def fit_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots, and the score at each, that standardise the values: by their ranks if they have a heavy tail."""
    mean = values.mean()
    spread = values.std()
    standard = (values - mean) / spread
    squares = standard * standard  # a power takes twenty times as long
    skew = np.mean(squares * standard)
    kurtosis = np.mean(squares * squares)
    if abs(skew) < 1.5 and kurtosis < 8:
        scores = np.array([-CLIP, CLIP])
        return mean + spread * scores, scores
    return _rank_scale(values)


def _rank_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    normal = NormalDist()
    ordered = np.sort(values)
    probabilities = [0, *(normal.cdf(score) for score in np.linspace(-3, 3, 49)), 1]
    knots = np.unique(np.quantile(ordered, probabilities, method="inverted_cdf"))
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * len(values))
    scores = np.array([normal.inv_cdf(rank) for rank in ranks])
    ranked = np.interp(values, knots, scores)
    scores = ((scores - ranked.mean()) / ranked.std()).clip(-CLIP, CLIP)
    # Values beyond those seen keep moving the feature, so that they can be scored as anomalies.
    reach = 10 * np.ptp(knots)
    return np.r_[knots[0] - reach, knots, knots[-1] + reach], np.r_[scores[0] - BEYOND, scores, scores[-1] + BEYOND]


def has_wild_values(values: np.ndarray) -> bool:
    """Whether a few values, such as a −9999 for "no reading", lie so far out that they would flatten the rest."""
    middle = np.sort(values)[len(values) // 2]
    distances = np.sort(np.abs(values - middle))
    # The bulk holds most rows, and enough of them differ for it to have a width of its own.
    least = max(len(values) // 2, int(np.count_nonzero(distances == 0)) + len(values) // 10, 5)
    jumps = np.flatnonzero(distances[least + 1 :] > 10 * distances[least:-1])
    if not len(jumps):
        return False
    wild = distances[least + 1 + jumps[0] :]
    return len(wild) <= 0.02 * len(values) or len(np.unique(wild)) <= 3
