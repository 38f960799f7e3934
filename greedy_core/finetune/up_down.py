"""The DBN's up-down algorithm: wake-sleep in the directed layers, and contrastive divergence in the top RBM."""

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..generative.dbm import Clamp
from ..generative.dbn import BeliefNet
from ..generative.source import convolutional_rbms, dense_rbms
from ..learners.base import LayerSettings
from ..stack import Stack, transform
from ..task.base import Task
from ..task.labels import Labels
from ..training.session import Session
from .base import Tuned
from .shared.joint import JointSettings, JointStep, usable, with_class_shares

CLASS_MEAN_ROWS = 5000
EVERY_ROW = 1e-3  # counts at least this much for each class, so that no mean is empty


class UpDownSettings(JointSettings):
    version: ClassVar[int] = 2
    takes_tags: ClassVar[bool] = False

    kind: Literal["up_down"]
    persistent: bool = True  # false: the top chain restarts from each batch, which is no way to learn to sample
    discriminative: float = Field(30, ge=0, le=10_000)  # the weight of log P(label | features) in the top RBM

    def compose(self, stack: Stack) -> BeliefNet:
        return BeliefNet.of(dense_rbms(stack.layers))

    def frozen_depth(self, layers: Sequence[LayerSettings]) -> int:
        depth = len(list(takewhile(lambda layer: layer.convolutional and layer.generative, layers)))
        if depth == len(layers):
            raise InputError(
                "finetune: `up_down` tunes the dense RBMs above the convolutional ones, and there are none. "
                "Add one with no `patch`, or fine-tune with `linear`."
            )
        return depth

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        labels = usable(labels)
        task = labels.task if labels else None
        depth = self.frozen_depth([layer.settings for layer in stack.layers])
        dense = Stack(stack.layers[depth:])
        with TemporaryDirectory() as folder:
            for number, layer in enumerate(stack.layers[:depth]):
                data = transform(layer, data, seed=seed, folder=Path(folder, str(number)))
            weights = self.train_jointly(UpDownStep, dense, data, labels, seed, session)
            dbn = TunedDBN(self, dense, task, weights)
            weights = with_class_shares(dbn, data).weights
            if depth and task and task.classes:
                weights |= {"class_means": dbn.top_means_by_class(data)}
        return self.restore(stack, task, weights)

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return TunedDBN(self, stack, task, tensors)


class TunedDBN(Tuned):
    """A deep belief network whose top RBM also models the target, if there were labels.

    Its `net` is the dense part, which lies on any convolutional layers.
    """

    @cached_property
    def net(self) -> BeliefNet:
        return self.settings.net(self.stack, self.task).with_tensors(self.weights)

    @cached_property
    def convolutions(self) -> Stack:
        return Stack(tuple(convolutional_rbms(self.stack.layers)), self.stack.runs_on)

    def predict(self, features: Tensor) -> Tensor:
        """Predict by comparing the top RBM's free energy with each target in turn."""
        if not self.predicts:
            return super().predict(features)
        return self._predict_from(self.net.encode(self.convolutions.encode(features)))

    def top_means_by_class(self, pooled: Dataset) -> Tensor:
        """The mean input of the top RBM over the rows that it puts in each class, as [classes, width]."""
        below = self.net.encode(pooled.sample(CLASS_MEAN_ROWS))
        shares = self._predict_from(below) + EVERY_ROW
        return (shares / shares.sum(dim=0)).T @ below

    def _predict_from(self, below: Tensor) -> Tensor:
        machine = self.net.machine
        return machine.log_weight_by_target(below).softmax(dim=1) @ machine.targets

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        machine = self.net.machine
        pooled = self.convolutions.encode(features, depth)
        dense_depth = None if depth is None else max(0, depth - len(self.convolutions.layers))
        below = self.net.encode(pooled, dense_depth)
        if dense_depth is not None and dense_depth <= len(self.net.directed):
            return below
        total = below @ machine.weights[0].T + machine.biases[1]
        if self.predicts:
            total = total + self._predict_from(below) @ machine.weights[1]
        return total.sigmoid()

    def reconstruct(self, features: Tensor) -> Tensor:
        machine = self.net.machine
        values = machine.units[0].mean(self.encode(features) @ machine.weights[0] + machine.biases[0])
        for layer in reversed(self.net.directed):
            values = layer.below.mean(layer.down(values))
        return self.convolutions.decode(values)


