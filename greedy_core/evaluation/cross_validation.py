"""A score with no test rows: each labelled row is predicted by a model that was fitted without its label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import safetensors.numpy
import torch

from ..datasets.dataset import Dataset
from ..datasets.labels import Labels
from ..datasets.split import draw_labels
from ..datasets.target import Target
from ..errors import Diverged
from ..finetune import fine_tune
from ..finetune.base import TunerSettings
from ..learners.base import LayerSettings
from ..stack import Output, pretrain
from ..training.optimiser import Training
from ..training.session import Session
from .baselines import Predictor, fit_baseline
from .comparison.verdict import METHODS
from .effort import Effort
from .intervals import error_rate, root_mean
from .scored import Scored

VERSION = 1  # raise it when the same folds would give other predictions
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

    def scored(self, labels: Labels, target: Target, method: str = MODEL) -> Scored:
        return scored_in_units(self.outputs[method], labels.values.numpy()[self.rows], target)

    def best_rival(self, labels: Labels, target: Target) -> str:
        rivals = sorted(self.outputs.keys() - {MODEL, CONSTANT})
        return min(rivals, key=lambda rival: self.scored(labels, target, rival).error)

    def metrics(self, labels: Labels, target: Target) -> dict[str, float]:
        """The error or the RMSE with its 95% interval, beside a constant guess's and the best rival's."""
        model = self.scored(labels, target)
        losses = np.where(self.folds == np.unique(self.folds)[:, None], model.losses, np.nan)  # [folds, rows]
        if len(losses) == 1:  # the rows are then the only noise that shows
            losses = np.tile(losses, (2, 1))
        groups = None if labels.groups is None else labels.groups.numpy()[self.rows]
        found = error_rate(losses, groups) if model.has_classes else root_mean(losses, groups)
        name = f"cv_{model.metric}"
        metrics = {
            name: found.mean,
            f"{name}_low": found.low,
            f"{name}_high": found.high,
            f"{name}_constant": self.scored(labels, target, CONSTANT).error,
            f"{name}_rival": self.scored(labels, target, self.best_rival(labels, target)).error,
        }
        if model.has_classes:
            metrics["cv_balanced_accuracy"] = 1 - model.balanced_error
        return metrics

    def summary(self, labels: Labels, target: Target, estimate: str) -> str:
        """The metrics in plain words. `estimate` names how they were found."""
        metrics = self.metrics(labels, target)
        name = "cv_error" if labels.classes else "cv_rmse"

        def shown(suffix: str) -> str:
            return format(metrics[name + suffix], ".1%" if labels.classes else ".4g")

        rival = METHODS[self.best_rival(labels, target)]
        return (
            f"{name} is {shown('')} (95% interval {shown('_low')} to {shown('_high')}) on {len(self.rows):,} labelled "
            f"rows. A constant guess gets {shown('_constant')}, and the best plain rival, {rival}, {shown('_rival')}. "
            f"The score comes from {estimate}."
        )


def scored_in_units(outputs: np.ndarray, values: np.ndarray, target: Target) -> Scored:
    """A network's outputs beside encoded labels, both in the user's units."""
    if target.classes:
        return Scored(outputs, values.astype(int))
    return Scored(outputs.astype(float) * target.scale + target.mean, values.astype(float) * target.scale + target.mean)


def rivals_for(labelled: int, width: int) -> tuple[str, ...]:
    """The plain methods that are quick on data of this size."""
    if labelled * width <= FOREST_CELLS:
        return ("linear", "random_forest")
    return ("linear", "boosted_trees") if width <= NARROW else ("pca_linear",)


@dataclass
class CrossValidation:
    """The layers of `shared` saw no label, so every fold uses them. Those of `upper` are trained for each fold."""

    data: Dataset
    labels: Labels
    fold_of: np.ndarray  # of each labelled row
    shared: Output
    upper: Sequence[LayerSettings]
    tuner: TunerSettings
    effort: Effort
    rivals: Sequence[str]
    seed: int

    def run(self, session: Session, progress: Callable[[str], None] = lambda line: None) -> OutOfFold:
        """Fit and score the folds. Each one is a checkpoint, so the work resumes where it stopped."""
        parts = []
        for fold in range(self.effort.fitted_folds):
            stage = f"cross-validation: fold {fold + 1}/{self.effort.fitted_folds}"
            if session.checkpoints and (saved := session.checkpoints.load(stage)):
                parts.append(OutOfFold.from_bytes(saved))
                continue
            progress(stage)
            try:
                # A session of its own: every fit names its stages alike, and would resume from another's.
                parts.append(self._fold(fold, Session(device=session.device)))
            except Diverged as error:
                raise Diverged(f"{stage}: {error}") from None
            if session.checkpoints:
                session.checkpoints.save(stage, parts[-1].to_bytes())
        return OutOfFold.joined(parts)

    def _fold(self, fold: int, session: Session) -> OutOfFold:
        held = self.labels.known[torch.from_numpy(self.fold_of == fold)]
        visible = self.labels.without(held)
        most_rows = MOST_SCORED_CELLS // (self.labels.outputs * self.effort.fitted_folds)
        held = held[:: -(-len(held) // most_rows)]

        outputs = {MODEL: self._model_outputs(visible, held, session)}
        constant = visible.subset(visible.known).targets.mean(dim=0)
        outputs[CONSTANT] = np.tile(constant.numpy(), (len(held), 1))
        budget = max(RIVAL_CELLS // self.data.layout.width, 2 * self.labels.classes, FEWEST_LABELS)
        for rival in self.rivals:
            predict = fit_baseline(rival, self.data, draw_labels(visible, budget, self.seed), seed=self.seed)
            outputs[rival] = predicted(predict, self.data.subset(held))
        return OutOfFold(held.numpy().copy(), np.full(len(held), fold), outputs)

    def _model_outputs(self, visible: Labels, held: torch.Tensor, session: Session) -> np.ndarray:
        stack = pretrain(self.upper, self.data, seed=self.seed, labels=visible, session=session, start=self.shared)
        tuner = self.tuner
        if self.effort.epochs and isinstance(tuner, Training):
            tuner = tuner.model_copy(update={"epochs": self.effort.epochs})
        # A fine-tuner that saw a held group's rows, even with no labels, would adapt to it.
        kept = self._tuning_rows[self.labels.apart_from(held)[self._tuning_rows]]
        tuned = fine_tune(tuner, stack, self.data.subset(kept), visible.subset(kept), seed=self.seed, session=session)
        return predicted(tuned.predict, self.data.subset(held))

    @cached_property
    def _tuning_rows(self) -> torch.Tensor:
        on_stride = torch.arange(self.data.rows) % self.effort.unlabelled_stride == 0
        return (on_stride | ~self.labels.values.isnan()).nonzero().flatten()


@torch.no_grad()
def predicted(predict: Predictor, data: Dataset) -> np.ndarray:
    """The outputs for every row of the data."""
    return data.outputs(predict).numpy()
