"""What a run would train and reuse, and why."""

from greedy_core.spec import Spec
from greedy_infra.store import digest_of, open_store

from .cache import StoredCheckpoints, finished, job_for, resolved_layers
from .data import open_prepared, prepare_data
from .records import Job, Json, LayerRecord, RecentRecord, Trained, TunedRecord

_CHANGES = {
    "data": "the data or its preprocessing changed",
    "labels": "the labels changed",
    "below": "a layer below changed",
    "seed": "the seed changed",
    "version": "this release trains it differently",
}


def plan(spec: Spec) -> Json:
    data = prepare_data(spec)
    recent = open_store().find(RecentRecord, digest_of(spec.name)) or RecentRecord(layers=[])
    layers: list[Json] = []
    below: tuple[str, ...] = ()
    for index, settings in enumerate(resolved_layers(spec, data)):
        before = recent.layers[index] if index < len(recent.layers) else None
        layers.append(_step(LayerRecord, job_for(settings, data, below, spec.seed), before, len(below), index))
        below += (layers[-1]["digest"],) if layers[-1]["reused"] else ()
    tuning = spec.finetune and job_for(spec.finetune, data, below, spec.seed)
    prepared = open_prepared(data)
    return {
        "name": spec.name,
        "data": {
            "rows": prepared.train.rows,
            "features": prepared.train.layout.width,
            "labelled": len(prepared.labels.known) if prepared.labels else 0,
            "test_rows": prepared.test.rows if prepared.test else 0,
        },
        "layers": layers,
        "finetune": tuning and _step(TunedRecord, tuning, recent.finetune, len(below), len(layers)),
        "notes": list(prepared.notes),
    }


def remember(name: str, layers: list[LayerRecord], tuned: TunedRecord | None) -> None:
    record = RecentRecord(layers=[layer.inputs for layer in layers], finetune=tuned.inputs if tuned else None)
    open_store().replace(digest_of(name), record)


def _step(kind: type[Trained], job: Job, before: Json | None, stored_below: int, depth: int) -> Json:
    record = finished(kind, job) if stored_below == depth else None
    if record:
        reason = "the store has it, from the same inputs"
    elif stored_below < depth:
        reason = f"layer {stored_below + 1}, below it, is to be trained"
    else:
        reason = _why(kind, job, before)
    digest = record.weights.digest if record else None
    return {"reused": record is not None, "reason": reason, "digest": digest, "settings": job.settings}


def _why(kind: type[Trained], job: Job, before: Json | None) -> str:
    store = open_store()
    if store.find(kind, job.key):
        return "its stored weights are missing or damaged"
    if StoredCheckpoints(store.bucket, job.key).keys():
        return "it was interrupted, and resumes from its checkpoint"
    if before is None:
        return "it is new"
    changes = [text for name, text in _CHANGES.items() if before[name] != job.inputs[name]]
    old, new = before["settings"], job.settings
    for name in ["kind"] if old["kind"] != new["kind"] else new:
        if old.get(name) != new[name]:
            changes.append(f"{name} changed from {old.get(name)} to {new[name]}")
    return "; ".join(changes) or "it is no longer in the store"
