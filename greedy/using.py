"""Using a registered model. `data` is a file, folder, glob or address, or a DataFrame or array. No server starts."""

from typing import Any, cast

import pandas as pd

from greedy_core.model import Model
from greedy_infra.registry import open_registry
from greedy_tasks.registered import evaluate_on, load_model, outputs

from .results import Evaluation


def load(model: str) -> Model:
    """The model itself, whose `predict`, `embed` and `score` take raw rows. Load it once to call it many times."""
    return load_model(open_registry().resolve(model))


def predict(model: str, data: Any) -> pd.DataFrame:
    """The id, `prediction` and one `p_<class>` column per class, in input order."""
    loaded = load(model)
    return pd.concat(outputs(loaded, loaded.predict, data), ignore_index=True)


def embed(model: str, data: Any, layer: int | None = None) -> pd.DataFrame:
    """The id and the features: f(X), or the output of that layer (from 1)."""
    loaded = load(model)
    return pd.concat(outputs(loaded, lambda raw: loaded.embed(raw, layer), data), ignore_index=True)


def score(model: str, data: Any) -> pd.DataFrame:
    """The id and `anomaly`, which is higher for rows less like the training data."""
    loaded = load(model)
    return pd.concat(outputs(loaded, loaded.score, data), ignore_index=True)


def evaluate(model: str, data: Any, labels: Any = None, *, likelihood: bool = False) -> Evaluation:
    """Metrics on new data, and the columns that have drifted from the training data."""
    version = open_registry().resolve(model)
    return cast(Evaluation, {"model": version.uri, **evaluate_on(load_model(version), data, labels, likelihood)})
