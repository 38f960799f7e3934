"""The bench of a comparison: it fits one method in one trial, and scores it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch

from ...datasets.dataset import Dataset
from ...datasets.labels import Labels
from ...errors import Diverged
from ...finetune import fine_tune
from ...finetune.backprop import BackpropSettings
from ...finetune.base import TunerSettings
from ...learners.base import LayerSettings
from ...stack import Output, Stack, pretrain, transform, untrained
from ...training.session import Session
from ..baselines import TFIDF, Predictor, fit_baseline
from .joint_pretraining import pretrain_jointly
from .trials import Design, Trial
from .verdict import NETWORKS

SAMPLE_ROWS = 2000  # to fit a probe, and to measure training error


class Outcome(NamedTuple):
    losses: np.ndarray  # of each of the design's scored rows; NaN for those of other trials
    training_losses: np.ndarray


@dataclass
class Bench:
    """Fits and scores methods on one design, and keeps the pretraining that its trials share."""

    design: Design
    unencoded: Design  # the same, before any embedding
    layers: Sequence[LayerSettings]
    finetune: TunerSettings
    shared: Stack
    scale: float
    session: Session
    progress: Callable[[str], None]

    def run(self, method: str, trial: Trial) -> Outcome:
        """Fit and score one method. Each outcome is a checkpoint, so a comparison resumes where it stopped."""
        trials = self.design.trials
        repeat = trial.seed - trials[0].seed + 1
        stage = f"repeat {repeat}/{len(trials)}, {len(trial.labels.known):,} labels, {method}"
        checkpoints = self.session.checkpoints
        saved = checkpoints.load(stage) if checkpoints else None
        if saved:
            return Outcome(**safetensors.numpy.load(saved))
        try:
            predict = self._fit(method, trial)
        except Diverged as error:
            raise Diverged(f"{stage}: {error}") from None
        stride = math.ceil(len(trial.labels.known) / SAMPLE_ROWS)
        fitted = trial.labels.known[::stride]
        training = self._losses(predict, self._design_for(method).train.subset(fitted), trial.labels.subset(fitted))
        outcome = Outcome(self._score(predict, trial, method), training)
        if checkpoints:
            checkpoints.save(stage, safetensors.numpy.save(outcome._asdict()))
        self.progress(f"{stage}: {'error' if trial.labels.classes else 'RMSE'} {self.error([outcome.losses]):.4g}")
        return outcome

    def error_with_budget(self, method: str, trials: Sequence[Trial], budget: int) -> float:
        """Measure a method's error when each trial has only that many of its labels."""
        return self.error([self.run(method, trial.with_budget(budget)).losses for trial in trials])

    def probe(self, method: str, trials: Sequence[Trial]) -> dict[int, float]:
        """Measure a linear model's error on the frozen features at each depth."""
        self.progress(f"linear probes, {method}")
        losses: list[list[np.ndarray]] = [[] for _ in range(len(self.layers) + 1)]
        for trial in trials:
            stack = self._stack(method, trial)
            labels = trial.with_budget(SAMPLE_ROWS).labels
            for depth, found in enumerate(losses):
                predict = self._probe(Stack(stack.layers[:depth]), labels, trial.seed)
                found.append(self._score(predict, trial))
        return {depth: self.error(found) for depth, found in enumerate(losses)}

    def guess(self, trial: Trial) -> np.ndarray:
        """Score the model that always answers the commonest class, or the mean."""
        constant = trial.labels.subset(trial.labels.known).targets.mean(dim=0)
        return self._score(lambda features: constant.expand(len(features), -1), trial)

    def error(self, losses: Sequence[np.ndarray]) -> float:
        """Sum the losses up as an error rate, or for regression as an RMSE."""
        mean = np.nanmean(losses)
        return float(mean if self.design.truth.classes else mean**0.5)

    def _design_for(self, method: str | None) -> Design:
        return self.unencoded if method == TFIDF else self.design

    def _fit(self, method: str, trial: Trial) -> Predictor:
        data = self._design_for(method).train
        labels = trial.labels
        seed = trial.seed
        if method not in (*NETWORKS, "joint", "untrained"):
            return fit_baseline(method, data, labels, seed=seed)
        stack = self._stack(method, trial)
        finetune = self.finetune
        if stack.shaped and method != "pretrained":
            finetune = _shaped_control(finetune, method, self.layers)
        if trial.tuning_rows is not None:
            data = data.subset(trial.tuning_rows)
            labels = labels.subset(trial.tuning_rows)
        return fine_tune(finetune, stack, data, labels, seed=seed, session=self._session()).predict

    def _stack(self, method: str, trial: Trial) -> Stack:
        if method in ("scratch", "untrained"):
            return untrained(self.layers, self.design.train, trial.seed)
        if method == "joint":
            return self._joint
        rest = self.layers[len(self.shared.layers) :]
        data = self.design.train
        start = self._shared_output
        return pretrain(rest, data, seed=trial.seed, labels=trial.labels, session=self._session(), start=start)

    @cached_property
    def _joint(self) -> Stack:
        self.progress("pretraining all layers at once")
        seed = self.design.trials[0].seed
        return pretrain_jointly(self.layers, self.design.train, seed=seed, session=self._session())

    @cached_property
    def _shared_output(self) -> Output:
        def compute() -> Dataset:
            data = self.design.train
            for layer in self.shared.layers:
                data = transform(layer, data, seed=self.design.trials[0].seed)
            return data

        return Output(self.shared, compute)

    def _session(self) -> Session:
        # No checkpoints: every fit names its stages alike, and would resume from another's.
        return Session(device=self.session.device)

    def _probe(self, stack: Stack, labels: Labels, seed: int) -> Predictor:
        data = self.design.train.subset(labels.known)
        codes = data.map(stack.encode, stack.top.output_layout if stack.top else data.layout)
        predict = fit_baseline("linear", codes, labels.subset(labels.known), seed=seed)
        return lambda features: predict(stack.encode(features))

    def _score(self, predict: Predictor, trial: Trial, method: str | None = None) -> np.ndarray:
        rows = trial.scored
        losses = np.full(self.design.scored.rows, np.nan)
        scored = self._design_for(method).scored
        losses[rows.numpy()] = self._losses(predict, scored.subset(rows), self.design.truth.subset(rows))
        return losses

    @torch.no_grad()
    def _losses(self, predict: Predictor, data: Dataset, truth: Labels) -> np.ndarray:
        """Give each row's loss: 0 or 1 for classes, or else the squared error in the target's own units."""
        outputs = data.outputs(predict)
        answers = (outputs.argmax(dim=1) if truth.classes else outputs[:, 0]).double()
        if truth.classes:
            return (answers != truth.values).double().numpy()
        return ((answers - truth.values) * self.scale).square().numpy()


def _shaped_control(finetune: TunerSettings, method: str, layers: Sequence[LayerSettings]) -> TunerSettings:
    """`untrained` stays frozen and `scratch` is tuned end to end, whatever the spec's fine-tuner would do."""
    if method == "scratch" and not finetune.tunes_layers:
        # A head that takes no disturbances still gains from those that its layers were pretrained with.
        used = (getattr(section, "disturbances", None) for section in (finetune, *layers))
        disturbances = next(filter(None, used), None)
        finetune = BackpropSettings(kind="backprop", disturbances=disturbances, guesses=getattr(finetune, "guesses", 0))
    return finetune.with_layers_frozen(method == "untrained")
