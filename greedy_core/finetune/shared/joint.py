"""What the two fine-tuners that train a stack as one distribution have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor

from ...datasets.dataset import Dataset
from ...errors import InputError
from ...generative.dbm import Clamp
from ...generative.dbn import BeliefNet
from ...learners.base import LayerSettings
from ...stack import Stack
from ...task.base import Task
from ...task.labels import Labels
from ...training.loop import train
from ...training.optimiser import Optimiser, Training
from ...training.session import Session
from ...training.step import Step
from ..base import Tuned, TunerSettings

SMALL = 10_000  # rows; less data gets fewer steps, which must then be larger
TARGET_RATE = 5  # the target's weights start from zero, so they learn this much faster than the pretrained ones


class JointSettings(Training, TunerSettings):
    needs_labels: ClassVar[bool] = False

    gibbs_steps: int = Field(3, ge=1, le=1000)
    weight_decay: float = Field(2e-4, ge=0, le=1000)

    @abstractmethod
    def compose(self, stack: Stack) -> BeliefNet:
        """Join the pretrained layers into the distribution that training starts from."""

    def frozen_depth(self, layers: Sequence[LayerSettings]) -> int:
        """How many of the lowest layers it leaves as they are, and takes the output of for its data."""
        return 0

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]:
        self.require_layers(layers)
        frozen = self.frozen_depth(layers)
        for number, layer in enumerate(layers[frozen:], start=frozen + 1):
            found = layer.joining_fault(first=number == 1)
            if found is None:
                continue
            fault, fix = found
            raise InputError(
                f"finetune: `{self.kind}` needs RBMs with Bernoulli units above the input, but layer {number} {fault}. "
                f"{fix}, or fine-tune with `backprop`."
            )
        return list(layers)

    def net(self, stack: Stack, task: Task | None) -> BeliefNet:
        """Compose the stack, and give its top machine units for the target if there is one."""
        net = self.compose(stack)
        return net if task is None else BeliefNet(net.directed, net.machine.with_target(task.units))

    def train_jointly(
        self, step: type["JointStep"], stack: Stack, data: Dataset, labels: Labels | None, seed: int, session: Session
    ) -> dict[str, Tensor]:
        """Train the composed stack with that kind of step, and give its weights."""
        settings = self.sized_for(data.rows)
        net = self.net(stack, labels.task if labels else None).to(session.device)
        if labels:
            mean_target = labels.given.targets.mean(dim=0)
            target_layout = net.machine.units[-1].layout
            net.machine.biases[-1].copy_(target_layout.logits_of(mean_target))
        update = step(net, settings, labels, data.rows, session.device)
        update.binarize = stack.layers[0].settings.binarize
        train(
            update,
            data,
            stage=self.kind,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            seed=seed,
            session=session,
        )
        return net.to("cpu").tensors()

    def sized_for(self, rows: int) -> Self:
        return self.sized(rows, adam=0.003 if rows < SMALL else 0.0005, sgd=0.002)


class JointStep(Step):
    """One update of the whole distribution.

    `net` holds the optimiser's working weights. `ascent` has the same shape, and holds the log-likelihood's gradients.
    """

    binarize: bool = False  # as the first layer did in pretraining

    def __init__(
        self, net: BeliefNet, settings: JointSettings, labels: Labels | None, rows: int, device: torch.device
    ) -> None:
        self.settings = settings
        self.labels = labels.to(device) if labels else None
        self.batch_size = min(rows, settings.batch_size)
        self.learning_rate = settings.learning_rate
        weights = net.tensors()
        weight_count = sum(weight.numel() for weight in weights.values())
        self.random = self.kernels = settings.kernels(device, weights=weight_count, rows=rows)
        self.dtype = self.kernels.dtype

        target = net.machine.target_tensors()
        body = {name: weight for name, weight in weights.items() if name not in target}
        quick = settings.model_copy(update={"learning_rate": (settings.learning_rate or 0) * TARGET_RATE})
        self.optimiser = Optimiser(body, settings, self.kernels)
        self.target_optimiser = Optimiser(target, quick, self.kernels)
        self.net = net.with_tensors(self.optimiser.working | self.target_optimiser.working)
        self.ascent = net.with_tensors(self.optimiser.gradients | self.target_optimiser.gradients)
        self.state = self.optimiser.state | self.target_optimiser.state | {"body_steps": self.optimiser.steps}
        self.chains = [self.kernels.empty(self.batch_size, len(bias)).zero_() for bias in net.machine.biases]
        self.state |= {f"chains/{layer}": chain for layer, chain in enumerate(self.chains)}

    def fantasies(self, start: Sequence[Tensor], persistent: bool = True) -> list[Tensor]:
        """Sample the machine's states for the model term. Persistent chains begin at `start` in the first step only."""
        rows = len(start[0])
        chains = [chain[:rows] for chain in self.chains]
        resume = persistent and int(self.optimiser.steps) > 0
        states = self.net.machine.gibbs(chains if resume else start, self.settings.gibbs_steps, self.kernels)
        return [chain.copy_(state) for chain, state in zip(chains, states, strict=True)]

    @abstractmethod
    def gradients(self, batch: Tensor, target: Clamp | None) -> Tensor:
        """Fill `ascent` with sums over the batch. Give the batch's reconstruction, for the curve."""

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        target = None
        if self.labels:
            values = self.labels.values[rows]
            targets = self.labels.task.targets(values.nan_to_num())
            target = Clamp(targets, known=~values.isnan()[:, None])
        if self.binarize:
            batch = self.net.visible.binarised(batch, self.kernels)
        reconstruction = self.gradients(batch, target)
        for optimiser in (self.optimiser, self.target_optimiser):
            optimiser.step(progress, scale=-1 / self.batch_size)
        return (reconstruction - batch).float().square().sum() / len(batch) if self.measure else None


def with_class_shares(tuned: Tuned, data: Dataset) -> Tuned:
    """Keep the share of the rows that it puts in each class. A large machine's chains can't find that by themselves."""
    if not (tuned.task and tuned.task.classes):
        return tuned
    counts = torch.stack([tuned.predict(chunk).sum(dim=0) for chunk in data.chunks()]).sum(dim=0)
    return replace(tuned, weights=tuned.weights | {"class_shares": counts / data.rows})


def usable(labels: Labels | None) -> Labels | None:
    """Give the labels, or None if no row has one."""
    return labels if labels and len(labels.known) else None
