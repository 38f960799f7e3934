"""Scoring a registered version on new rows."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.spent import SpentLabels
from greedy_core.datasets.windows import Windows
from greedy_core.errors import InputError
from greedy_core.evaluation.drift import Drift
from greedy_core.evaluation.metrics import evaluate
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_core.readers.raw import Raw, find_all
from greedy_core.task.labels import Labels
from greedy_infra.registry import Version
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..stored.records import Json
from ..versions.registered import ignored_columns, load_model, new_rows, spent_labels, trained_rows

LIKELIHOOD_ROWS = 10_000
USUAL_LABELS = ("anomaly", "label")  # a model that trained with no labels knows no name for their column
log = logging.getLogger("greedy")


def evaluate_on(services: Services, version: Version, data: Any, labels: Any, likelihood: bool) -> Json:
    """The version's metrics on the data, from labels that didn't train it; and the columns that have drifted."""
    from greedy_core import generative

    model = load_model(services, version).on_best_device()
    if likelihood and (model.stack.shaped or not generative.can_sample(model)):
        raise InputError("Only a stack of RBMs with no `patch` has a likelihood to estimate.\nLeave out --likelihood.")

    if model.raises_alarms:
        return _evaluate_alarms(services, version, model, data, labels)
    recorded = spent_labels(services, version)
    spent = recorded or SpentLabels(trained_rows(services, version))
    honest = _Pass(model, spent, ignored_columns(services, version), kept_rows=LIKELIHOOD_ROWS if likelihood else 0)
    metrics: Json = dict(evaluate(model, honest.batches(services.store, data, labels)))
    result = {"rows": honest.rows, "labelled": honest.labelled, "trained_on": honest.trained_on, "metrics": metrics}
    notes = [*honest.notes]
    if model.predicts:
        notes.insert(0, _rows_scored(honest, knows_which_had_labels=recorded is not None))
    if honest.trained_on:
        result["metrics_with_trained_rows"] = evaluate(model, _Pass(model).batches(services.store, data, labels))

    if likelihood:
        log.info("Estimating the likelihood")
        metrics["log_likelihood"] = dict(generative.log_likelihood(model, torch.cat(honest.head)))
        if honest.rows > LIKELIHOOD_ROWS:
            notes.append(f"The likelihood is that of the first {LIKELIHOOD_ROWS:,} rows.")
    return result | {"drift": honest.drift.report(), "notes": notes}


def _evaluate_alarms(services: Services, version: Version, model: Model, data: Any, labels: Any) -> Json:
    """Rows that the model learned as normal would flatter it, so they are left out."""
    assert model.target is not None
    trained = spent_labels(services, version) or SpentLabels(trained_rows(services, version))
    ignored = ignored_columns(services, version)
    notes = Notes()
    drift = Drift(model.preprocessor)
    parts = []
    for raw, written in new_rows(services.store, model, data, labels, notes, every_row=False):
        if written is None and (names := find_all(model.preprocessor.unknown_columns(raw), USUAL_LABELS)):
            name = next(iter(names.values()))
            notes.once(f'The labels were taken from the column "{name}".')
            raw, written = raw.drop(columns=name), raw[name]
        scores = model.score(raw, notes=notes)[["anomaly", "alarm"]]
        truth = np.nan if written is None else model.target.encode(written, notes).values.numpy()
        seen = trained.among_new_rows(raw, model.preprocessor.own_features(raw), model.preprocessor, ignored, notes)
        parts.append(scores.assign(truth=truth, seen=seen & (truth != 1)))
        drift.add(raw)
    table = pd.concat(parts)
    fair = table[~table["seen"]]
    notes.tally("Rows that trained the model were left out", table["seen"].sum())
    if len(fair) and not (fair["truth"] == 0).any():
        notes.append('No row is labelled as normal, with a word such as "good" or with 0, so those with no label are.')
    return {
        "rows": len(table),
        "labelled": int(table["truth"].notna().sum()),
        "trained_on": int(table["seen"].sum()),
        "metrics": model.target.metrics(fair[["anomaly", "alarm"]].to_numpy(float), fair["truth"].to_numpy()),
        "drift": drift.report(),
        "notes": list(notes),
    }


@dataclass
class _Pass:
    """One pass over the rows, which hides the labels that are `spent` and counts what it meets."""

    model: Model
    spent: SpentLabels | None = None
    ignored: list[str] = field(default_factory=list)
    kept_rows: int = 0  # the features of this many are kept in `head`

    def __post_init__(self) -> None:
        self.rows = 0
        self.labelled = 0
        self.trained_on = 0
        self.head: list[Tensor] = []
        self.notes = Notes()
        self.drift = Drift(self.model.preprocessor)

    def batches(self, store: Store, data: Any, given_labels: Any) -> Iterator[tuple[Tensor, Labels | None]]:
        for raw, written in new_rows(store, self.model, data, given_labels, self.notes, every_row=False):
            for features, labels in self._batches_of(raw, written):
                room = self.kept_rows - sum(map(len, self.head))
                if room > 0:
                    self.head.append(features[:room])
                yield features, labels
            self.rows += raw.shape[0]
            self.drift.add(raw)

    def _batches_of(self, raw: Raw, written: pd.Series | None) -> Iterator[tuple[Tensor, Labels | None]]:
        preprocessor = self.model.preprocessor
        if preprocessor.sequence is None:
            features = preprocessor.transform(raw, self.notes)
            yield torch.tensor(features), self._fair_labels(raw, features, written)
            return
        recorded = preprocessor.recorded(raw, self.notes)
        readings = Dataset.of(torch.from_numpy(recorded.features), preprocessor.coding.layout)
        windows = Windows(readings, recorded.cut, preprocessor.layout, preprocessor.sequence.smooth)
        yield from windows.batches(self._fair_labels(raw, recorded.features, written))

    def _fair_labels(self, raw: Raw, features: np.ndarray, written: pd.Series | None) -> Labels | None:
        if written is None or self.model.target is None:
            return None
        labels = self.model.target.encode(written, self.notes)
        self.labelled += len(labels.known)
        if self.spent and self.model.predicts:
            mask = self.spent.among_new_rows(raw, features, self.model.preprocessor, self.ignored, self.notes)
            hidden = torch.from_numpy(mask) & ~labels.values.isnan()
            self.trained_on += int(hidden.sum())
            labels.values[hidden] = torch.nan
        return labels


def _rows_scored(counted: _Pass, knows_which_had_labels: bool) -> str:
    if not counted.labelled:
        return "No row has a label, so the predictions weren't scored. Give the labels with --labels."
    if not counted.trained_on:
        return f"The predictions were scored on all {counted.labelled:,} labelled rows."
    cause = f"{counted.trained_on:,} of the {counted.labelled:,} labelled rows trained the model"
    if not knows_which_had_labels:
        cause += " (this version doesn't record which of them had labels then)"
    fresh = counted.labelled - counted.trained_on
    if not fresh:
        return f"{cause}, so there is no fair score. Give it labelled rows that it hasn't seen."
    return f"{cause}, so the predictions were scored on the other {fresh:,}."
