"""The jobs whose weights are pinned: every variant in `kinds.py`, and each further path that makes weights."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.learners.convolution import as_applied
from greedy_core.randomness import Random
from greedy_core.stack import Stack, train_layer, transform, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from tests.support import brief
from tests.support.kinds import LEARNERS, TUNERS, name_of
from tests.support.pictures import stripes
from tests.support.tables import prepared
from tests.support.texts import messages
from tests.support.toy import layer_settings, random_rows, tuner_settings

ROWS = 330  # with a third unlabelled, enough labels are left to spare some for validation
SHORT = {"epochs": 2, "batch_size": 110}


def labelled(data, values, classes):
    return data, Labels(values.float().where(torch.arange(data.rows) % 3 > 0, torch.nan), numbered(classes))


def photos(rows=ROWS, classes=3):
    data, labels = stripes(rows, side=6)
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    return labelled(data.subset(order), labels.values[order], classes)


def drawn(layout, classes=2):
    """Random rows of this layout. One class is rare."""
    rows = random_rows(layout, ROWS)
    return labelled(Dataset.of(rows, layout), rows[:, :3].sum(dim=1) > 2.5, classes)


def in_groups():
    data, labels = drawn(brief.LAYOUTS["bits"])
    return data, Labels(labels.values, labels.task, torch.arange(ROWS) // 6)


def peaks():
    """Flat intensities whose neighbouring columns move together, as warps need. The class is the peak's side."""
    centres = 24 * Random(0).uniform([510, 1])
    rows = (-((torch.arange(24) - centres) ** 2) / 18).exp() * 0.9 + 0.1 * Random(1).uniform([510, 24])
    return labelled(Dataset.of(rows, Layout(bernoulli=24)), centres[:, 0] > 12, 2)


def texts():
    with TemporaryDirectory() as folder:
        table = messages(60).drop(columns="topic")
        data = prepared(Path(folder), train=table, target="urgent", types={"text": "text"}, test_fraction=0)
        return labelled(Dataset.of(data.train.head(60), data.train.layout), data.labels.values, 2)


PROBLEMS = {
    "bits": partial(drawn, brief.LAYOUTS["bits"]),
    "bits with a value": partial(drawn, brief.LAYOUTS["bits"], classes=0),
    "table with classes": partial(drawn, brief.LAYOUTS["table"]),
    "groups": in_groups,
    "peaks": peaks,
    "photos": photos,
    "few photos": partial(photos, rows=30),
    "photos with a value": partial(photos, classes=0),
    "series": partial(drawn, Layout(gaussian=36, shape=(12, 3), axes=((0, 1, 2),))),
    "long series": partial(drawn, Layout(gaussian=40, shape=(20, 2))),
    "clips": partial(drawn, Layout(gaussian=48, shape=(8, 6), spectrum=True)),
    "frames": partial(drawn, Layout(gaussian=42, shape=(7, 6), spectrum=True, centred=True)),
    "texts": texts,
}


@cache
def problem(name):
    return PROBLEMS[name]()


def random_stack(layers, data):
    """Its weights are all drawn here, so that a change to a learner changes no pin of what stands on it."""
    stack = untrained([layer_settings(**layer) for layer in layers], data, seed=0)
    random = Random(3)
    drawn_layers = []
    for layer in stack.layers:
        tensors = {name: 0.3 * random.normal(layer.tensors[name].shape) for name in sorted(layer.tensors)}
        drawn_layers.append(layer.with_tensors(tensors))
    return Stack(tuple(drawn_layers))


@dataclass(frozen=True)
class LayerPath:
    """A layer on the rows, or `above` another. A `warm` one begins from the weights of an earlier run."""

    options: dict
    problem: str
    above: dict | None = None
    warm: bool = False

    role = "learner"
    parse = staticmethod(layer_settings)

    def settings(self):
        steps = {"epochs": 1, "batch_size": 1000} if "patch" in self.options else SHORT  # a row has many patches
        settings = layer_settings(
            **{"units": 6} | ({} if self.problem in ("texts", "long series") else steps) | self.options
        )
        data = self._input()[1]
        return as_applied(settings).resolve(data.layout, data.rows)  # as the store's key has them

    def _input(self):
        raw, _ = problem(self.problem)
        below = random_stack([self.above] if self.above else [], raw)
        return below, transform(below.top, raw, seed=0) if self.above else raw

    def weights(self, settings, session):
        raw, labels = problem(self.problem)
        below, data = self._input()
        train = partial(train_layer, settings, data, labels=labels, below=below, raw=raw, session=session)
        layer = train(seed=0, start=train(seed=1) if self.warm else None)
        # What it passes upward is in no key but by its weights, so that must stay the same too.
        return layer.tensors | {"output": transform(layer, data, seed=0).head(5)}


