"""A model's detector as a job of the store. It goes by the pretrained layers, so new labels leave it as it is."""

from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.anomaly import fitting
from greedy_core.training.session import Session
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..stored.data import open_prepared
from ..stored.jobs import finished, train_once
from ..stored.records import DetectorRecord, Job, Json, StoredRows
from ..stored.weights import load_stack


def detector_job(rows: StoredRows, thorough: bool) -> Job:
    """The job for the stack that these rows come out of. The task `anomaly` gets a thorough one."""
    return Job(
        data=rows.data,
        below=rows.encoders,
        settings={"kind": "thorough" if thorough else "quick"},
        seed=rows.seed,
        version=fitting.VERSION,
        uses_labels=thorough,
    )


@task(name="fit-detector", cache_policy=NO_CACHE, persist_result=False)
def fit_detector(services: Services, job: Json, run_id: str | None = None) -> bool:
    """Learn what is normal, and store that. False if it was stored already."""
    work = Job.model_validate(job)
    return train_once(services, DetectorRecord, work, partial(_fit, services.store, work), run=None)


def quick_detector(services: Services, rows: StoredRows) -> DetectorRecord | None:
    """That of a model with another task. It is not worth a trip to a GPU worker. None if the rows are too few."""
    job = detector_job(rows, thorough=False)
    try:
        train_once(services, DetectorRecord, job, partial(_fit, services.store, job), run=None)
    except fitting.TooFewRows:
        return None
    return finished(services.store, DetectorRecord, job)


def _fit(store: Store, job: Job, session: Session) -> bytes:
    prepared = open_prepared(store, job.data)
    thorough = job.settings["kind"] == "thorough"
    detector = fitting.fit_detector(
        load_stack(store, job.below),
        prepared.train,
        prepared.preprocessor,
        seed=job.seed,
        thorough=thorough,
        labels=prepared.labels if thorough else None,
        groups=prepared.groups,
        notes=session.warnings,
        device=session.device,
    )
    return detector.to_bytes()
