"""Using a registered model. `data` is a file, folder, glob or address, or a DataFrame or array. No server starts."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from greedy_core.model import Model
from greedy_infra.services import open_services
from greedy_tasks.using.evaluation import evaluate_on
from greedy_tasks.using.exporting import export_version
from greedy_tasks.versions.registered import load_model, outputs

from .results import Evaluation, Export

log = logging.getLogger("greedy")


def load(model: str) -> Model:
    """The model itself, whose `predict`, `embed` and `score` take raw rows. Load it once to call it many times."""
    services = open_services()
    return load_model(services, services.registry.resolve(model))


def predict(
    model: str, data: Any, *, threshold: float | None = None, coverage: float | None = None, explain: int | None = None
) -> pd.DataFrame:
    """The id, `prediction` and one `p_<class>` column per class, in input order. `Model.predict` has the options."""
    return _apply(model, partial(Model.predict, threshold=threshold, coverage=coverage, explain=explain), data)


def embed(model: str, data: Any, layer: int | None = None) -> pd.DataFrame:
    """The id and the features: f(X), or the output of that layer (from 1)."""
    return _apply(model, partial(Model.embed, layer=layer), data)


def score(model: str, data: Any, *, false_alarms: float | None = None, explain: int | None = None) -> pd.DataFrame:
    """What names each row, and then `anomaly`, `p_value` and `alarm`. `Model.score` has the options."""
    return _apply(model, partial(Model.score, false_alarms=false_alarms, explain=explain), data)


def evaluate(model: str, data: Any, labels: Any = None, *, likelihood: bool = False) -> Evaluation:
    """Metrics on new data, and the columns that have drifted from the training data."""
    services = open_services()
    version = services.registry.resolve(model)
    found = evaluate_on(services, version, data, labels, likelihood)
    return cast(Evaluation, {"model": version.uri, **found})


def to_label(
    model: str, data: Any, n: int = 50, output: str | os.PathLike[str] | None = None, *, labels: Any = None
) -> pd.DataFrame:
    """The `n` rows most worth labelling: what names each, the model's `suggested` answer, and an empty `label`."""
    from greedy_tasks.using.label_sheets import check_place  # these draw pages, which is slow to import
    from greedy_tasks.using.labelling import rows_to_label

    path = None if output is None else Path(output)
    if path:
        check_place(path, data, labels)
    services = open_services()
    choice = rows_to_label(services, services.registry.resolve(model), data, labels, n, path)
    for note in choice.notes:
        log.info("%s", note)
    return choice.table


def export(
    model: str,
    output: str | os.PathLike[str],
    *,
    threshold: float | None = None,
    coverage: float | None = None,
    false_alarms: float | None = None,
) -> Export:
    """Write the model, with its preprocessing, as one ONNX graph. The options are those of `predict` and `score`."""
    services = open_services()
    options = {"threshold": threshold, "coverage": coverage, "false_alarms": false_alarms}
    return cast(Export, export_version(services, services.registry.resolve(model), Path(output), **options))


def _apply(model: str, method: Callable[..., pd.DataFrame], data: Any) -> pd.DataFrame:
    services = open_services()
    loaded = load_model(services, services.registry.resolve(model)).on_best_device()
    chunks = outputs(services.store, loaded, partial(method, loaded), data)
    answers = pd.concat(chunks)
    keeps_index = isinstance(data, pd.DataFrame | pd.Series)
    return answers if keeps_index else answers.reset_index(drop=True)
