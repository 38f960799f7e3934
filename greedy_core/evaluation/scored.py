"""Predictions for labelled rows that the model didn't learn from, and what they show beyond noise."""

from dataclasses import dataclass

import numpy as np

from .intervals import estimate

# How many standard errors count as clear: luck gets that far once in a hundred tries.
CLEAR = 2.33
# Folds train on each other's labels, so their predictions agree with the labels by luck more often than a test's do.
CLEAR_OUT_OF_FOLD = 3.0


@dataclass(frozen=True)
class Scored:
    """Each row's prediction beside its label."""

    outputs: np.ndarray  # [rows, classes] probabilities, or [rows, 1] values in the user's units
    truth: np.ndarray  # [rows]: a value, or a class's index; −1 is a class that the model doesn't know
    groups: np.ndarray | None = None  # rows that share one are right or wrong together

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def has_classes(self) -> bool:
        return self.outputs.shape[1] > 1

    @property
    def metric(self) -> str:
        return "error" if self.has_classes else "rmse"

    def subset(self, rows: np.ndarray) -> "Scored":
        return Scored(self.outputs[rows], self.truth[rows], None if self.groups is None else self.groups[rows])

    @property
    def losses(self) -> np.ndarray:
        """Each row's squared error; for classes, 1 for a mistake and otherwise 0."""
        if self.has_classes:
            return (self.outputs.argmax(axis=1) != self.truth).astype(float)
        return np.square(self.outputs[:, 0].astype(float) - self.truth)

    @property
    def error(self) -> float:
        """The share of mistakes, or the RMSE."""
        mean = float(self.losses.mean())
        return mean if self.has_classes else mean**0.5

    @property
    def balance(self) -> np.ndarray:
        """Row weights, with mean 1, under which every class counts the same."""
        if not self.has_classes:
            return np.ones(len(self))
        _, class_of, counts = np.unique(self.truth, return_inverse=True, return_counts=True)
        return (len(self) / len(counts) / counts)[class_of]

    @property
    def balanced_error(self) -> float:
        return float((self.losses * self.balance).mean())

    @property
    def confidence(self) -> np.ndarray:
        """The chance that the model gave its own answer. A value comes with no doubt."""
        return self.outputs.max(axis=1) if self.has_classes else np.ones(len(self))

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

        if self.has_classes:
            labels = (self.truth[:, None] == np.arange(self.outputs.shape[1])).astype(float)
        elif self.error < self.truth.std():
            labels = stats.rankdata(self.truth)[:, None]
        else:
            return False
        ranks = stats.rankdata(self.outputs, axis=0)
        ranks = ranks - ranks.mean(axis=0)
        labels = labels - labels.mean(axis=0)
        agreement = (ranks * labels).sum()
        variance_when_shuffled = ((ranks.T @ ranks) * (labels.T @ labels)).sum() / max(len(self) - 1, 1)
        return bool(agreement > clear * np.sqrt(max(variance_when_shuffled, 0)))


def is_clearly_positive(differences: np.ndarray, groups: np.ndarray | None = None) -> bool:
    """Whether the whole 95% interval of the mean of these paired differences is above zero."""
    one_repeat = np.tile(differences, (2, 1))  # the rows are the only source of noise
    return len(differences) > 1 and estimate(one_repeat, groups).low > 0


def is_clearly_larger(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first values have the larger mean beyond noise. They come from different rows than the second."""
    noise = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return bool(first.mean() - second.mean() > CLEAR * noise)
