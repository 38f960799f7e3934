"""Settings for every kind of learner and fine-tuner. The kinds come from the spec's unions, so none can be missed."""

from typing import get_args

from greedy_core.finetune import TunerSpec
from greedy_core.learners import LayerSpec
from greedy_core.learners.embedding import EmbeddingSettings


def members(union):
    """The union's settings classes, by their `kind`."""
    classes = get_args(get_args(union)[0])
    return {get_args(settings.model_fields["kind"].annotation)[0]: settings for settings in classes}


# These read texts or photos and take no steps, so they have a contract of their own. So has `multiscale`.
EMBEDDINGS = [kind for kind, settings in members(LayerSpec).items() if issubclass(settings, EmbeddingSettings)]


def every_kind(union, variants):
    """The variants, then the default settings of each kind that has none."""
    listed = {options["kind"] for options in variants}
    return variants + [{"kind": kind} for kind in members(union) if kind not in {*listed, *EMBEDDINGS, "multiscale"}]


def name_of(options):
    return ",".join(f"{key}={value}" for key, value in options.items()).removeprefix("kind=")


LEARNERS = every_kind(
    LayerSpec,
    [
        {"kind": "rbm"},
        {"kind": "rbm", "persistent": True, "gibbs_steps": 2, "binarize": True},
        {"kind": "rbm", "temperatures": 3},
        {"kind": "rbm", "hidden": "rectified", "learning_rate": 0.01},
        {"kind": "rbm", "hidden": "linear", "learning_rate": 0.01},
        {"kind": "rbm", "centring": True, "sparsity": 0.3, "optimizer": "sgd"},
        {"kind": "autoencoder", "learning_rate": 0.02},
        {"kind": "autoencoder", "tied": False, "noise": "swap", "activation": "relu", "learning_rate": 0.02},
        {"kind": "autoencoder", "noise": "gaussian", "contraction": 0.1, "sparsity": 0.3, "learning_rate": 0.02},
        {"kind": "sparse_coding", "iterations": 10},
        {"kind": "supervised", "learning_rate": 0.02},
    ],
)
TUNERS = every_kind(
    TunerSpec,
    [
        {"kind": "backprop", "epochs": 10},
        {"kind": "backprop", "epochs": 10, "dropout": 0.1, "adversarial": 0.1, "validation_fraction": 0.5},
        {"kind": "linear"},
        {"kind": "semi_supervised", "epochs": 20, "batch_size": 60, "learning_rate": 0.01},
        {"kind": "autoencoder", "epochs": 20, "learning_rate": 0.01},
        {"kind": "up_down", "epochs": 20, "batch_size": 30},
        {"kind": "dbm", "epochs": 5, "predictor": {"epochs": 20}},
        {"kind": "dbm", "epochs": 5, "predictor": {"epochs": 20, "posterior": False}},
    ],
)
