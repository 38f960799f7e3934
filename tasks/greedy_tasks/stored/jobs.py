"""The store as a build cache: what a job is, whether it is done, and how it is done only once."""

import logging
from collections.abc import Callable
from typing import TypeVar

from greedy_core.errors import Diverged
from greedy_core.finetune.base import TunerSettings
from greedy_core.learners.base import LayerSettings
from greedy_core.training.crowding import sharing_cores
from greedy_core.training.session import Session
from greedy_infra.services import Services
from greedy_infra.store import Store
from greedy_infra.tracking import Run, live_curves

from ..training.devices import DEVICE_TAG, device_name
from ..training.sessions import training_session
from .checkpoints import StoredCheckpoints
from .records import Job, StoredRows, Trained

T = TypeVar("T", bound=Trained)
log = logging.getLogger("greedy")


def job_for(settings: LayerSettings | TunerSettings, rows: StoredRows) -> Job:
    """The job of training these settings on these rows."""
    return Job(
        data=rows.data,
        below=rows.encoders,
        settings=settings.model_dump(mode="json"),
        seed=rows.seed,
        version=settings.version,
        # A fine-tuner that doesn't need labels may still use those that there are.
        uses_labels=settings.needs_labels or isinstance(settings, TunerSettings),
    )


def finished(store: Store, kind: type[T], job: Job) -> T | None:
    """The job's record, if it is done and its weights are whole."""
    record = store.find(kind, job.key)
    if record is None or record.inputs != job.inputs:
        return None
    return record if store.has(record.weights) else None


def train_once(
    services: Services, kind: type[Trained], job: Job, train: Callable[[Session], bytes], run: Run | None
) -> bool:
    """Do the job and store its weights, unless that has been done. The answer is whether this call did it."""
    store = services.store
    with store.bucket.lock(job.key):
        if finished(store, kind, job):
            return False
        if store.find(kind, job.key):
            log.warning("The stored weights are missing or damaged; training them again")
            store.forget(kind, job.key)

        checkpoints = StoredCheckpoints(store.bucket, job.key)
        with live_curves(run) as send, sharing_cores():
            session = training_session(services.settings, checkpoints, send)
            if run:
                run.record(tags={DEVICE_TAG: device_name(session.device)})
            try:
                weights = store.put(train(session), ".safetensors")
            except Diverged:
                checkpoints.clear()
                raise

        history = [epoch.model_dump(mode="json") for epoch in session.history]
        record = kind(weights=weights, inputs=job.inputs, history=history, warnings=session.warnings)
        # The lock saves work. It is this put-if-absent that keeps one result, should a lease have been lost.
        store.commit(job.key, record)
        checkpoints.clear()
    return True
