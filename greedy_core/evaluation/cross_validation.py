"""A score with no test rows: each labelled row is predicted by a model that was fitted without its label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy
import torch

from ..datasets.dataset import Dataset
from ..datasets.folds import Fold
from ..datasets.split import draw_labels
from ..features.layout import Layout
from ..finetune import fine_tune
from ..finetune.base import TunerSettings
from ..learners.base import LayerSettings
from ..modalities import modality_of
from ..stack import Encoded, Output, pretrain
from ..task.labels import Labels
from ..training.optimiser import Training
from ..training.session import Session
from .baselines import Predictor, constant_guess, fit_baseline
from .comparison.verdict import METHODS
from .effort import Effort
from .scored import Scored

VERSION = 2  # raise it when the same folds would give other predictions
FEWEST_LABELS = 5
MOST_SCORED_CELLS = 4_000_000  # rows × classes that are kept of all the folds' predictions
FOREST_CELLS = 200_000  # labels × features; beyond this, forests would take longer than most runs
NARROW = 100  # features
RIVAL_CELLS = 4_000_000  # a rival is fitted to no more labels × features than this
MODEL = "model"
CONSTANT = "constant"


@dataclass(frozen=True)
class OutOfFold:
    """What each method predicted for the rows of the folds."""

    rows: np.ndarray  # the positions of the scored rows among the training rows
    folds: np.ndarray
    outputs: dict[str, np.ndarray]  # by method, as [rows, outputs]; values are standardised

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({"rows": self.rows, "folds": self.folds, **self.outputs})

    @staticmethod
    def from_bytes(content: bytes) -> "OutOfFold":
        arrays = safetensors.numpy.load(content)
        return OutOfFold(arrays.pop("rows"), arrays.pop("folds"), arrays)

    @staticmethod
    def joined(parts: Sequence["OutOfFold"]) -> "OutOfFold":
        """The rows of all the parts, in the order of the training rows."""
        rows = np.concatenate([part.rows for part in parts])
        order = rows.argsort()
        folds = np.concatenate([part.folds for part in parts])
        outputs = {name: np.concatenate([part.outputs[name] for part in parts])[order] for name in parts[0].outputs}
        return OutOfFold(rows[order], folds[order], outputs)

    def scored(self, labels: Labels, method: str = MODEL) -> Scored:
        return Scored.of(self.outputs[method], labels.subset(torch.tensor(self.rows)))

    def best_rival(self, labels: Labels) -> str:
        rivals = sorted(self.outputs.keys() - {MODEL, CONSTANT})
        return min(rivals, key=lambda rival: self.scored(labels, rival).error)

    def metrics(self, labels: Labels) -> dict[str, float]:
        """The task's metric with its 95% interval, beside a constant guess's and the best rival's."""
        model = self.scored(labels)
        losses = np.where(self.folds == np.unique(self.folds)[:, None], model.losses, np.nan)  # [folds, rows]
        if len(losses) == 1:  # the rows are then the only noise that shows
            losses = np.tile(losses, (2, 1))
        found = labels.task.interval(losses, model.groups)
        name = f"cv_{model.metric}"
        metrics = {
            name: found.mean,
            f"{name}_low": found.low,
            f"{name}_high": found.high,
            f"{name}_constant": self.scored(labels, CONSTANT).error,
            f"{name}_rival": self.scored(labels, self.best_rival(labels)).error,
        }
        others = labels.task.metrics(model.outputs, model.truth)
        return metrics | {f"cv_{name}": others[name] for name in ("balanced_accuracy", "micro_f1") if name in others}

    def summary(self, labels: Labels, estimate: str) -> str:
        """The metrics in plain words. `estimate` names how they were found."""
        metrics = self.metrics(labels)
        name = f"cv_{labels.task.metric}"

        def shown(suffix: str) -> str:
            return format(metrics[name + suffix], ".1%" if labels.task.is_share else ".4g")

        rival = METHODS[self.best_rival(labels)]
        return (
            f"{name} is {shown('')} (95% interval {shown('_low')} to {shown('_high')}) on {len(self.rows):,} labelled "
            f"rows. A constant guess gets {shown('_constant')}, and the best plain rival, {rival}, {shown('_rival')}. "
            f"The score comes from {estimate}."
        )


def rivals_for(labelled: int, layout: Layout) -> tuple[str, ...]:
    """The plain methods that are quick on data of this size."""
    if strongest := modality_of(layout).own_baseline(layout):
        return (strongest.name, "random_forest")
    width = layout.width
    if labelled * width <= FOREST_CELLS:
        return ("linear", "random_forest")
    return ("linear", "boosted_trees") if width <= NARROW else ("pca_linear",)


@dataclass
class CrossValidation:
    """The layers of `shared` saw no label, so every fold uses them. Those of `upper` are trained for each fold."""

    data: Dataset
    folds: Sequence[Fold]
    shared: Output
    upper: Sequence[LayerSettings]
    tuner: TunerSettings
    effort: Effort
    rivals: Sequence[str]
    seed: int

    def run(self, session: Session, progress: Callable[[str], None] = lambda line: None) -> OutOfFold:
        """Fit and score the folds. Each one is a checkpoint, so the work resumes where it stopped."""
        folds = self.folds[: self.effort.fitted_folds]
        parts = []
        for number, fold in enumerate(folds):
            stage = f"cross-validation: fold {number + 1}/{len(folds)}"
            progress(stage)
            parts.append(OutOfFold.from_bytes(session.once(stage, partial(self._fold, number, fold))))
        return OutOfFold.joined(parts)

    def _fold(self, number: int, fold: Fold, session: Session) -> bytes:
        visible = fold.visible
        most_rows = MOST_SCORED_CELLS // (visible.task.outputs * self.effort.fitted_folds)
        held = fold.held[:: -(-len(fold.held) // most_rows)]
        predictors = {MODEL: self._model(fold, session), CONSTANT: constant_guess(visible)}
        budget = max(RIVAL_CELLS // self.data.layout.width, 2 * visible.task.outputs, FEWEST_LABELS)
        for rival in self.rivals:
            predictors[rival] = fit_baseline(rival, self.data, draw_labels(visible, budget, self.seed), seed=self.seed)
        with torch.no_grad():
            outputs = {name: self.data.outputs(predict, held).numpy() for name, predict in predictors.items()}
        return OutOfFold(held.numpy().copy(), np.full(len(held), number), outputs).to_bytes()

    def _model(self, fold: Fold, session: Session) -> Predictor:
        visible = fold.visible
        stack = pretrain(self.upper, self.data, seed=self.seed, labels=visible, session=session, start=self.shared)
        tuner = self.tuner
        if self.effort.epochs and isinstance(tuner, Training):
            tuner = tuner.model_copy(update={"epochs": self.effort.epochs})
        data = Encoded(self.data, stack, self.shared.data) if stack.shaped and not self.upper else self.data
        rows = fold.tuning_rows
        rows = rows[(rows % self.effort.unlabelled_stride == 0) | ~fold.labels.values[rows].isnan()]
        tuned = fine_tune(tuner, stack, data.subset(rows), visible.subset(rows), seed=self.seed, session=session)
        return tuned.on(session.device).predict