@dataclass(frozen=True)
class TunerPath:
    """A fine-tuner `above` a stack of `depth` such layers."""

    options: dict
    problem: str
    above: dict
    depth: int = 1

    role = "fine-tuner"
    parse = staticmethod(tuner_settings)

    def settings(self):
        fields = type(tuner_settings(self.options["kind"])).model_fields
        return tuner_settings(**{name: value for name, value in SHORT.items() if name in fields} | self.options)

    def weights(self, settings, session):
        data, labels = problem(self.problem)
        if self.problem == "texts":
            stack = Stack((train_layer(layer_settings(**self.above), data, seed=0),))
        else:
            stack = random_stack([self.above] * self.depth, data)
        return fine_tune(settings, stack, data, labels, seed=0, session=session).tensors()


DENSE = {"kind": "autoencoder", "units": 32}
RBM = {"kind": "rbm", "units": 8}
PATCHES = {"kind": "autoencoder", "units": 4, "patch": 3, "pool": 2}
NGRAMS = {"kind": "ngrams", "units": 4}
ON_PHOTOS = {"shift": 0.1, "zoom": 0.2, "flip": True, "brightness": 0.2, "colour": 0.3, "noise": 0.05}
ON_SERIES = {"shift": 0.2, "zoom": 0.1, "scale": 0.2, "rotation": 0.3, "gain": 0.2, "tilt": 0.2, "mask": 0.2}
STEPPING = {"optimizer": "sgd", "schedule": "constant", "momentum": 0.5, "learning_rate": 0.02}
KINDS = dict.fromkeys(options["kind"] for options in LEARNERS)

