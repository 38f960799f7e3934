"""Cross-validation as a job of the store: done once for the same inputs, and on the GPU like fine-tuning."""

import logging
from functools import partial
from typing import Literal

from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.datasets.folds import deal
from greedy_core.datasets.prepare import Prepared
from greedy_core.evaluation import cross_validation as core
from greedy_core.evaluation.comparison.compare import unsupervised
from greedy_core.evaluation.comparison.trials import MIN_TEST_ROWS
from greedy_core.evaluation.effort import Effort, choose_effort
from greedy_core.finetune import TunerSpec
from greedy_core.finetune.base import TunerSettings
from greedy_core.learners import LayerSpec
from greedy_core.spec import Spec
from greedy_core.stack import Output
from greedy_core.training.session import Epoch, Session
from greedy_infra.services import Services
from greedy_infra.store import Store, Stored

from ..stored.data import open_prepared
from ..stored.jobs import train_once
from ..stored.outputs import open_rows
from ..stored.records import FoldsRecord, Job, Json, Parts, StoredRows
from ..stored.weights import load_stack, tuner_of

log = logging.getLogger("greedy")


class Folding(Stored, frozen=True):
    """The settings of a cross-validation's job, whose `below` are the layers that saw no label."""

    kind: Literal["folds"] = "folds"
    upper: tuple[LayerSpec, ...]  # from the first layer that sees labels upward
    finetune: TunerSpec
    effort: Effort
    rivals: tuple[str, ...]
    versions: tuple[int, ...]  # only to be part of the key

    @staticmethod
    def of(record: FoldsRecord) -> "Folding":
        return Folding.model_validate(record.inputs["settings"])


def has_test_score(prepared: Prepared) -> bool:
    """Whether enough test rows have labels. With fewer, cross-validation says more."""
    return prepared.test_labels is not None and len(prepared.test_labels.known) >= MIN_TEST_ROWS


def own_folds_job(store: Store, spec: Spec, parts: Parts) -> Job | None:
    """The job that cross-validates the spec's model. None if it doesn't predict, or if its labels make no folds."""
    prepared = open_prepared(store, parts.data)
    tuner = tuner_of(parts.tuned) if parts.tuned else None
    if not (spec.data.folds and tuner and tuner.can_predict and parts.tuned and prepared.labels):
        return None
    distinct = len(deal(prepared.labels, max(spec.data.folds, core.FEWEST_LABELS), spec.seed))
    if distinct < core.FEWEST_LABELS:
        return None
    labelled = len(prepared.labels.known)
    effort = choose_effort(
        load_stack(store, parts.encoders),
        tuner,
        [Epoch.model_validate(epoch) for epoch in parts.tuned.history],
        rows=prepared.train.rows,
        labelled=labelled,
        folds=min(spec.data.folds, distinct),
    )
    rivals = core.rivals_for(labelled, prepared.train.layout)
    return folds_job(store, StoredRows(parts.data, spec.seed, parts.encoders), tuner, effort, rivals)


def folds_job(store: Store, rows: StoredRows, tuner: TunerSettings, effort: Effort, rivals: tuple[str, ...]) -> Job:
    """The job that cross-validates this fine-tuner on the stack that the rows come out of."""
    layers = [layer.settings for layer in load_stack(store, rows.encoders).layers]
    shared = len(unsupervised(layers))
    folding = Folding(
        upper=layers[shared:],
        finetune=tuner,
        effort=effort,
        rivals=rivals,
        versions=[settings.version for settings in (*layers[shared:], tuner)],
    )
    return Job(
        data=rows.data,
        below=rows.encoders[:shared],
        settings=folding.model_dump(mode="json"),
        seed=rows.seed,
        version=core.VERSION,
        uses_labels=True,
    )


@task(name="cross-validate", cache_policy=NO_CACHE, persist_result=False)
def cross_validate(services: Services, job: Json, run_id: str | None = None) -> bool:
    """Fit the folds, and store their predictions. False if they were stored already."""
    work = Job.model_validate(job)
    return train_once(services, FoldsRecord, work, partial(fit_folds, services.store, work), run=None)


def out_of_fold(store: Store, record: FoldsRecord) -> core.OutOfFold:
    return core.OutOfFold.from_bytes(store.get(record.weights))


def fit_folds(store: Store, job: Job, session: Session, level: int = logging.INFO) -> bytes:
    """Each fold is logged at that level."""
    folding = Folding.model_validate(job.settings)
    prepared = open_prepared(store, job.data)
    assert prepared.labels is not None
    shared = load_stack(store, job.below)
    # An embedding is the same in every fold, and the rivals can't read texts, so all start from its output.
    inputs = StoredRows(job.data, job.seed, job.below[:1] if shared.embedding else ())
    validation = core.CrossValidation(
        data=open_rows(store, inputs),
        folds=deal(prepared.labels, folding.effort.folds, job.seed),
        shared=Output(shared.tunable, partial(open_rows, store, job.rows)),
        upper=folding.upper,
        tuner=folding.finetune,
        effort=folding.effort,
        rivals=folding.rivals,
        seed=job.seed,
    )
    return validation.run(session, progress=lambda line: log.log(level, "%s", line)).to_bytes()
