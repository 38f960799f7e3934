"""Training a chain on labelled rows, with class weights and early stopping."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from ...datasets.dataset import Dataset
from ...datasets.folds import validation
from ...disturbances.guided import adversarial
from ...disturbances.noise import Disturbance
from ...probe.kernel_ridge import linear_ridge
from ...task.labels import Labels, Targets
from ...training.chain import Chain, Dense, Link
from ...training.loop import train
from ...training.optimiser import Training
from ...training.session import Session
from ...training.step import Step

REFIT_BELOW = 10_000  # labels; with more, the validation rows add too little to pay for a second fit
HEAD_ROWS = 1500  # that the first head is fitted to
RIDGE = 0.02  # for each of them
MOST_SHARPNESS = 5  # a first head that was surer would leave the layers little to learn

ClassWeights = Literal["rare", "balanced", "none"]


class Supervision(Training):
    """The settings of every fine-tuner that trains on the labelled rows alone."""

    class_weights: ClassWeights = "rare"
    validation_fraction: float = Field(0.15, ge=0, le=0.5)
    patience: int | None = Field(None, ge=1)  # epochs without a better validation score; default: half of all
    label_smoothing: float = Field(0, ge=0, lt=1)


@dataclass(frozen=True)
class Noise:
    """What is done to each batch, so that the network can't learn the rows by heart."""

    input_dropout: float = 0
    dropout: float = 0
    radius: float = 0  # the length of the adversarial step
    disturb: Disturbance | None = None  # the data's own disturbances


def fitted_head(features: Tensor, labels: Labels) -> Dense:
    """Fit a head by ridge regression. It is useful from the start, so the layers get useful gradients."""
    sharpness = min(labels.task.sharpness, MOST_SHARPNESS)
    weight = sharpness * linear_ridge(features, labels.targets, RIDGE * len(features)).T
    prior = labels.task.units.logits_of(labels.targets.mean(dim=0))
    return Dense({"weight": weight, "bias": prior - weight @ features.mean(dim=0)})


class SupervisedStep(Step):
    def __init__(self, chain: Chain, labels: Labels, noise: Noise, settings: Supervision) -> None:
        self.chain = chain
        self.settings = settings
        self.noise = noise
        self.labels = labels.to(chain.kernels.device)
        weights = self.labels.weights(settings.class_weights)
        self.targets = Targets(self.labels, settings.label_smoothing, weights)
        self.batch_size = min(len(labels.values), settings.batch_size)
        self.random = chain.kernels
        self.dtype = chain.kernels.dtype
        self.learning_rate = settings.learning_rate
        self.state = chain.optimiser.state
        capturable = all(link.activation for link in chain.links) and not noise.disturb
        self.replayable = chain.optimiser if capturable else None

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        noise = self.noise
        if noise.disturb:
            batch = noise.disturb(batch, self.random)
        if noise.radius:
            adversarial(noise.radius, partial(self.slope, self.labels.subset(rows)))(batch, self.random)
        outputs = self.chain.learn(batch, self.targets, rows, noise.input_dropout, noise.dropout)
        self.chain.optimiser.step(progress, scale=1 / self.batch_size)
        return self.labels.subset(rows).loss(outputs).mean() if self.measure else None

    def slope(self, labels: Labels, batch: Tensor) -> Tensor:
        """Find the direction that, to first order, takes each row's prediction furthest from its label."""
        away = labels.task.away_from(labels.targets, self.chain.forward(batch))
        return self.chain.backward(away, weights=False, inputs=True).float()


class ValidatedStep(SupervisedStep):
    """Keeps the weights of the epoch with the lowest squared error on the validation rows."""

    def validate_on(self, features: Tensor, labels: Labels) -> None:
        self.held_features = features.to(self.random.device)
        self.held = labels.to(self.random.device)
        self.best = {name: weight.clone() for name, weight in self.chain.weights.items()}
        self.epoch = torch.tensor(0)
        self.best_epoch = torch.tensor(0)
        self.best_score = torch.tensor(torch.inf)
        self.state |= {f"best/{name}": weight for name, weight in self.best.items()}
        self.state |= {"epoch": self.epoch, "best_epoch": self.best_epoch, "best_score": self.best_score}

    def end_epoch(self) -> dict[str, float]:
        held = self.held
        outputs = torch.cat([self.chain.forward(part) for part in self.held_features.split(1000)])
        predictions = held.task.prediction(outputs.float())
        score = held.squared_error(predictions, self.settings.class_weights)
        self.epoch += 1
        if score < self.best_score:
            self.best_score.fill_(score)
            self.best_epoch.copy_(self.epoch)
            for name, weight in self.chain.weights.items():
                self.best[name].copy_(weight)
        task = held.task
        losses = task.losses(task.in_units(predictions.cpu().numpy()), task.in_units(held.values.cpu().numpy()))
        return {"validation_loss": float(held.loss(outputs).mean()), f"validation_{task.metric}": task.error(losses)}

    def finished(self) -> bool:
        patience = self.settings.patience or max(10, (self.settings.epochs or 0) // 2)
        return int(self.epoch - self.best_epoch) >= patience


def supervise(
    links: Sequence[Link],
    data: Dataset,
    labels: Labels,
    settings: Supervision,
    *,
    noise: Noise,
    stage: str = "fine-tune",
    seed: int,
    session: Session,
) -> dict[str, Tensor]:
    """Train the links, the last of which is the head. Give their weights."""

    def run(step: Step, rows: Tensor, stage: str, settings: Supervision) -> None:
        subset = data.subset(rows)
        train(
            step,
            subset,
            stage=stage,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            seed=seed,
            session=session,
        )

    known = labels.known
    if fold := validation(labels, settings.validation_fraction, seed):
        fitting = fold.visible.known
        chain = Chain(links, settings, len(fitting), session.device)
        step = ValidatedStep(chain, labels.subset(fitting), noise, settings)
        step.validate_on(data.take(fold.held), fold.truth)
        run(step, fitting, stage, settings)
        if len(known) >= REFIT_BELOW:
            return {name: weight.cpu() for name, weight in step.best.items()}
        # Under a cosine the rate averages half its peak, so an early best epoch takes up to twice as many to match.
        best = int(step.best_epoch)
        planned = settings.epochs or 1
        epochs = min(planned, 2 * best) if settings.schedule == "cosine" else best
        stage = "refit"
        settings = settings.model_copy(update={"epochs": epochs})
    chain = Chain(links, settings, len(known), session.device)
    run(SupervisedStep(chain, labels.given, noise, settings), known, stage, settings)
    return chain.trained()
