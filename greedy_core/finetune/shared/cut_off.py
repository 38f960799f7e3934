"""The cut-off from which a row gets a tag. It is chosen out of fold, and then folded into the outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ...datasets.dataset import Dataset
from ...datasets.folds import Fold, cross_val_predict, deal
from ...task.labels import Labels
from ...training.session import Session
from ..base import Tuned

CUT_OFF = "cut_off"  # the log-odds at which to cut, and a factor on the distance from there
FOLDS = 4
ONE_FOLD_FROM = 800  # labels
CANDIDATES = torch.linspace(-5, 3, 81)
SMOOTHING = 7  # candidates over which the F1 is averaged, since a few labels make it jagged
FACTORS = 1.25 ** torch.arange(-4.0, 7)
FLOOR = 1e-6

Fit = Callable[[Dataset, Labels, Session], Tuned]


@dataclass(frozen=True, eq=False)
class WithCutOff(Tuned):
    """`plain`, with its probabilities moved so that the best cut-off is a half."""

    plain: Tuned

    @staticmethod
    def of(plain: Tuned, cut_off: Tensor) -> "WithCutOff":
        return WithCutOff(plain.settings, plain.stack, plain.task, plain.tensors() | {CUT_OFF: cut_off}, plain)

    def on(self, device: torch.device) -> Self:
        return replace(super().on(device), plain=self.plain.on(device))

    def predict(self, features: Tensor) -> Tensor:
        middle, factor = self.weights[CUT_OFF]
        return (factor * (_log_odds(self.plain.predict(features)) - middle)).sigmoid()

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        return self.plain.encode(features, depth)


def choose_cut_off(fit: Fit, data: Dataset, labels: Labels, is_cheap: bool, seed: int, session: Session) -> Tensor:
    """The one with the best micro-F1 on labels that were hidden from `fit`. Rare tags have too few for their own."""
    folds = deal(labels, FOLDS, seed)[: FOLDS if is_cheap and len(labels.known) < ONE_FOLD_FROM else 1]
    if not folds:
        return torch.tensor([0.0, 1.0])

    def predict(fold: Fold) -> Tensor:
        def outputs(own: Session) -> bytes:
            rows = fold.tuning_rows
            tuned = fit(data.subset(rows), fold.visible.subset(rows), own)
            with torch.no_grad():
                return safetensors.torch.save({"held": data.outputs(tuned.on(own.device).predict, fold.held)})

        return safetensors.torch.load(session.once(f"cut-off {folds.index(fold) + 1}", outputs))["held"]

    outputs, truth = cross_val_predict(folds, predict)
    return best_cut_off(_log_odds(outputs).flatten(), truth.targets.flatten())


def best_cut_off(log_odds: Tensor, targets: Tensor) -> Tensor:
    if not targets.any():
        return torch.tensor([0.0, 1.0])
    scores = torch.stack([_f1(log_odds >= middle, targets) for middle in CANDIDATES])
    smoothed = torch.avg_pool1d(scores[None], SMOOTHING, 1, SMOOTHING // 2)[0]
    best = CANDIDATES[smoothed == smoothed.max()].median()  # where tags are clear, a wide range is as good
    losses = torch.stack([binary_cross_entropy_with_logits(factor * (log_odds - best), targets) for factor in FACTORS])
    return torch.stack([best, FACTORS[losses.argmin()]])


def _f1(predicted: Tensor, targets: Tensor) -> Tensor:
    return 2 * targets[predicted].sum() / (predicted.sum() + targets.sum())


def _log_odds(probabilities: Tensor) -> Tensor:
    return (probabilities + FLOOR).log() - (1 - probabilities + FLOOR).log()
