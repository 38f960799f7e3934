"""What a comparison measured, and what can honestly be concluded from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...task.base import Task
from ...task.intervals import Estimate, estimate
from ...task.labels import Labels
from ..scored import balance

METHODS = {
    "pretrained": "the pretrained network",
    "scratch": "the network from scratch",
    "untrained": "the same layers, untrained and frozen",
    "joint": "the jointly pretrained network",
    "linear": "a linear model",
    "encoder_linear": "the published encoder with a linear model",
    "tfidf_linear": "TF-IDF with a linear model",
    "pca_linear": "PCA with a linear model",
    "random_kernels": "MiniRocket's features with a ridge model",
    "random_forest": "a random forest",
    "boosted_trees": "boosted trees",
    "catboost": "CatBoost",
}

NETWORKS = ("pretrained", "scratch")  # the two that the verdict is about

Verdict = Literal["helps", "hurts", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    """Every method's losses on the same rows, and the conclusions that follow from them.

    Losses are [repeats, scored rows], with NaN where a row wasn't scored.
    """

    losses: dict[str, np.ndarray]
    guess: np.ndarray  # the losses of always answering the commonest class, or the mean
    truth: Labels  # of the scored rows
    training_errors: dict[str, np.ndarray]  # [repeats], on the rows that each method was fitted to
    labels: int  # in each repeat
    cross_validated: bool
    by_labels: dict[str, dict[int, float]]
    by_depth: dict[str, dict[int, float]]
    notes: list[str]

    @property
    def task(self) -> Task:
        return self.truth.task

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.truth.groups is None else self.truth.groups.numpy()

    def error(self, method: str) -> Estimate:
        return self.task.interval(self.losses[method], self.groups)

    def difference(self, method: str, other: str) -> Estimate:
        """Estimate the error of `method` less that of `other`, paired by repeat and by row."""
        return self.task.difference(self.losses[method], self.losses[other], self.groups)

    def errors_by_repeat(self, method: str) -> list[float]:
        return [self.task.error(losses) for losses in self.losses[method]]

    def more_figures(self, method: str) -> dict[str, float]:
        """Shares that are given beside the error."""
        return (
            {"balanced_accuracy": float(1 - np.nanmean(self.losses[method] * self._balance))}
            if self.task.classes
            else {}
        )

    def learned(self, method: str) -> bool:
        """Whether it clearly beats a constant guess, with either the rows or the classes weighted equally."""
        gain = self.guess - self.losses[method]
        return estimate(gain, self.groups).low > 0 or estimate(gain * self._balance, self.groups).low > 0

    @cached_property
    def verdict(self) -> Verdict:
        difference = self.difference("pretrained", "scratch")
        # Overfitting less than another network is no help while nothing has been learned.
        if difference.high < 0 and self.learned("pretrained"):
            return "helps"
        return "hurts" if difference.low > 0 else "inconclusive"

    @cached_property
    def best(self) -> str:
        """The method with the lowest error; of equals, one that needs no pretraining."""
        return min(self.losses, key=lambda method: (self.error(method).mean, method in ("pretrained", "joint")))

    def result(self) -> dict[str, Any]:
        """Give the comparison as plain data, for JSON."""
        methods = {}
        for method in self.losses:
            error = self.error(method)
            difference = self.difference(method, "pretrained")
            methods[method] = {
                "error": error.mean,
                "interval": [error.low, error.high],
                "difference": difference.mean,
                "difference_interval": [difference.low, difference.high],
                **self.more_figures(method),
            }
        repeats, rows = self.guess.shape
        return {
            "verdict": self.verdict,
            "best": self.best,
            "summary": self.summary(),
            "metric": self.task.metric,
            "methods": methods,
            "repeats": repeats,
            "labels": self.labels,
            "scored_rows": rows,
            "cross_validated": self.cross_validated,
            "notes": self.notes,
        }

    def summary(self) -> list[str]:
        """Say in plain words what the verdict is, by how much, and which method to use."""
        headline = "Inconclusive" if self.verdict == "inconclusive" else f"Pretraining {self.verdict} on this data"
        return [f"{headline}.", self._how_much(), self._advice()]

    def _how_much(self) -> str:
        mean, low, high = map(self.task.written_change, self.difference("pretrained", "scratch"))
        metric = self.task.metric_title[0].upper() + self.task.metric_title[1:]
        unit = " points" if self.task.is_share else ""
        sentence = (
            f"{metric} is {self.task.written(self.error('pretrained').mean)} with pretraining and "
            f"{self.task.written(self.error('scratch').mean)} without: "
            f"a change of {mean}{unit} (95% interval {low} to {high})."
        )
        if self.verdict != "inconclusive":
            return sentence
        if not self.learned("pretrained"):
            return f"{sentence} The pretrained network isn't clearly better than a constant guess."
        return f"{sentence} That could be luck; more repeats or more scored rows would narrow it."

    def _advice(self) -> str:
        best = f"{METHODS[self.best]} ({self.task.written(self.error(self.best).mean)})"
        if not any(map(self.learned, self.losses)):
            return (
                f"No method clearly beats a constant guess, not even the best, {best}. "
                "Check that the labels line up with the rows, or get more of them."
            )
        close = [
            METHODS[method]
            for method in sorted(self.losses, key=lambda method: self.error(method).mean)
            if method != self.best and self.difference(method, self.best).low <= 0
        ]
        if not close:
            return f"Use {best}: every other method is clearly worse."
        return f"Use {best}, which had the lowest error. Within the noise of it: {', '.join(close)}."

    @cached_property
    def _balance(self) -> np.ndarray:
        return balance(self.truth.strata.numpy())
