"""The tasks that want a GPU. Beside `services` they take and return JSON; all else passes through the store."""

from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE
from pydantic import TypeAdapter

from greedy_core import stack as core
from greedy_core.finetune import TunerSpec, fine_tune
from greedy_core.learners import LayerSpec
from greedy_core.training.session import Session
from greedy_infra.services import Services
from greedy_infra.store import Store
from greedy_infra.tracking import Run

from ..stored.data import training_rows
from ..stored.jobs import finished, train_once
from ..stored.outputs import open_rows
from ..stored.records import Data, Job, Json, LayerRecord, StoredRows, TunedRecord
from ..stored.weights import load_stack, tuned_bytes
from ..using import samples
from ..versions.registered import load_model
from .resolve import check_allowed


@task(name="train-layer", cache_policy=NO_CACHE, persist_result=False)
def train_layer(services: Services, job: Json, run_id: str | None = None) -> bool:
    """Train one layer on the rows below it, and store its encoder and its output. False if it was stored already."""
    store = services.store
    work = Job.model_validate(job)
    trained = train_once(services, LayerRecord, work, partial(fit_layer, store, work), _run(services, run_id))
    if record := finished(store, LayerRecord, work):
        open_rows(store, work.rows.then(record.weights.digest))
    return trained


@task(name="transform", cache_policy=NO_CACHE, persist_result=False)
def transform(services: Services, data: Json, encoders: list[str], seed: int) -> None:
    """Store the output of these encoders, which was evicted or never made."""
    open_rows(services.store, StoredRows(Data.model_validate(data), seed, tuple(encoders)))


@task(name="fine-tune", cache_policy=NO_CACHE, persist_result=False)
def tune(services: Services, job: Json, run_id: str | None = None) -> bool:
    """Fine-tune a stored stack, and store the result: T(f, X, Y). False if it was stored already."""
    work = Job.model_validate(job)
    return train_once(services, TunedRecord, work, partial(_fit_tuner, services.store, work), _run(services, run_id))


@task(name="draw-samples", cache_policy=NO_CACHE, persist_result=False)
def draw_samples(services: Services, request: Json) -> Json:
    """Draw samples from a registered model, and store them."""
    wanted = samples.Request.model_validate(request)
    model = load_model(services, services.registry.resolve(wanted.model))
    return samples.draw(services.store, model, wanted).model_dump()


def fit_layer(store: Store, job: Job, session: Session) -> bytes:
    """Train the job's layer, and return its encoder file."""
    rows = training_rows(store, job.data)
    settings: LayerSpec = TypeAdapter(LayerSpec).validate_python(job.settings)
    check_allowed(settings)
    layer = core.train_layer(
        settings,
        open_rows(store, job.rows),
        seed=job.seed,
        labels=rows.labels,
        below=load_stack(store, job.below),
        raw=rows.features,
        start=load_stack(store, (job.start,)).top if job.start else None,
        session=session,
    )
    return layer.to_bytes()


def _fit_tuner(store: Store, job: Job, session: Session) -> bytes:
    settings = TypeAdapter(TunerSpec).validate_python(job.settings)
    rows = training_rows(store, job.data)
    stack = load_stack(store, job.below)
    return tuned_bytes(fine_tune(settings, stack, rows.features, rows.labels, seed=job.seed, session=session))


def _run(services: Services, run_id: str | None) -> Run | None:
    return Run(services.tracker, run_id) if run_id else None