class UpDownStep(JointStep):
    """Recognises the batch upward, trains the top RBM on the result, and dreams downward from that RBM's chains."""

    settings: UpDownSettings

    @cached_property
    def label_weight(self) -> float:
        """The label term is a mean over the labelled rows, so scarce labels each count for more."""
        scarcity = len(self.labels.values) / len(self.labels.known) if self.labels else 1
        return self.settings.discriminative * min(scarcity, self.batch_size)

    def gradients(self, batch: Tensor, target: Clamp | None) -> Tensor:
        recognised = self._recognise(batch)
        reconstructions = self.wake(recognised)
        hidden, fantasy = self.top(recognised[-1], target)
        # Recognition must learn from what it will see: where the data holds grey levels, so do the dreams.
        _, binary, _ = self.net.visible.layout.split(batch)
        has_grey_levels = bool(binary.frac().any())
        self.sleep(self._dream(fantasy, has_grey_levels))
        if reconstructions:
            return reconstructions[0]
        machine = self.net.machine
        return machine.units[0].mean_(hidden @ machine.weights[0], machine.biases[0], self.kernels)

    def _recognise(self, batch: Tensor) -> list[Tensor]:
        """Sample each layer from the one below. The states are listed from the input upward."""
        states = [batch]
        for layer in self.net.directed:
            states.append(layer.above.draw_(states[-1] @ layer.weight.T, layer.bias, self.kernels))
        return states

    def _dream(self, fantasy: Tensor, has_grey_levels: bool) -> list[Tensor]:
        """Sample each layer from the one above. The states are listed from the input upward."""
        states = [fantasy]
        for index, layer in reversed(list(enumerate(self.net.directed))):
            settle = layer.below.mean_ if has_grey_levels and index == 0 else layer.below.draw_
            states.insert(0, settle(states[0] @ layer.decoder, layer.visible_bias, self.kernels))
        return states

    def wake(self, states: list[Tensor]) -> list[Tensor]:
        """Teach the generative weights to predict each recognised layer from the one above. Give the predictions."""
        predictions = []
        for layer, out, below, above in zip(self.net.directed, self.ascent.directed, states, states[1:], strict=False):
            predictions.append(layer.below.mean_(above @ layer.decoder, layer.visible_bias, self.kernels))
            error = below - predictions[-1]
            torch.mm(above.T, error, out=out.decoder)
            self.kernels.column_sums(error, out.visible_bias)
        return predictions

    def sleep(self, states: list[Tensor]) -> None:
        """Teach the recognition weights to predict each dreamt layer from the one below."""
        for layer, out, below, above in zip(self.net.directed, self.ascent.directed, states, states[1:], strict=False):
            error = above - layer.above.mean_(below @ layer.weight.T, layer.bias, self.kernels)
            torch.mm(error.T, below, out=out.weight)
            self.kernels.column_sums(error, out.bias)

    def top(self, visible: Tensor, target: Clamp | None) -> tuple[Tensor, Tensor]:
        """Fill in the top RBM's gradients. Give its hidden means for the data, and the visible state of its chains."""
        machine = self.net.machine
        kernels = self.kernels
        hidden = visible @ machine.weights[0].T  # the units' input for now; it is turned into their means in place
        data = [visible, hidden]
        if target:
            totals, posterior = self._try_each_target(hidden)
            guesses = self._draw_targets(posterior)
            data.append(target.apply(guesses).to(visible.dtype))
            hidden.addmm_(data[2], machine.weights[1])

        hidden_sample = torch.empty_like(hidden)
        kernels.sigmoid_sample(hidden, machine.biases[1], hidden_sample)
        model = self.fantasies([visible, hidden_sample, *data[2:]], self.settings.persistent)
        machine.contrast(data, model, self.ascent.machine, kernels)
        if target and self.label_weight:
            self._discriminate(data, totals.sigmoid_(), posterior, self.label_weight * target.known)
        return hidden, model[0]

    def _try_each_target(self, from_visible: Tensor) -> tuple[Tensor, Tensor]:
        """Give the hidden units' input with each target, as [rows, targets, units], and P(target | visible)."""
        machine = self.net.machine
        options = machine.targets
        totals = (from_visible + machine.biases[1])[:, None] + options @ machine.weights[1].float()
        own = options @ machine.biases[2] - machine.units[2].base_energy(options)
        posterior = (softplus(totals).sum(dim=2) + own).softmax(dim=1)
        return totals, posterior

    def _draw_targets(self, posterior: Tensor) -> Tensor:
        """Draw one target for each row, with the chances in `posterior`."""
        boundaries = posterior.cumsum(dim=1)[:, :-1]
        chosen = (boundaries < self.kernels.uniform((len(posterior), 1))).sum(dim=1)
        return self.net.machine.targets[chosen]

    def _discriminate(self, data: list[Tensor], hidden: Tensor, posterior: Tensor, weights: Tensor) -> None:
        """Add the exact gradient of Σ weights × log P(target | visible). `hidden` is P(h | visible, each target)."""
        visible, seen_hidden, seen_target = data
        out = self.ascent.machine
        options = self.net.machine.targets
        shares = weights * posterior
        seen = weights * seen_hidden
        error = seen - torch.bmm(shares[:, None], hidden)[:, 0]
        out.weights[0].addmm_(error.to(self.dtype).T, visible)
        out.biases[1].add_(error.sum(dim=0))
        expected = torch.einsum("rt,rtu->tu", shares, hidden)  # [targets, units]
        out.weights[1].add_(seen_target.float().T @ seen - options.T @ expected)
        out.biases[2].add_((weights * seen_target - shares @ options).sum(dim=0))
