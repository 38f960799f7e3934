"""Scoring rows that hold what training never saw: a new category, or a gap in a column that had none.

Such a cell is encoded as an average, which suits prediction but makes the row look more ordinary than any real one.
So an anomaly score tries extreme values in its place, and keeps the worst.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LEAST_TRIALS = 4  # for numbers: all low, all high, and the two ways to alternate
PENALTY = 1.0  # puts the row above its worst familiar twin


@dataclass(frozen=True)
class Unfamiliar:
    mask: np.ndarray  # [rows, width]: the features of unfamiliar cells
    stand_ins: np.ndarray  # [trials, width]: what each trial puts there
    trials: np.ndarray  # [rows]: how many trials a row needs, so that other rows don't change its score

    def score(self, features: np.ndarray, anomaly: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The anomaly of each row. That of a row with only familiar cells is the network's own."""
        scores = anomaly(features)
        for trial in range(self.trials.max(initial=0)):
            rows = self.trials > trial
            tried = np.where(self.mask[rows], self.stand_ins[trial], features[rows])
            scores[rows] = np.maximum(scores[rows], anomaly(tried.astype(np.float32)))
        scores[self.trials > 0] += PENALTY
        return scores

    def blamed(self, blame: np.ndarray) -> np.ndarray:
        """Each feature's part in the score, with the unfamiliar ones first, whose stand-ins made it."""
        is_tried = self.mask & (self.trials > 0)[:, None]
        return blame + is_tried * (blame.sum(axis=1, keepdims=True) + PENALTY)


def choices(trials: int, options: int, column: int | np.ndarray) -> np.ndarray:
    """The option that a column takes in each trial, as [trials, columns]: each in turn, then out of step."""
    trial = np.arange(trials)[:, None]
    return (trial + column * (trial // options)) % options
