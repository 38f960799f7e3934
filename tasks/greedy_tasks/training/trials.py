"""One trial of `grow`: a candidate's layers and its folds, each done once, and stopped when time is up."""

import logging
import time
from dataclasses import replace
from functools import cache, partial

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
from greedy_core.growing.trials import OUT_OF_TIME
from greedy_core.modalities.recipe import Survey
from greedy_core.spec import Spec, parse_spec
from greedy_core.task.labels import Labels
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..scoring.folds import fit_folds, folds_job
from ..stored.data import open_prepared, prepare_data
from ..stored.jobs import finished, job_for, train_once
from ..stored.records import Data, FoldsRecord, Json, LayerRecord, StoredRows
from .resolve import resolved_layers, without_harm
from .train import fit_layer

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
def try_candidate(services: Services, spec: Json, data: Json, deadline: float, with_rivals: bool) -> Json:
    """The record of the spec's `folds`, or else its `fault`."""
    began = time.perf_counter()
    try:
        with until(deadline):
            record = _folds_of(services, parse_spec(spec), Data.model_validate(data), with_rivals)
        outcome: Json = {"folds": record.model_dump(mode="json")}
    except OutOfTime:
        outcome = {"fault": OUT_OF_TIME}
    except (Diverged, InputError) as error:  # a search is meant to find what doesn't work
        outcome = {"fault": str(error).splitlines()[0]}
    return outcome | {"seconds": time.perf_counter() - began}


def _folds_of(services: Services, spec: Spec, data: Data, with_rivals: bool) -> FoldsRecord:
    """The layers' jobs are those of `run`, which therefore reuses them."""
    store = services.store
    spec, _ = without_harm(store, spec, data)
    rows = StoredRows(data, spec.seed)
    for settings in resolved_layers(store, spec, data):
        job = job_for(settings, rows)
        train_once(services, LayerRecord, job, partial(fit_layer, store, job), run=None)
        layer = finished(store, LayerRecord, job)
        assert layer is not None
        rows = rows.then(layer.weights.digest)

    prepared = open_prepared(store, data)
    assert spec.finetune is not None and prepared.labels is not None
    labelled = len(prepared.labels.known)
    folds = spec.data.folds or FOLDS
    effort = Effort(folds=folds, one_fold=labelled >= folds * ROWS_FOR_ONE_FOLD)
    job = folds_job(
        store, rows, spec.finetune, effort, rivals_for(labelled, prepared.train.layout) if with_rivals else ()
    )
    train_once(services, FoldsRecord, job, partial(fit_folds, store, job, level=logging.DEBUG), run=None)
    record = finished(store, FoldsRecord, job)
    assert record is not None
    return record
