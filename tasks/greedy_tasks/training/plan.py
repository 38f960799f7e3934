"""What a run would train and reuse, and why."""

from dataclasses import dataclass

from greedy_core.evaluation.forecast import forecast
from greedy_core.learners.base import LayerSettings
from greedy_core.spec import Spec
from greedy_core.stack import build_greedily
from greedy_infra.services import Services
from greedy_infra.store import Store, digest_of

from ..stored.checkpoints import StoredCheckpoints
from ..stored.data import open_prepared
from ..stored.jobs import finished, job_for
from ..stored.records import Job, Json, LayerRecord, RecentRecord, StoredRows, Trained, TunedRecord
from .start import Start, starting_point

_CHANGES = {
    "data": "the data or its preprocessing changed",
    "labels": "the labels changed",
    "below": "a layer below changed",
    "seed": "the seed changed",
    "version": "this release trains it differently",
}


def plan(services: Services, spec: Spec) -> Json:
    store = services.store
    start = starting_point(services, spec)
    data = start.data
    recent = store.find(RecentRecord, digest_of(spec.name)) or RecentRecord(layers=[])
    planner = _Planner(store, recent, start)
    rows = _PlannedRows(StoredRows(data, spec.seed), depth=0)
    layers = build_greedily(start.layers, rows, planner)

    tuning = None
    if start.finetune:
        reused = tuple(layer["digest"] for layer in layers if layer["reused"])
        top = _PlannedRows(StoredRows(data, spec.seed, reused), depth=len(layers))
        tuning = planner.step(TunedRecord, job_for(start.finetune, top.stored), top, recent.finetune)

    prepared = open_prepared(store, data)
    labelled = len(prepared.labels.known) if prepared.labels else 0
    forecasts = forecast(start.layers, prepared.train.layout, prepared.train.rows, labelled)
    return {
        "name": spec.name,
        "data": {
            "rows": prepared.train.rows,
            "features": prepared.train.layout.width,
            "labelled": labelled,
            "test_rows": prepared.test.rows if prepared.test else 0,
        },
        "layers": [{**layer, **expected} for layer, expected in zip(layers, forecasts, strict=True)],
        "finetune": tuning,
        "notes": [*prepared.notes, *start.notes],
    }


def remember(store: Store, name: str, layers: list[LayerRecord], tuned: TunedRecord | None) -> None:
    """Keep the inputs of a name's latest run, so that the next plan can say what has changed."""
    record = RecentRecord(layers=[layer.inputs for layer in layers], finetune=tuned.inputs if tuned else None)
    store.replace(digest_of(name), record)


@dataclass(frozen=True)
class _PlannedRows:
    """The output of `depth` layers, of which the store may hold only the lowest."""

    stored: StoredRows
    depth: int


@dataclass(frozen=True)
class _Planner:
    """The builder that trains nothing, and says what training would do."""

    store: Store
    recent: RecentRecord
    start: Start

    def fit(self, learner: LayerSettings, rows: _PlannedRows) -> Json:
        job = self.start.job(learner, rows.stored)
        if kept := self.start.kept(rows.stored):
            reason = "the champion has it, from the same rows"
            return {"reused": True, "reason": reason, "digest": kept.weights.digest, "settings": job.settings}
        before = self.recent.layers[rows.depth] if rows.depth < len(self.recent.layers) else None
        return self.step(LayerRecord, job, rows, before)

    def transform(self, encoder: Json, rows: _PlannedRows) -> _PlannedRows:
        stored = rows.stored.then(encoder["digest"]) if encoder["reused"] else rows.stored
        return _PlannedRows(stored, rows.depth + 1)

    def step(self, kind: type[Trained], job: Job, rows: _PlannedRows, before: Json | None) -> Json:
        """Say whether one job would be reused. `before` holds the inputs that it had in the latest run."""
        stored_below = len(rows.stored.encoders)
        digest = None
        if stored_below < rows.depth:
            reason = f"layer {stored_below + 1}, below it, is to be trained"
        elif record := finished(self.store, kind, job):
            reason = "the store has it, from the same inputs"
            digest = record.weights.digest
        else:
            reason = self._why_not_stored(kind, job, before)
        return {"reused": digest is not None, "reason": reason, "digest": digest, "settings": job.settings}

    def _why_not_stored(self, kind: type[Trained], job: Job, before: Json | None) -> str:
        if self.store.find(kind, job.key):
            return "its stored weights are missing or damaged"
        if StoredCheckpoints(self.store.bucket, job.key).keys():
            return "it was interrupted, and resumes from its checkpoint"
        if job.start:
            return "it goes on from the champion's weights"
        if not before:
            return "it is new"
        changes = [text for name, text in _CHANGES.items() if before[name] != job.inputs[name]]
        changes += _changed_settings(before["settings"], job.settings)
        return "; ".join(changes) or "it is no longer in the store"


def _changed_settings(old: Json, new: Json) -> list[str]:
    # Two kinds have few settings in common, so a change of kind is all that is worth saying.
    names = list(new) if old["kind"] == new["kind"] else ["kind"]
    return [f"{name} changed from {old.get(name)} to {new[name]}" for name in names if old.get(name) != new[name]]
