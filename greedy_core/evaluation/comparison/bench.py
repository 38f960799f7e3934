"""The bench of a comparison: it fits one method in one trial, and scores it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch

from ...datasets.dataset import Dataset
from ...finetune import fine_tune
from ...finetune.backprop import BackpropSettings
from ...finetune.base import TunerSettings
from ...finetune.linear import LinearSettings
from ...learners.base import LayerSettings
from ...stack import Output, Stack, pretrain, transform, untrained
from ...task.labels import Labels
from ...training.session import Session
from ..baselines import TFIDF, Predictor, constant_guess, fit_baseline
from ..scored import Scored
from .joint_pretraining import pretrain_jointly
from .trials import Design, Trial
from .verdict import NETWORKS

SAMPLE_ROWS = 2000  # to fit a probe, and to measure training error
PROBE = LinearSettings(kind="linear", guesses=0)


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
    session: Session
    progress: Callable[[str], None]

    def run(self, method: str, trial: Trial) -> Outcome:
        """Fit and score one method. Each outcome is a checkpoint, so a comparison resumes where it stopped."""
        trials = self.design.trials
        repeat = trial.seed - trials[0].seed + 1
        stage = f"repeat {repeat}/{len(trials)}, {len(trial.labels.known):,} labels, {method}"
        return Outcome(**safetensors.numpy.load(self.session.once(stage, partial(self._outcome, stage, method, trial))))

    def _outcome(self, stage: str, method: str, trial: Trial, session: Session) -> bytes:
        predict = self._fit(method, trial, session)
        stride = math.ceil(len(trial.labels.known) / SAMPLE_ROWS)
        fitted = trial.labels.known[::stride]
        training = self._losses(predict, self._design_for(method).train.subset(fitted), trial.labels.subset(fitted))
        outcome = Outcome(self._score(predict, trial, method), training)
        self.progress(f"{stage}: {trial.labels.task.metric_title} {self.error([outcome.losses]):.4g}")
        return safetensors.numpy.save(outcome._asdict())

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
                head = fine_tune(PROBE, Stack(stack.layers[:depth]), self.design.train, labels, seed=trial.seed)
                found.append(self._score(head.predict, trial))
        return {depth: self.error(found) for depth, found in enumerate(losses)}

    def guess(self, trial: Trial) -> np.ndarray:
        return self._score(constant_guess(trial.labels), trial)

    def error(self, losses: Sequence[np.ndarray]) -> float:
        return self.design.truth.task.error(losses)

    def _design_for(self, method: str | None) -> Design:
        return self.unencoded if method == TFIDF else self.design

    def _fit(self, method: str, trial: Trial, session: Session) -> Predictor:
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
        return fine_tune(finetune, stack, data, labels, seed=seed, session=session).predict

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

    def _score(self, predict: Predictor, trial: Trial, method: str | None = None) -> np.ndarray:
        rows = trial.scored
        losses = np.full(self.design.scored.rows, np.nan)
        scored = self._design_for(method).scored
        losses[rows.numpy()] = self._losses(predict, scored.subset(rows), self.design.truth.subset(rows))
        return losses

    @torch.no_grad()
    def _losses(self, predict: Predictor, data: Dataset, truth: Labels) -> np.ndarray:
        return Scored.of(data.outputs(predict).numpy(), truth).losses


def _shaped_control(finetune: TunerSettings, method: str, layers: Sequence[LayerSettings]) -> TunerSettings:
    """`untrained` stays frozen and `scratch` is tuned end to end, whatever the spec's fine-tuner would do."""
    if method == "scratch" and not finetune.tunes_layers:
        # A head that takes no disturbances still gains from those that its layers were pretrained with.
        used = (getattr(section, "disturbances", None) for section in (finetune, *layers))
        disturbances = next(filter(None, used), None)
        finetune = BackpropSettings(
            kind="backprop", disturbances=disturbances, guesses=getattr(finetune, "guesses", None)
        )
    return finetune.with_layers_frozen(method == "untrained")
