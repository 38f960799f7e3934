"""One trial of `grow`: a candidate's layers and its folds, each done once, and stopped when time is up."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import torch
from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.datasets.folds import deal
from greedy_core.datasets.prepare import Prepared
from greedy_core.datasets.spec import FOLDS
from greedy_core.deadline import OutOfTime, until
from greedy_core.errors import Diverged, InputError
from greedy_core.evaluation import harm
from greedy_core.evaluation.cross_validation import rivals_for
from greedy_core.evaluation.effort import ROWS_FOR_ONE_FOLD, Effort
from greedy_core.growing.class_shares import guessed_shares, look_evened
from greedy_core.growing.trials import OUT_OF_TIME
from greedy_core.learners.base import LayerSettings
from greedy_core.modalities.recipe import Survey
from greedy_core.spec import Spec, parse_spec
from greedy_core.stack import build_greedily
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..scoring.folds import fit_folds, folds_job
from ..stored.data import open_prepared, prepare_data
from ..stored.jobs import finished, job_for, train_once
from ..stored.records import Data, FoldsRecord, Job, Json, LayerRecord, StoredRows, Trained
from ..stored.weights import load_stack
from .resolve import resolved_layers, without_harm
from .train import fit_layer

T = TypeVar("T", bound=Trained)
FEWEST_LABELS = 10


def data_to_grow_on(store: Store, spec: Spec) -> tuple[Data, Survey]:
    """Prepare the spec's data, refusing a spec that can't be grown."""
    spec.require_predictions("grow")
    if not (spec.finetune and spec.finetune.can_predict):
        raise InputError("`grow` starts from a spec that predicts.\nSet `finetune: {kind: self_training}`.")
    data = prepare_data(store, spec)
    prepared = open_prepared(store, data)
    labels = prepared.labels
    if labels is None or len(labels.known) < FEWEST_LABELS:
        raise InputError(
            f"`grow` chooses by the labels, and needs {FEWEST_LABELS} or more.\n"
            "`greedy to-label` chooses rows to label."
        )
    if not deal(labels, FOLDS, spec.seed):
        raise InputError(
            "`grow` scores on groups or recordings that it holds out, and too few of them have labels.\n"
            "Label others, or cut a long recording up with a column such as the day, named in data.sequence.by."
        )
    resolved_layers(store, spec, data)
    return data, _survey_of(prepared, labels)


def _survey_of(prepared: Prepared, labels: Labels) -> Survey:
    """What `init` would have found in these rows."""
    preprocessor = prepared.preprocessor
    rows = prepared.train
    shape = preprocessor.coding.shape if preprocessor.coding.kind == "array" and not preprocessor.photos else ()
    survey = Survey(rows.rows, rows.layout, [], [], [], shape, labelled=len(labels.known), target=labels.task)
    if preprocessor.sequence:
        return survey

    @cache
    def read() -> tuple[torch.Tensor, Labels]:
        positions = torch.from_numpy(harm.rows_to_check(labels.known.numpy(), rows.layout))
        return rows.take(positions), labels.subset(positions)

    return replace(
        survey, labelled_rows=read, harmful_among=lambda usual: list(harm.harmful(usual, *read(), rows.layout))
    )


@task(name="try-candidate", cache_policy=NO_CACHE, persist_result=False)
def try_candidate(services: Services, spec: Json, data: Json, deadline: float, is_first: bool) -> Json:
    """The record of the spec's `folds`, or else its `fault`. The first trial may give `class_shares` too."""
    began = time.perf_counter()
    try:
        with until(deadline):
            outcome = _outcome_of(services, parse_spec(spec), Data.model_validate(data), is_first)
    except OutOfTime:
        outcome = {"fault": OUT_OF_TIME}
    except (Diverged, InputError) as error:  # a search is meant to find what doesn't work
        outcome = {"fault": str(error).splitlines()[0]}
    return outcome | {"seconds": time.perf_counter() - began}


def _outcome_of(services: Services, spec: Spec, data: Data, is_first: bool) -> Json:
    store = services.store
    spec, _ = without_harm(store, spec, data)
    raw = StoredRows(data, spec.seed)
    rows = raw.then(*build_greedily(resolved_layers(store, spec, data), raw, _LayersHere(services)))

    prepared = open_prepared(store, data)
    labels = prepared.labels
    assert spec.finetune is not None and labels is not None
    labelled = len(labels.known)
    folds = spec.data.folds or FOLDS
    effort = Effort(folds=folds, one_fold=labelled >= folds * ROWS_FOR_ONE_FOLD)
    rivals = rivals_for(labelled, prepared.train.layout) if is_first else ()
    job = folds_job(store, rows, spec.finetune, effort, rivals)
    record = _done(services, FoldsRecord, job, partial(fit_folds, store, job, level=logging.DEBUG))

    outcome: Json = {"folds": record.model_dump(mode="json")}
    if is_first and look_evened(labels):
        stack = load_stack(store, rows.encoders)
        outcome["class_shares"] = guessed_shares(spec.finetune, stack, prepared.train, labels, spec.seed)
    return outcome


@dataclass(frozen=True)
class _LayersHere:
    """The builder of a trial, which gives each layer's digest. Its jobs are those of `run`, which reuses them."""

    services: Services

    def fit(self, learner: LayerSettings, rows: StoredRows) -> str:
        job = job_for(learner, rows)
        return _done(self.services, LayerRecord, job, partial(fit_layer, self.services.store, job)).weights.digest

    def transform(self, encoder: str, rows: StoredRows) -> StoredRows:
        return rows.then(encoder)


def _done(services: Services, kind: type[T], job: Job, train: Callable[[Session], bytes]) -> T:
    train_once(services, kind, job, train, run=None)
    record = finished(services.store, kind, job)
    assert record is not None
    return record
