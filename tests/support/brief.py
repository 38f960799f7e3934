"""A few steps of every learner and fine-tuner, on bits and on a table: enough to reach all of their arithmetic."""

from dataclasses import dataclass
from unittest.mock import patch

import torch
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import TunerSpec, fine_tune
from greedy_core.finetune.linear import HeadSettings
from greedy_core.stack import Stack, train_layer
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training import native
from greedy_core.training.session import Session
from tests.support.boltzmann import random_rbm
from tests.support.kinds import members
from tests.support.pretend_gpu import CPU, pretend_gpu
from tests.support.toy import killed_and_resumed, layer_settings, random_rows, tuner_settings

ROWS = 70
LAYOUTS = {
    "bits": Layout(bernoulli=12),
    "table": Layout(gaussian=3, bernoulli=2, softmax=(3,), sources=(0, 1, 2, 3, 4, 5, 5, 5)),
}


def problem(name):
    """Rows, and labels for most of them: three classes for the bits, and a value for the table."""
    rows = random_rows(LAYOUTS[name], ROWS)
    labels = Labels(rows[:, 0] + rows[:, 1], numbered(3 if name == "bits" else 0))
    labels.values[::10] = torch.nan
    return Dataset.of(rows, LAYOUTS[name]), labels


@dataclass(frozen=True)
class LearnerJob:
    options: dict
    problem: str

    role = "learner"
    parse = staticmethod(layer_settings)

    def settings(self):
        settings = layer_settings(**self.options, units=6, epochs=2, batch_size=32)
        return settings.resolve(LAYOUTS[self.problem], ROWS)

    def weights(self, settings, session):
        data, labels = problem(self.problem)
        return train_layer(settings, data, seed=0, labels=labels, session=session).tensors


@dataclass(frozen=True)
class TunerJob:
    options: dict
    problem: str

    role = "fine-tuner"
    parse = staticmethod(tuner_settings)

    def settings(self):
        fields = members(TunerSpec)[self.options["kind"]].model_fields
        short = {"epochs": 2, "batch_size": 32}
        short["predictor"] = self.options.get("predictor", {}) | short
        return tuner_settings(**self.options | {name: value for name, value in short.items() if name in fields})

    def weights(self, settings, session):
        """The stack is random, so that a change to a learner changes no fine-tuner's weights."""
        data, labels = problem(self.problem)
        stack = Stack((random_rbm(data.layout, 6), random_rbm(Layout(bernoulli=6), 4, seed=1)))
        return fine_tune(settings, stack, data, labels, seed=0, session=session).tensors()


def check_on_a_gpu(job):
    """The pretend GPU draws the CPU's random numbers, so it must give the CPU's weights, and hand them back there."""
    settings = job.settings()
    expected = job.weights(settings, Session(CPU))
    with pretend_gpu() as gpu:
        session = Session()
        found = job.weights(settings, session)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert gpu.operations["cuda:1"] > 100 or not session.history
    assert not gpu.operations["cuda:0"]


def check_in_bf16_on_a_gpu(job):
    settings = job.settings()
    if "epochs" not in type(settings).model_fields or isinstance(settings, HeadSettings):
        return  # it has no loop, and so no precision or checkpoint
    with patch.object(native, "BF16_FROM", 0), pretend_gpu():
        weights, epochs = killed_and_resumed(lambda session: job.weights(settings, session), fatal=1)
    assert epochs[0].epoch == 2
    assert all(weight.device == CPU and weight.isfinite().all() for weight in weights.values())