LAYER_PATHS = [
    *(LayerPath({"kind": kind, "patch": 3, "pool": 2}, on) for kind in KINDS for on in ("photos", "series")),
    *(LayerPath({"kind": kind}, "bits", above=DENSE, warm=True) for kind in KINDS),
    LayerPath({"kind": "kmeans", "patch": 3, "normalise": False, "threshold": 0.2}, "clips", warm=True),
    LayerPath({"kind": "kmeans", "patch": 2}, "photos", above=PATCHES),
    LayerPath({"kind": "contrastive"}, "photos", above=PATCHES),
    LayerPath({"kind": "contrastive", "patch": 3}, "clips"),
    LayerPath({"kind": "contrastive", "patch": 3}, "frames"),
    LayerPath({"kind": "contrastive", "disturbances": ON_PHOTOS, "temperature": 0.5}, "photos"),
    LayerPath({"kind": "contrastive", "disturbances": ON_SERIES}, "series"),
    LayerPath({"kind": "rbm", "units": 12, "start": "transpose", "upward": "samples"}, "bits", above=RBM),
    *(LayerPath({"kind": "rbm", "doubling": way}, "bits") for way in ("up", "down", "both")),
    LayerPath({"kind": "rbm", "visible": "gaussian", "sparsity": 0.2, "sparsity_cost": 3}, "series"),
    LayerPath({"kind": "autoencoder", "noise_level": 0.1, "initial_scale": 0.3, **STEPPING}, "series"),
    LayerPath({"kind": "autoencoder", "noise": "none", "sparsity": 0.2, "sparsity_cost": 3}, "bits"),
    LayerPath({"kind": "sparse_coding", "alpha": 0.5}, "series"),
    LayerPath({"kind": "supervised", "activation": "relu", "dropout": 0.3}, "table with classes"),
    LayerPath({"kind": "rbm", "patch": 3, "pool": 4, "pooling": "probabilistic"}, "photos"),
    LayerPath({"kind": "rbm", "patch": 3, "pool": 2, "pooling": "probabilistic", "persistent": True}, "series"),
    LayerPath(NGRAMS, "texts"),
    LayerPath({"kind": "multiscale", "units": 2, "scales": 2, "parts": 2, "linear": 1}, "long series"),
]
TUNER_PATHS = [
    *(TunerPath({"kind": "linear"}, on, PATCHES) for on in ("photos", "few photos", "photos with a value")),
    *(TunerPath({"kind": "linear"}, on, PATCHES) for on in ("series", "clips", "frames")),
    *(TunerPath({"kind": "linear", "guesses": 50}, on, PATCHES) for on in ("photos", "few photos")),
    TunerPath({"kind": "linear"}, "few photos", PATCHES | {"units": 384}),  # codes wide enough for least squares
    TunerPath({"kind": "linear", "rounds": 1, "neighbours": 4}, "bits", DENSE),
    TunerPath({"kind": "linear", "guesses": 50}, "bits", DENSE),
    TunerPath({"kind": "linear", "disturbances": {"swap": 0.2}, "class_weights": "none"}, "table with classes", DENSE),
    TunerPath({"kind": "linear", "validation_fraction": 0.3, "patience": 1, "label_smoothing": 0.1}, "bits", DENSE),
    *(
        TunerPath({"kind": kind, **options}, on, above)
        for kind in ("backprop", "semi_supervised")
        for options, on, above in [
            ({}, "photos", PATCHES),
            ({"frozen": False, "learning_rate": 0.05}, "series", PATCHES),
            ({"frozen": True, "guesses": 50}, "bits", DENSE),
            ({"disturbances": ON_PHOTOS}, "photos", DENSE),
            ({}, "table with classes", DENSE),
        ]
    ),
    TunerPath({"kind": "backprop"}, "few photos", PATCHES),  # no labels can be spared to check tuning
    # Tuning beats so small a frozen layer, and is then done again on every label.
    TunerPath({"kind": "backprop", "epochs": 10, "learning_rate": 0.03}, "photos", PATCHES | {"units": 2}),
    TunerPath({"kind": "backprop"}, "groups", DENSE),
    TunerPath({"kind": "backprop", "input_dropout": 0.1, "class_weights": "balanced", **STEPPING}, "bits", DENSE),
    TunerPath(
        {"kind": "backprop", "label_smoothing": 0.1, "patience": 1}, "bits", {"kind": "sparse_coding", "units": 6}
    ),
    TunerPath({"kind": "semi_supervised"}, "peaks", DENSE),
    TunerPath({"kind": "semi_supervised"}, "bits with a value", DENSE),
    TunerPath({"kind": "semi_supervised"}, "groups", DENSE),
    TunerPath({"kind": "autoencoder"}, "bits", {"kind": "sparse_coding", "units": 6}),
    TunerPath({"kind": "semi_supervised", "warp": 0.5, "trust": 0.5, "align_classes": False}, "peaks", DENSE),
    TunerPath({"kind": "semi_supervised", "denoising": 1, "adversarial": 0.1, "consistency": 0.5}, "bits", DENSE),
    TunerPath({"kind": "semi_supervised", "taper": False, "smoother": False}, "table with classes", DENSE),
    TunerPath({"kind": "semi_supervised", "noise_level": 0.1, "dropout": 0.1}, "table with classes", DENSE),
    TunerPath({"kind": "self_training", "rounds": 1, "neighbours": 4}, "texts", NGRAMS),
    TunerPath({"kind": "self_training"}, "photos", PATCHES),
    TunerPath(
        {"kind": "self_training", "guesses": 50, "disturbances": {"noise": 0.1}, "class_weights": "balanced"},
        "bits",
        DENSE,
    ),
    TunerPath({"kind": "knn", "neighbours": 3}, "few photos", PATCHES),
    TunerPath({"kind": "autoencoder", "loss": "squared"}, "bits", DENSE),
    TunerPath({"kind": "up_down", "persistent": False, "gibbs_steps": 1, "discriminative": 0}, "bits", RBM),
    TunerPath({"kind": "dbm", "gibbs_steps": 1, "mean_field_steps": 3, "predictor": SHORT}, "bits", RBM, depth=2),
]


def _name(job):
    name = f"{job.role} {name_of(job.options)} on {job.problem}"
    if getattr(job, "above", None):
        name += f", above {name_of(job.above)}"
    return f"{name}, warm" if getattr(job, "warm", False) else name


VARIANTS = {
    _name(job): job
    for kind, variants in ((brief.LearnerJob, LEARNERS), (brief.TunerJob, TUNERS))
    for job in (kind(options, on) for options in variants for on in brief.LAYOUTS)
}
JOBS = VARIANTS | {_name(job): job for job in [*LAYER_PATHS, *TUNER_PATHS]}
