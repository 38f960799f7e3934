"""Every example spec, shrunk to scikit-learn's digits, trains and beats chance."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from greedy_core.datasets.prepare import prepare
from greedy_core.evaluation import metrics
from greedy_core.finetune import fine_tune
from greedy_core.model import Model
from greedy_core.spec import load_spec, parse_spec
from greedy_core.stack import pretrain, resolve

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.yaml"))


def shrunk(section):
    """The same settings at a size that takes a second."""
    limits = {"units": 64, "epochs": 8, "batch_size": 50, "steps": 150}
    if isinstance(section, dict):
        if section.get("optimizer") == "sgd" or section.get("kind") == "up_down":
            limits["epochs"] = 60  # SGD starts more slowly than Adam, and label units start from no weights
        return {key: min(value, limits[key]) if key in limits else shrunk(value) for key, value in section.items()}
    return [shrunk(item) for item in section] if isinstance(section, list) else section


def fitted_to_digits(layer):
    """The digits are too small for a photo's patches, and too few to be learnt in one pass."""
    if "pooling" in layer:
        return layer | {"patch": 5, "pool": 2, "units": 32, "epochs": 20}
    if "patch" in layer:
        return layer | {"patch": 2, "pool": 1, "units": 16, "epochs": 1}
    return layer | {"epochs": 40} if layer.get("epochs") == 1 else layer


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_learns(path, tmp_path):
    digits = load_digits()
    np.save(tmp_path / "images.npy", digits.images / 16)
    np.save(tmp_path / "labels.npy", digits.target)
    document = shrunk(load_spec(path).model_dump(mode="json", exclude_unset=True))
    document["layers"] = [fitted_to_digits(layer) for layer in document["layers"]]
    spec = parse_spec(document | {"data": {"root": str(tmp_path), "train": "images.npy", "labels": "labels.npy"}})
    data = prepare(spec.data, tmp_path / "prepared", seed=0)
    stack = pretrain(
        resolve(spec.layers, spec.finetune, data.train.layout, data.train.rows), data.train, seed=0, labels=data.labels
    )
    tuned = spec.finetune and fine_tune(spec.finetune, stack, data.train, data.labels, seed=0)
    scores = metrics.test_metrics(Model(data.preprocessor, stack, tuned, data.target), data)
    if "test_error" in scores:
        assert scores["test_error"] < 0.45  # chance is 0.9
    else:
        assert scores["test_reconstruction_error"] < (digits.data / 16).var(axis=0).sum()  # that of the mean image
