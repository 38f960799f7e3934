"""Joint training of a deep Boltzmann machine, then a network started from it for any labels."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from ..datasets.dataset import Dataset
from ..errors import InputError
from ..features.layout import Layout
from ..generative.dbm import Clamp, Machine
from ..generative.dbn import BeliefNet
from ..generative.source import dense_rbms
from ..learners.base import LayerSettings
from ..learners.rbm import RBM, RBMSettings
from ..stack import SAMPLE_ROWS, Stack
from ..task.base import Task
from ..task.labels import Labels
from ..training.kernels import Kernels
from ..training.session import Session
from .backprop import BackpropSettings
from .base import Tuned
from .shared.joint import JointSettings, JointStep, usable, with_class_shares

PREDICTOR = "predictor."  # starts the names of its tensors


class PredictorSettings(BackpropSettings):
    """How to train the feed-forward network that is started from the machine's weights."""

    kind: Literal["backprop"] = "backprop"
    # Left out at its default, where it would change the key of what has been stored.
    posterior: bool = Field(True, exclude_if=bool)  # whether the second hidden layer's joins the features


class DBMSettings(JointSettings):
    version: ClassVar[int] = 4  # raise it with backprop's, which trains the predictor
    takes_tags: ClassVar[bool] = False

    kind: Literal["dbm"]
    momentum: float = Field(0, ge=0, lt=1)  # with it, the weights overshoot the chains that they are chasing
    mean_field_steps: int = Field(10, ge=1, le=1000)
    predictor: PredictorSettings = PredictorSettings()

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]:
        """Have each RBM double its input to any layer that, once joined, will have a second neighbour."""
        layers = super().adapt(layers)
        if len(layers) < 2:
            raise InputError("finetune: `dbm` needs two or more layers. Add one, or fine-tune with `up_down`.")
        doublings = ["up", *["both"] * (len(layers) - 2), "down"]
        return [layer.model_copy(update={"doubling": how}) for layer, how in zip(layers, doublings, strict=True)]

    def compose(self, stack: Stack) -> BeliefNet:
        return BeliefNet((), Machine.joined(dense_rbms(stack.layers)))

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        labels = usable(labels)
        weights = self.train_jointly(DBMStep, stack, data, labels, seed, session)
        dbm = TunedDBM(self, stack, labels.task if labels else None, weights)
        if labels is None:
            return dbm
        typical_means = dbm.posterior(data.sample(SAMPLE_ROWS))
        start = dbm.unrolled(typical_means)
        known = data.subset(labels.known)
        with tempfile.TemporaryDirectory() as folder:
            spill = None if known.resident else Path(folder)
            inputs = known.map(dbm.augmented, start.layers[0].layout, spill)
            network = self.predictor.fit(start, inputs, labels.given, seed=seed, session=session)
        predictor = {PREDICTOR + name: tensor for name, tensor in network.tensors().items()}
        return with_class_shares(self.restore(stack, labels.task, weights | predictor), data)

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return TunedDBM(self, stack, task, tensors)


class TunedDBM(Tuned):
    """A jointly trained deep Boltzmann machine and, if there were labels, the network that predicts from it."""

    settings: DBMSettings

    @cached_property
    def net(self) -> BeliefNet:
        return self.settings.net(self.stack, self.task).with_tensors(self.weights)

    @cached_property
    def predictor(self) -> Tuned:
        own = {name.removeprefix(PREDICTOR): t for name, t in self.weights.items() if name.startswith(PREDICTOR)}
        return self.settings.predictor.restore(self.unrolled(), self.task, own)

    def posterior(self, features: Tensor) -> list[Tensor]:
        """Infer every layer's means by mean-field, from the input upward."""
        return self.net.machine.mean_field(features, self.settings.mean_field_steps, Kernels(features.device))

    def augmented(self, features: Tensor) -> Tensor:
        """Build the predictor's input, which is the features and any posterior of the second hidden layer."""
        if not self.settings.predictor.posterior:
            return features
        return torch.cat([features, self.posterior(features)[2]], dim=1)

    def unrolled(self, means: Sequence[Tensor] = ()) -> Stack:
        """Write one more round of mean-field as a feed-forward stack on `augmented` input.

        Where it is not among the inputs, a layer's input from above is held at its average over `means`.
        """
        machine = self.net.machine
        takes_posterior = self.settings.predictor.posterior
        first = machine.weights[0]
        if takes_posterior:
            first = torch.cat([first, machine.weights[1].T], dim=1)
        layers = []
        for index, weight in enumerate([first, *machine.weights[1 : machine.top]], start=1):
            bias = machine.biases[index]
            has_layer_above = index < len(means) - 1
            is_fed_from_above = index == 1 and takes_posterior
            if has_layer_above and not is_fed_from_above:
                bias = bias + means[index + 1].mean(dim=0) @ machine.weights[index]
            settings = RBMSettings(kind="rbm", units=len(bias))
            layout = Layout(gaussian=weight.shape[1], image=machine.units[0].layout.image)
            layers.append(RBM(settings, layout, {"weight": weight, "bias": bias}))
        return Stack(tuple(layers))

    def predict(self, features: Tensor) -> Tensor:
        if not self.predicts:
            return super().predict(features)
        return self.predictor.predict(self.augmented(features))

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        return self.posterior(features)[self.net.machine.top if depth is None else depth]

    def reconstruct(self, features: Tensor) -> Tensor:
        machine = self.net.machine
        from_above = machine.field(0, self.posterior(features))
        return machine.units[0].mean(from_above + machine.biases[0])

    def anomaly(self, features: Tensor) -> Tensor:
        """Score each row by its variational free energy."""
        return -self.net.machine.log_marginal(features, self.settings.mean_field_steps)


class DBMStep(JointStep):
    """The data term comes from mean-field, and the model term from persistent chains."""

    settings: DBMSettings

    def gradients(self, batch: Tensor, target: Clamp | None) -> Tensor:
        machine = self.net.machine
        kernels = self.kernels
        data = machine.mean_field(batch, self.settings.mean_field_steps, kernels, target)
        model = self.fantasies(data)
        machine.contrast(data, model, self.ascent.machine, kernels)
        if not self.measure:
            return batch
        return machine.units[0].mean_(machine.field(0, data), machine.biases[0], kernels)
