"""Predictions for labelled rows that the model didn't learn from, and what they show beyond noise."""

from dataclasses import dataclass

import numpy as np
import torch

from ..task.base import Task
from ..task.intervals import estimate
from ..task.labels import Labels

# How many standard errors count as clear: luck gets that far once in a hundred tries.
CLEAR = 2.33
# Folds train on each other's labels, so their predictions agree with the labels by luck more often than a test's do.
CLEAR_OUT_OF_FOLD = 3.0


@dataclass(frozen=True)
class Scored:
    """Each row's prediction beside its label."""

    task: Task
    outputs: np.ndarray  # in the user's units; a model with more classes than the task has those last
    truth: np.ndarray  # [rows]: a value, or a class's index; −1 is a class that the model doesn't know
    groups: np.ndarray | None = None  # rows that share one are right or wrong together

    @staticmethod
    def of(outputs: np.ndarray, labels: Labels) -> "Scored":
        """From a network's outputs, and the labels of the same rows."""
        task = labels.task
        groups = None if labels.groups is None else labels.groups.numpy()
        return Scored(task, task.in_units(outputs), task.in_units(labels.values.numpy()), groups)

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def metric(self) -> str:
        return self.task.metric

    def subset(self, rows: np.ndarray) -> "Scored":
        groups = None if self.groups is None else self.groups[rows]
        return Scored(self.task, self.outputs[rows], self.truth[rows], groups)

    @property
    def losses(self) -> np.ndarray:
        return self.task.losses(self.outputs, self.truth)

    @property
    def error(self) -> float:
        return self.task.error(self.losses)

    @property
    def balance(self) -> np.ndarray:
        return balance(self.task.strata(torch.tensor(self.truth)).numpy())

    @property
    def balanced_error(self) -> float:
        return float((self.losses * self.balance).mean())

    @property
    def confidence(self) -> np.ndarray:
        return self.task.confidence(self.outputs)

    @property
    def surprises(self) -> np.ndarray:
        """Each row's loss, less the chance of a mistake that the model itself gave."""
        return self.losses - (1 - self.confidence)

    def beats_a_constant_guess(self, clear: float = CLEAR) -> bool:
        """Whether the predictions follow the labels more closely than they would follow shuffled ones.

        It goes by ranks, so a model that finds a rare class passes even if it makes no fewer mistakes. For two classes
        it is the Mann-Whitney test of the AUC, and for values it is the test of Spearman's correlation.
        """
        from scipy import stats  # slow to import, and only a challenger is tested

        if not self.task.is_on_target(self.outputs, self.truth):
            return False
        labels = stats.rankdata(self.task.targets(torch.tensor(self.truth)), axis=0)
        ranks = stats.rankdata(self.outputs[:, : self.task.outputs], axis=0)
        ranks = ranks - ranks.mean(axis=0)
        labels = labels - labels.mean(axis=0)
        agreement = (ranks * labels).sum()
        variance_when_shuffled = ((ranks.T @ ranks) * (labels.T @ labels)).sum() / max(len(self) - 1, 1)
        return bool(agreement > clear * np.sqrt(max(variance_when_shuffled, 0)))


def balance(strata: np.ndarray) -> np.ndarray:
    """Row weights, with mean 1, under which every class counts the same."""
    _, class_of, counts = np.unique(strata, return_inverse=True, return_counts=True)
    return (len(strata) / len(counts) / counts)[class_of]


def is_clearly_positive(differences: np.ndarray, groups: np.ndarray | None = None) -> bool:
    """Whether the whole 95% interval of the mean of these paired differences is above zero."""
    one_repeat = np.tile(differences, (2, 1))  # the rows are the only source of noise
    return len(differences) > 1 and estimate(one_repeat, groups).low > 0


def is_clearly_larger(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first values have the larger mean beyond noise. They come from different rows than the second."""
    noise = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return bool(first.mean() - second.mean() > CLEAR * noise)
