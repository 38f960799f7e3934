"""How much cross-validation a run can afford.

The choice rests on counts of multiplications and never on a clock, so a spec gets the same score on every machine.
"""

import math
from collections import Counter
from collections.abc import Sequence

from ..config import Config
from ..finetune.base import TunerSettings
from ..finetune.shared.disturbed_copies import copy_count
from ..finetune.shared.supervision import Supervision
from ..learners.base import Layer
from ..learners.convolution import as_applied
from ..stack import Stack
from ..training.optimiser import Training
from ..training.session import Epoch
from .comparison.compare import unsupervised

MINUTE = 1e12  # about as many multiplications as one core does in that time
STEP_OVERHEAD = 1e7  # a step costs about this much, however small its network
PASSES = 4  # a training step costs about this many times as much as encoding its rows
ROWS_FOR_ONE_FOLD = 1000  # a fold of this many labels gives a narrow enough interval by itself
ENOUGH_FOLDS = 5  # with fewer, a fold's model lacks so many labels that the interval often lies above the truth


class Effort(Config):
    """Which folds are fitted, and for how long. With the defaults, all are fitted as the model itself was."""

    folds: int
    one_fold: bool = False
    epochs: int | None = None  # in place of the fine-tuner's own
    unlabelled_stride: int = 1  # the fine-tuner gets one unlabelled row in this many

    @property
    def fitted_folds(self) -> int:
        return 1 if self.one_fold else self.folds

    def describe(self, tuner: TunerSettings) -> str:
        """Name the estimate, in words that can follow "It comes from"."""
        if self.one_fold:
            return f"one held-out fold of {self.folds}, since fitting them all would take too long"
        folds = f"{self.folds}-fold cross-validation of `{tuner.kind}`"
        if self.epochs is None and self.folds < ENOUGH_FOLDS:
            return f"{folds}. Each fold trains without 1/{self.folds} of the labels, so it errs on the high side"
        if self.epochs is None:
            return folds
        cuts = f"{self.epochs:,} epochs" if self.epochs > 1 else "1 epoch"
        if self.unlabelled_stride > 1:
            cuts += f" on one unlabelled row in {self.unlabelled_stride}"
        return f"{folds}, shortened to {cuts} since full folds would take too long, so it errs on the high side"


def choose_effort(
    stack: Stack, tuner: TunerSettings, history: Sequence[Epoch], *, rows: int, labelled: int, folds: int
) -> Effort:
    """Full folds, unless they would take over a minute and more than double the run.

    `history` holds the epochs of the model's own fine-tuning. A cheaper estimate costs about as much as that did.
    """
    shared = unsupervised([layer.settings for layer in stack.layers])
    layer_work = [_layer_work(layer, labelled if layer.settings.needs_labels else rows) for layer in stack.layers]
    copies = labelled * copy_count(labelled) if stack.shaped else labelled
    fixed_work = sum(layer_work[len(shared) :]) + copies * stack.cost  # of a fold, however few its epochs
    epochs_work = 0.0
    if isinstance(tuner, Training):
        tuner_rows = labelled if isinstance(tuner, Supervision) else rows
        row_cost = stack.cost if tuner.tunes_layers else 0
        epochs_work = len(history) * (tuner_rows * PASSES * row_cost + overhead(tuner_rows, tuner))

    fold_work = fixed_work + epochs_work
    run_work = sum(layer_work[: len(shared)]) + fold_work
    if folds * fold_work <= max(MINUTE, run_work):
        return Effort(folds=folds)
    if labelled >= folds * ROWS_FOR_ONE_FOLD or fixed_work > epochs_work:
        return Effort(folds=folds, one_fold=True)
    longest_stage = max(Counter(epoch.stage for epoch in history).values())
    stride = 1 if isinstance(tuner, Supervision) else math.ceil(folds / longest_stage)
    return Effort(folds=folds, epochs=max(1, longest_stage // folds), unlabelled_stride=stride)


def _layer_work(layer: Layer, rows: int) -> float:
    """What it takes to train the layer and to compute its output."""
    settings = layer.settings
    size = as_applied(settings).size(layer.layout, rows)
    return (settings.epochs or 0) * (size.epoch_cost + overhead(rows, settings)) + rows * size.row_cost


def overhead(rows: int, settings: Training) -> float:
    """What an epoch's steps cost, apart from their products."""
    return math.ceil(rows / settings.batch_size) * STEP_OVERHEAD
