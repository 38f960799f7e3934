"""The scikit-learn estimators whose pickles are kept, and the rows that they are fitted to."""

import numpy as np
import pandas as pd

from greedy import GreedyClassifier, GreedyRegressor, GreedyTransformer
from tests.formats.samples import DBM, MIXED, RBMS

UNSUPERVISED = [layer for layer in MIXED if layer["kind"] != "supervised"]
ESTIMATORS = {
    "transformer": GreedyTransformer(UNSUPERVISED),
    "autoencoder": GreedyTransformer(RBMS, finetune={"kind": "autoencoder", "epochs": 2}),
    "backprop": GreedyClassifier(MIXED, finetune={"kind": "backprop", "epochs": 2}),
    "semi_supervised": GreedyClassifier(RBMS, finetune={"kind": "semi_supervised", "epochs": 2}),
    "up_down": GreedyClassifier(RBMS, finetune={"kind": "up_down", "epochs": 2}),
    "dbm": GreedyClassifier(RBMS, finetune=DBM),
    "knn": GreedyClassifier(RBMS, finetune="knn"),
    "self_training": GreedyClassifier(RBMS, finetune="self_training"),
    "guesses": GreedyClassifier(RBMS, finetune={"kind": "linear", "guesses": 9, "disturbances": {"noise": 0.1}}),
    "tuned_regressor": GreedyRegressor(RBMS, finetune={"kind": "up_down", "epochs": 2}),
    "smoothed_regressor": GreedyRegressor(RBMS, finetune={"kind": "semi_supervised", "epochs": 2}),
    "regressor": GreedyRegressor(UNSUPERVISED, finetune={"kind": "linear", "epochs": 2}),
}


def rows_and_labels():
    """Give the same rows in each form that an estimator takes, and their labels."""
    random = np.random.default_rng(0)
    array = random.normal(size=(60, 3))
    array[::7, 1] = np.nan
    table = pd.DataFrame(array, columns=["a", "b", "c"])
    table["plan"] = random.choice(["basic", "plus", "pro"], 60)
    table["joined"] = pd.date_range("2024-01-01", periods=60, freq="11D")
    return {"table": table, "array": array}, (array[:, 0] > 0).astype(int)


def answer(estimator, rows):
    method = next(name for name in ("transform", "predict_proba", "predict") if hasattr(estimator, name))
    return getattr(estimator, method)(rows)
