"""Training a chain on labelled rows, with class weights and early stopping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from ...datasets.dataset import Dataset
from ...datasets.labels import Labels, Targets, prediction
from ...datasets.split import spare_groups
from ...learners.base import random_weight
from ...randomness import Random, derive_seed
from ...training.chain import Chain, Dense, Link
from ...training.loop import train
from ...training.optimiser import Training
from ...training.session import Session
from ...training.step import Step
from ..perturbation import rivals_lead

VALIDATION_ROWS = range(30, 5001)  # fewer can't choose an epoch, and more are better spent on training
REFIT_BELOW = 10_000  # labels; with more, the validation rows add too little to pay for a second fit
RIDGE = 0.02  # as a share of the features' total variance
LOGIT_SCALE = 5  # turns a fit to zeros and ones into logits
RARE = 0.2  # a class is rare below this fraction of an even share


class Supervision(Training):
    """The settings of every fine-tuner that trains on the labelled rows alone."""

    class_weights: Literal["rare", "balanced", "none"] = "rare"
    validation_fraction: float = Field(0.15, ge=0, le=0.5)
    patience: int | None = Field(None, ge=1)  # epochs without a better validation score; default: half of all
    label_smoothing: float = Field(0, ge=0, lt=1)


@dataclass(frozen=True)
class Noise:
    """What is done to each batch, so that the network can't learn the rows by heart."""

    input_dropout: float = 0
    dropout: float = 0
    radius: float = 0  # the length of the adversarial step
    disturb: Callable[[Tensor, Random], Tensor] | None = None  # the data's own disturbances


NO_NOISE = Noise()


def new_head(inputs: int, outputs: int, seed: int) -> Dense:
    """Make a head with small weights, so that the first steps don't wreck the pretrained layers."""
    weight = random_weight(outputs, inputs, Random(derive_seed(seed, "head"))) / 10
    return Dense({"weight": weight, "bias": torch.zeros(outputs)})


def fitted_head(features: Tensor, labels: Labels) -> Dense:
    """Fit a head by ridge regression. It is useful from the start, so the layers get useful gradients."""
    mean = features.mean(dim=0)
    centred = (features - mean).double()
    targets = labels.targets
    prior = targets.mean(dim=0)
    kernel = centred @ centred.T  # the dual form: there are at most a few thousand rows, but any number of units
    kernel.diagonal().add_(kernel.trace() * RIDGE + 1e-6)
    row_shares = torch.linalg.solve(kernel, (targets - prior).double())
    weight = (row_shares.T @ centred).float()
    if labels.classes:
        weight = weight * LOGIT_SCALE
        prior = (prior + 1 / len(targets)).log()
    return Dense({"weight": weight, "bias": prior - weight @ mean})


def row_weights(labels: Labels, rule: str) -> Tensor:
    """Weigh each row, with a mean of 1. The rule `rare` lifts only rare classes, so that they are predicted at all."""
    if not labels.classes or rule == "none":
        return torch.ones_like(labels.values)
    classes = labels.values.long()
    counts = classes.bincount(minlength=labels.classes)
    share = counts[classes] * labels.classes / len(classes)  # 1 when the classes are even
    weights = 1 / share if rule == "balanced" else (RARE / share).clamp(min=1)
    return weights / weights.mean()


def squared_error(predicted: Tensor, labels: Labels, class_weights: str) -> float:
    """Give the loss by which choices are made on validation rows. For classes it is the Brier score."""
    errors = (predicted - labels.targets).square().sum(dim=1)
    return float((errors * row_weights(labels, class_weights)).mean())


def split_validation(labels: Labels, fraction: float, seed: int) -> tuple[Tensor, Tensor]:
    """Split the labelled rows into those to train on and those to validate on, evenly over the classes or values."""
    known = labels.known
    count = min(int(len(known) * fraction), VALIDATION_ROWS[-1])
    if count not in VALIDATION_ROWS:
        return known, known[:0]
    shuffler = torch.Generator().manual_seed(derive_seed(seed, "split"))
    if labels.groups is not None:
        values = labels.values[known].numpy()
        spared = spare_groups(labels.groups[known].numpy(), values, labels.classes, count, derive_seed(seed, "split"))
        return (known[~spared], known[spared]) if spared.sum() >= VALIDATION_ROWS[0] else (known, known[:0])
    shuffled = known[torch.randperm(len(known), generator=shuffler)]
    ordered = shuffled[labels.values[shuffled].argsort(stable=True)]
    evenly_spaced = (torch.arange(count, dtype=torch.float64) + 0.5) * len(known) / count
    held = ordered[evenly_spaced.long()]
    return known[~torch.isin(known, held)], held.sort().values


class SupervisedStep(Step):
    def __init__(self, chain: Chain, labels: Labels, noise: Noise, settings: Supervision) -> None:
        self.chain = chain
        self.settings = settings
        self.noise = noise
        self.labels = labels.to(chain.kernels.device)
        weights = row_weights(self.labels, settings.class_weights)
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
            batch.add_(self.push(batch, self.labels.subset(rows)))
        outputs = self.chain.learn(batch, self.targets, rows, noise.input_dropout, noise.dropout)
        self.chain.optimiser.step(progress, scale=1 / self.batch_size)
        return self.labels.subset(rows).loss(outputs).mean() if self.measure else None

    def push(self, batch: Tensor, labels: Labels) -> Tensor:
        """Find the step that, to first order, takes each row's prediction furthest from its label."""
        outputs = self.chain.forward(batch)
        away = rivals_lead(outputs, labels.targets) if labels.classes else (outputs - labels.targets).sign()
        slope = self.chain.backward(away, weights=False, inputs=True).float()
        return normalize(slope, eps=1e-20).mul_(self.noise.radius).to(batch.dtype)


class ValidatedStep(SupervisedStep):
    """Keeps the weights of the epoch with the lowest squared error of the predictions on the validation rows.

    For classes that is the Brier score: smoother than the error, and unlike log loss not ruled by a few rows.
    """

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
        score = squared_error(prediction(outputs, held.classes), held, self.settings.class_weights)
        self.epoch += 1
        if score < self.best_score:
            self.best_score.fill_(score)
            self.best_epoch.copy_(self.epoch)
            for name, weight in self.chain.weights.items():
                self.best[name].copy_(weight)
        metrics = {"validation_loss": float(held.loss(outputs).mean())}
        if held.classes:
            metrics["validation_error"] = float((outputs.argmax(dim=1) != held.values).float().mean())
        return metrics

    def finished(self) -> bool:
        patience = self.settings.patience or max(10, (self.settings.epochs or 0) // 2)
        return int(self.epoch - self.best_epoch) >= patience


def supervise(
    links: Sequence[Link],
    data: Dataset,
    labels: Labels,
    settings: Supervision,
    *,
    noise: Noise = NO_NOISE,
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
    fitting, held = split_validation(labels, settings.validation_fraction, seed)
    if len(held):
        chain = Chain(links, settings, len(fitting), session.device)
        step = ValidatedStep(chain, labels.subset(fitting), noise, settings)
        step.validate_on(data.take(held), labels.subset(held))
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
    run(SupervisedStep(chain, labels.subset(known), noise, settings), known, stage, settings)
    return chain.trained()
