"""How flows come by layers: from the store if it has them, and otherwise by a task on the GPU."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from prefect import Task

from greedy_core.finetune.base import TunerSettings
from greedy_core.learners.base import LayerSettings
from greedy_core.training.session import Epoch
from greedy_infra.store import Damaged, Store
from greedy_infra.tracking import Run
from greedy_tasks.scoring import detector, folds
from greedy_tasks.scoring.assemble import log_pictures
from greedy_tasks.stored.jobs import finished, job_for
from greedy_tasks.stored.outputs import stored_files
from greedy_tasks.stored.records import (
    DetectorRecord,
    FoldsRecord,
    Job,
    Json,
    LayerRecord,
    StoredRows,
    Trained,
    TunedRecord,
)
from greedy_tasks.training import train
from greedy_tasks.training.start import Start

from .dispatch import Gpu

T = TypeVar("T", bound=Trained)
log = logging.getLogger("greedy")


@dataclass(frozen=True)
class Built(Generic[T]):
    """A layer or a fine-tuning that is in the store, and whether it was there already."""

    record: T
    reused: bool

    @property
    def digest(self) -> str:
        return self.record.weights.digest

    def summary(self) -> Json:
        return {"digest": self.digest, "reused": self.reused}


def output_of(layers: Iterable[Built[LayerRecord]], rows: StoredRows) -> StoredRows:
    """The rows as they come out of the top of these layers."""
    return rows.then(*(layer.digest for layer in layers))


@dataclass(frozen=True)
class StoreBuilder:
    """The builder of the flows. Each thing that it builds gets a child of `run` in MLflow."""

    store: Store
    gpu: Gpu
    run: Run
    start: Start | None = None  # for a warm start

    def fit(self, learner: LayerSettings, rows: StoredRows) -> Built[LayerRecord]:
        name = f"layer {len(rows.encoders) + 1}"
        with self.run.child(name) as child:
            if self.start and (kept := self.start.kept(rows)):
                log.info("%s: the champion's", name)
                child.record(tags={"greedy.reused": True, "greedy.digest": kept.weights.digest})
                layer = Built(kept, reused=True)
            else:
                job = self.start.job(learner, rows) if self.start else job_for(learner, rows)
                layer = self._build(LayerRecord, train.train_layer, job, child, name)
            output = self.transform(layer, rows)
            child.record(tags={"greedy.dataset": self.uri_of(output)})
            log_pictures(self.store, output, child)
        return layer

    def transform(self, encoder: Built[LayerRecord], rows: StoredRows) -> StoredRows:
        """Name the layer's output. The task that trained the layer has computed it, while it had the GPU."""
        return rows.then(encoder.digest)

    def tune(self, tuner: TunerSettings, rows: StoredRows) -> Built[TunedRecord]:
        """Fine-tune the stack that these rows come out of."""
        with self.run.child("fine-tune") as child:
            return self._build(TunedRecord, train.tune, job_for(tuner, rows), child, "fine-tune")

    def cross_validate(self, job: Job) -> FoldsRecord:
        with self.run.child("cross-validation") as child:
            return self._build(FoldsRecord, folds.cross_validate, job, child, "cross-validation").record

    def detect(self, rows: StoredRows) -> DetectorRecord:
        """Learn what is normal for the stack that these rows come out of, for the task `anomaly`."""
        job = detector.detector_job(rows, thorough=True)
        with self.run.child("detector") as child:
            return self._build(DetectorRecord, detector.fit_detector, job, child, "detector").record

    def uri_of(self, rows: StoredRows) -> str:
        """Where these rows are. If they have been evicted, they are rebuilt."""
        depth = len(rows.encoders)
        files = stored_files(self.store, rows)
        if files is None:
            log.info("layer %d: computing its output", depth)
            self.gpu.run(train.transform, data=rows.data.model_dump(), encoders=list(rows.encoders), seed=rows.seed)
            files = stored_files(self.store, rows)
        if files is None:
            raise Damaged(f"The output of layer {depth} is not in the store. Do all workers share GREEDY_STORE?")
        return self.store.uri(files)

    def _build(self, kind: type[T], task: Task[..., bool], job: Job, run: Run, name: str) -> Built[T]:
        run.record(params=job.settings | {"seed": job.seed})
        trained = False
        record = finished(self.store, kind, job)
        if record is None:
            log.info("%s: training (%s)", name, job.settings["kind"])
            trained = self.gpu.run(task, job=job.model_dump(mode="json"), run_id=run.id)
            record = finished(self.store, kind, job)
        if record is None:
            raise Damaged(f"{name} was trained, but is not in the store. Do all workers share GREEDY_STORE?")

        if not trained:
            log.info("%s: reused", name)
        for warning in record.warnings:
            log.warning("%s", warning)
        run.curves(map(Epoch.model_validate, record.history))
        run.record(
            tags={
                "greedy.reused": not trained,
                "greedy.digest": record.weights.digest,
                "greedy.weights": self.store.uri(record.weights),
            }
        )
        return Built(record, reused=not trained)
