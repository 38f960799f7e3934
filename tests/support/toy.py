"""Small problems and settings for the core's tests."""

import itertools

import torch
from pydantic import TypeAdapter

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import TunerSpec
from greedy_core.learners import LayerSpec
from greedy_core.randomness import Random
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.chain import Dense
from greedy_core.training.session import Session

_LAYER, _TUNER = TypeAdapter(LayerSpec), TypeAdapter(TunerSpec)


def layer_settings(kind, units, **options):
    return _LAYER.validate_python({"kind": kind, "units": units, **options})


def tuner_settings(kind, **options):
    return _TUNER.validate_python({"kind": kind, **options})


def random_layer(kind, units, layout, scale=0.7, **options):
    """A layer whose every tensor is random, so that no term of a formula is hidden by a zero."""
    random, settings = Random(1), layer_settings(kind, units, **options).resolve(layout, 100)
    layer = settings.initial(layout, random_rows(layout, 20), random, None)
    return layer.with_tensors({name: scale * random.normal(t.shape) for name, t in layer.tensors.items()})


def random_head(inputs, outputs):
    return Dense({"weight": Random(0).normal((outputs, inputs)) / 10, "bias": torch.zeros(outputs)})


def random_rows(layout, rows, seed=2):
    return layout.sample(torch.zeros(rows, layout.width), Random(seed))


def all_states(bits):
    return torch.tensor(list(itertools.product([0.0, 1.0], repeat=bits)))


def prototypes(rows=300, seed=0):
    """Three 24-bit patterns with a tenth of their bits flipped, and which pattern each row is."""
    patterns, random = Random(0).bernoulli(torch.full((3, 24), 0.5)), Random(seed + 1)
    classes = random.integers(3, [rows])
    features = (patterns[classes] - random.bernoulli(torch.full((rows, 24), 0.1))).abs()
    return Dataset.of(features, Layout(bernoulli=24)), Labels(classes.float(), numbered(3))


class Killed(Exception):
    pass


class Checkpoints(dict):
    """Keeps checkpoints in memory, and dies just after storing the one numbered `fatal`."""

    def __init__(self, fatal=None):
        self.fatal, self.saves = fatal, 0

    def __bool__(self):
        return True

    def load(self, stage):
        return self.get(stage)

    def save(self, stage, content):
        self[stage] = content
        self.saves += 1
        if self.saves == self.fatal:
            raise Killed


def killed_and_resumed(job, fatal):
    """Run job(session) until that checkpoint, then again. Give its result and the epochs of the second try."""
    checkpoints, epochs = Checkpoints(fatal), []
    try:
        job(Session(checkpoints=checkpoints, checkpoint_seconds=0))
    except Killed:
        return job(Session(checkpoints=checkpoints, checkpoint_seconds=0, on_epoch=epochs.append)), epochs
    raise AssertionError("the job ended before it could be killed")
