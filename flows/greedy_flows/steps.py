"""The first and last steps that flows share: recording what a run starts from, and registering what it made."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prefect.runtime import flow_run

from greedy_core.spec import Spec
from greedy_infra.fetch import redacted
from greedy_infra.services import Services
from greedy_infra.store import Store
from greedy_infra.tracking import Run
from greedy_tasks.scoring.assemble import assess
from greedy_tasks.scoring.detector import quick_detector
from greedy_tasks.scoring.folds import has_test_score, own_folds_job
from greedy_tasks.scoring.scores import score_notes
from greedy_tasks.stored.data import open_prepared
from greedy_tasks.stored.records import Data, Json, LayerRecord, Parts, StoredRows, TunedRecord
from greedy_tasks.training.devices import DEVICE_TAG
from greedy_tasks.versions.promotion import judge
from greedy_tasks.versions.register import register

from .building import Built, StoreBuilder, output_of
from .dispatch import Gpu

log = logging.getLogger("greedy")


@contextmanager
def tracked(services: Services, gpu: Gpu, name: str, job: str) -> Iterator[Run]:
    """The flow's parent run in MLflow, which is tagged with the devices that did its work."""
    with services.tracker.run(name, job, {"greedy.flow_run_id": str(flow_run.id)}) as run:
        yield run
        if gpu.devices:
            run.record(tags={DEVICE_TAG: ", ".join(sorted(gpu.devices))})


def shown_safely(spec: Spec) -> Spec:
    """The spec with no secret in its addresses."""
    places = {"root": spec.data.root, **spec.data.locations()}
    cleaned = spec.data.model_copy(update={name: redacted(place) for name, place in places.items()})
    return spec.model_copy(update={"data": cleaned})


def describe(store: Store, spec: Spec, data: Data, run: Run) -> None:
    """Log what the run starts from."""
    shown = shown_safely(spec)
    prepared = open_prepared(store, data)
    run.record(params={"seed": spec.seed, "rows": prepared.train.rows}, tags={"greedy.data": data.digest})
    run.attach_files({"spec.json": shown.model_dump_json(indent=2, exclude_unset=True).encode()})
    for note in prepared.notes:
        log.info("%s", note)


def conclude(
    services: Services,
    builder: StoreBuilder,
    spec: Spec,
    data: Data,
    stack: list[Built[LayerRecord]],
    tuning: Built[TunedRecord] | None,
    base: str | None = None,
    notes: Sequence[str] = (),
) -> Json:
    """Score the model, write its report, register it and judge it. `base` is the version that it started from."""
    store = services.store
    run = builder.run
    top = output_of(stack, StoredRows(data, spec.seed))
    parts = Parts(
        data=data,
        layers=[layer.record for layer in stack],
        tuned=tuning and tuning.record,
        detector=builder.detect(top) if spec.data.raises_alarms else quick_detector(services, top),
    )
    layers = []
    for depth, layer in enumerate(stack, start=1):
        output = StoredRows(data, spec.seed, parts.encoders[:depth])
        places = {"encoder": store.uri(layer.record.weights), "dataset": builder.uri_of(output)}
        layers.append(layer.summary() | places)

    prepared = open_prepared(store, data)
    if not has_test_score(prepared) and (job := own_folds_job(store, spec, parts)):
        parts = parts.model_copy(update={"folds": builder.cross_validate(job)})
    own_notes = [*notes, *score_notes(store, spec, parts)]
    for note in own_notes:
        log.info("%s", note)
    all_notes = [*prepared.notes, *parts.warnings, *own_notes]

    log.info("Scoring the model and writing its report")
    report = assess(store, shown_safely(spec), parts, all_notes)
    run.record(metrics=report.metrics)
    run.attach_files({"report.html": store.get(report.page)})

    version = register(services, shown_safely(spec), parts, report, run.id, base)
    decision = judge(services, version, spec, parts, builder.cross_validate)
    promotion = decision.model_dump(exclude={"drift"})
    champion = services.registry.champion(spec.name)
    run.record(tags={"greedy.model": version.uri, "greedy.promotion": json.dumps(promotion)})
    return {
        "model": version.uri,
        "new_version": version.run_id == run.id,
        "champion": champion and champion.uri,
        "promotion": promotion,
        "drift": decision.drift,
        "run_id": run.id,
        "report": store.uri(report.page),
        "layers": layers,
        "finetune": tuning and tuning.summary(),
        "metrics": report.metrics,
        "notes": all_notes,
    }
