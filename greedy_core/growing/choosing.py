"""Choosing among trials on few labels, where most differences are noise, and scoring the choice without flattery."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ..evaluation.scored import CLEAR_OUT_OF_FOLD
from .trials import Trial

FALSE_GAINS = 0.1  # at most this share of searches leave the given spec by luck, however many rivals it has
# In standard errors of the paired difference of smooth losses.
TO_DEEPEN = 0.5
AS_GOOD = 0.3  # within which the smaller stack wins
RESAMPLES = 300


def helps(deeper: Trial, shallower: Trial) -> bool:
    jury = _Jury([shallower, deeper])
    return bool(jury.leads(jury.everyone, over=0)[1] > TO_DEEPEN)


def winner(trials: Sequence[Trial]) -> Trial:
    """The first is the given spec's, which stays unless another is clearly better."""
    jury = _Jury(trials)
    return trials[jury.choice(jury.everyone)]


def honest_error(trials: Sequence[Trial]) -> float:
    """The error to expect of the winner. Its own is too low, since it may have won by luck.

    So the choice is made again on resamples of the labels, and each is scored on those that it left out (Tsamardinos,
    Greasidou and Borboudakis, 2018).
    """
    jury = _Jury(trials)
    random = np.random.default_rng(0)
    count = len(jury.everyone)
    gain = rows = 0.0
    for _ in range(RESAMPLES):
        weights = random.multinomial(count, np.full(count, 1 / count))
        left_out = weights == 0
        gain += (jury.losses[0] - jury.losses[jury.choice(weights)]) @ left_out
        rows += jury.sizes @ left_out
    task = trials[0].score.task
    estimate = task.error(max(0, trials[0].losses.mean() - gain / max(rows, 1)))
    chosen = winner(trials)
    return chosen.error if chosen is trials[0] else max(estimate, chosen.error)


class _Jury:
    """The trials' losses, summed over each group of rows that are right or wrong together."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        first = trials[0].score
        groups = np.arange(len(first)) if first.groups is None else np.unique(first.groups, return_inverse=True)[1]
        self.sizes = np.bincount(groups)
        self.everyone = np.ones(len(self.sizes))
        self.smooth = np.stack([np.bincount(groups, trial.smooth_losses) for trial in trials])
        self.losses = np.stack([np.bincount(groups, trial.losses) for trial in trials])
        self.has_learned = np.array([trial.score.beats_a_constant_guess(CLEAR_OUT_OF_FOLD) for trial in trials])
        self.stack_sizes = [trial.candidate.size for trial in trials]
        self.to_leave = NormalDist().inv_cdf(1 - FALSE_GAINS / max(len(trials) - 1, 1))  # Bonferroni's correction

    def leads(self, weights: np.ndarray, over: int) -> np.ndarray:
        """By how many standard errors each trial beats that one, with the groups so weighted."""
        gains = self.smooth[over] - self.smooth
        totals = gains @ weights
        deviations = gains - np.outer(totals / (self.sizes @ weights), self.sizes)
        freedom = max(weights.sum() - 1, 1) / weights.sum()
        return totals / np.sqrt(np.square(deviations) @ weights / freedom + 1e-12)

    def choice(self, weights: np.ndarray) -> int:
        mistakes = self.losses @ weights
        is_better = self.has_learned & (self.leads(weights, over=0) > self.to_leave) & (mistakes < mistakes[0])
        if not is_better.any():
            return 0
        smooth = self.smooth @ weights
        best = int(np.where(is_better, smooth, np.inf).argmin())
        as_good = np.flatnonzero(is_better & (self.leads(weights, over=best) > -AS_GOOD))
        return min(as_good.tolist(), key=lambda trial: (self.stack_sizes[trial], smooth[trial]))
