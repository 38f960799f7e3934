"""The steps that flows share. Each looks in the store before it asks for a GPU."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from prefect import Task
from prefect.runtime import flow_run

from greedy_core.spec import Spec
from greedy_core.training.session import Epoch
from greedy_infra.fetch import redacted
from greedy_infra.store import Damaged, open_store
from greedy_infra.tracking import Run, open_tracker
from greedy_tasks import train
from greedy_tasks.assemble import assess, log_pictures
from greedy_tasks.cache import finished, job_for, resolved_layers, stored_dataset
from greedy_tasks.data import open_prepared
from greedy_tasks.records import Data, Job, Json, LayerRecord, Parts, Trained, TunedRecord
from greedy_tasks.register import register

from .dispatch import on_gpu

T = TypeVar("T", bound=Trained)
log = logging.getLogger("greedy")


@dataclass(frozen=True)
class Built(Generic[T]):
    record: T
    reused: bool

    @property
    def digest(self) -> str:
        return self.record.weights.digest


@contextmanager
def tracked(name: str, job: str) -> Iterator[Run]:
    """The flow's parent run in MLflow."""
    with open_tracker().run(name, job, {"greedy.flow_run_id": str(flow_run.id)}) as run:
        yield run


def build_stack(spec: Spec, data: Data, run: Run) -> list[Built[LayerRecord]]:
    """Algorithm 15.1's loop: each layer trains on the output of those below it."""
    stack: list[Built[LayerRecord]] = []
    for settings in resolved_layers(spec, data):
        stack.append(build_layer(job_for(settings, data, tuple(layer.digest for layer in stack), spec.seed), run))
    return stack


def build_layer(job: Job, run: Run) -> Built[LayerRecord]:
    name = f"layer {len(job.below) + 1}"
    with run.child(name) as child:
        built = _build(LayerRecord, train.train_layer, job, child, name)
        encoders = (*job.below, built.digest)
        child.record(tags={"greedy.dataset": dataset_uri(job.data, encoders, job.seed)})
        log_pictures(job.data, encoders, child)
    return built


def build_tuning(job: Job, run: Run) -> Built[TunedRecord]:
    with run.child("fine-tune") as child:
        return _build(TunedRecord, train.tune, job, child, "fine-tune")


def dataset_uri(data: Data, encoders: tuple[str, ...], seed: int) -> str:
    """Where these encoders' output is. If it has been evicted, it is rebuilt."""
    if (files := stored_dataset(data, encoders, seed)) is None:
        log.info("layer %d: computing its output", len(encoders))
        on_gpu(train.transform, data=data.model_dump(), encoders=list(encoders), seed=seed)
        files = stored_dataset(data, encoders, seed)
    if files is None:
        raise Damaged(f"The output of layer {len(encoders)} is not in the store. Do all workers share GREEDY_STORE?")
    return open_store().uri(files)


def describe(spec: Spec, data: Data, run: Run) -> Spec:
    """Log what the run starts from, and return the spec as it may be shown: with no secret in its addresses."""
    places = {"root": spec.data.root, **spec.data.locations()}
    cleaned = spec.data.model_copy(update={name: redacted(place) for name, place in places.items()})
    shown, prepared = spec.model_copy(update={"data": cleaned}), open_prepared(data)
    run.record(params={"seed": spec.seed, "rows": prepared.train.rows}, tags={"greedy.data": data.digest})
    run.attach_files({"spec.json": shown.model_dump_json(indent=2, exclude_unset=True).encode()})
    for note in prepared.notes:
        log.info("%s", note)
    return shown


def conclude(
    spec: Spec,
    data: Data,
    stack: list[Built[LayerRecord]],
    tuning: Built[TunedRecord] | None,
    run: Run,
    base: str | None = None,
) -> Json:
    """Score the model, write its report and register it."""
    store, parts = open_store(), Parts(data=data, layers=[b.record for b in stack], tuned=tuning and tuning.record)
    layers = [
        {
            "digest": layer.digest,
            "reused": layer.reused,
            "encoder": store.uri(layer.record.weights),
            "dataset": dataset_uri(data, parts.encoders[:depth], spec.seed),
        }
        for depth, layer in enumerate(stack, start=1)
    ]
    log.info("Scoring the model and writing its report")
    report = assess(spec, parts)
    run.record(metrics=report.metrics)
    run.attach_files({"report.html": store.get(report.page)})
    registered = register(spec.name, parts, report, run.id, base)
    run.record(tags={"greedy.model": registered["model"], "greedy.promotion": json.dumps(registered["promotion"])})
    return registered | {
        "run_id": run.id,
        "report": store.uri(report.page),
        "layers": layers,
        "finetune": tuning and {"digest": tuning.digest, "reused": tuning.reused},
        "metrics": report.metrics,
        "notes": [*open_prepared(data).notes, *parts.warnings],
    }


def _build(kind: type[T], task: Task[..., bool], job: Job, run: Run, name: str) -> Built[T]:
    run.record(params=job.settings | {"seed": job.seed})
    record, trained = finished(kind, job), False
    if record is None:
        log.info("%s: training (%s)", name, job.settings["kind"])
        trained, record = on_gpu(task, job=job.model_dump(mode="json"), run_id=run.id), finished(kind, job)
    if record is None:
        raise Damaged(f"{name} was trained, but is not in the store. Do all workers share GREEDY_STORE?")
    if not trained:
        log.info("%s: reused", name)
    for warning in record.warnings:
        log.warning("%s", warning)
    run.curves(map(Epoch.model_validate, record.history))
    uri = open_store().uri(record.weights)
    run.record(tags={"greedy.reused": not trained, "greedy.digest": record.weights.digest, "greedy.weights": uri})
    return Built(record, reused=not trained)
