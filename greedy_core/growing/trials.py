"""A spec that may be tried, and what came of trying it."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..evaluation.scored import Scored
from ..modalities.recipe import Settings

OUT_OF_TIME = "time ran out"
MOST_MINUTES = 7 * 24 * 60
POWERS = (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 3)  # to which probabilities are raised, to make them surer or less so


@dataclass(frozen=True)
class Candidate:
    """The parts of a spec that may change, as they would be written."""

    layers: tuple[Settings, ...]
    finetune: Settings
    disturbances: Settings | None

    @property
    def key(self) -> str:
        return json.dumps([self.layers, self.finetune, self.disturbances], sort_keys=True)

    @property
    def size(self) -> tuple[int, int]:
        return len(self.layers), sum(layer.get("units", 0) for layer in self.layers)

    @property
    def encoder(self) -> tuple[Settings, ...]:
        """Its first layer, if that is a published encoder. That is the user's own choice, and stays."""
        return self.layers[:1] if self.layers and self.layers[0]["kind"] == "hub" else ()

    def within(self, document: dict[str, Any]) -> dict[str, Any]:
        """That spec, with these parts in place of its own."""
        data = {key: value for key, value in document["data"].items() if key != "disturbances"}
        if self.disturbances is not None:
            data["disturbances"] = self.disturbances
        return document | {"data": data, "layers": list(self.layers), "finetune": self.finetune}


@dataclass(frozen=True, eq=False)
class Trial:
    """Every trial is scored on the same folds. One that has no score has a `fault`."""

    candidate: Candidate
    scored: Scored | None = None
    fault: str | None = None
    seconds: float = 0
    baselines: dict[str, float] = field(default_factory=dict)  # the errors of plain methods, if they were asked for
    class_shares: np.ndarray | None = None  # of all the rows, if the labels don't show them

    @property
    def score(self) -> Scored:
        assert self.scored is not None
        return self.scored

    @cached_property
    def row_weights(self) -> np.ndarray:
        """These make each class count by its share of all the rows."""
        if self.class_shares is None:
            return np.ones(len(self.score))
        weights = self.score.balance * self.class_shares[self.score.truth.astype(int)]
        return weights / weights.mean()

    @property
    def losses(self) -> np.ndarray:
        return self.row_weights * self.score.losses

    @property
    def error(self) -> float:
        return self.score.task.error(self.losses)

    @cached_property
    def smooth_losses(self) -> np.ndarray:
        """Each row's squared error, which shows a difference in far fewer rows than its mistakes do.

        Classes' probabilities are first made as sure as suits them best, so that a model wins by being right.
        """
        score = self.score
        targets = score.task.targets(torch.tensor(score.truth)).numpy()
        if not score.task.classes:
            return np.square(score.outputs - targets).sum(axis=1)
        raised = (score.outputs.clip(min=1e-12) ** power for power in POWERS)
        losses = (np.square(weights / weights.sum(axis=1, keepdims=True) - targets).sum(axis=1) for weights in raised)
        return min((self.row_weights * loss for loss in losses), key=np.sum)


def check_minutes(minutes: float) -> None:
    if not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"minutes is {minutes}. Give a time above 0 and up to {MOST_MINUTES:,}, such as 10.")
