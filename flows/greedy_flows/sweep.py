"""Many specs as one flow. A layer that several share is trained once."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from prefect import flow

from greedy_core.errors import Diverged
from greedy_core.finetune.base import TunerSettings
from greedy_core.learners.base import LayerSettings
from greedy_core.stack import build_greedily
from greedy_core.task import TASKS
from greedy_infra.services import open_services
from greedy_infra.store import Store
from greedy_tasks.scoring.assemble import validate
from greedy_tasks.stored.jobs import job_for
from greedy_tasks.stored.records import Json, LayerRecord, Parts, StoredRows, TunedRecord
from greedy_tasks.training.grid import Candidate, sweep_candidates

from .building import Built, StoreBuilder, output_of
from .dispatch import workers_if_any
from .results import publish
from .steps import tracked
from .team.stopping import stoppable

RANKED_BY = (*(f"validation_{task.metric}" for task in TASKS), "validation_reconstruction_error")
AT_ONCE = 16  # jobs that one sweep keeps queued or running


@flow(name="sweep", persist_result=False)
def sweep(spec: dict[str, Any], grid: dict[str, list[Any]]) -> dict[str, Any]:
    """Train the spec with every combination of the grid's values, and rank them on validation rows."""
    services = open_services()
    store = services.store
    candidates = sweep_candidates(store, spec, grid)
    gpu = workers_if_any(services)
    with stoppable(services.settings), tracked(services, gpu, candidates[0].spec.name, "sweep") as run:
        run.record(params=grid)
        builder = _SharingBuilder(StoreBuilder(store, gpu, run))
        entries = gpu.each(lambda candidate: _train(builder, candidate), candidates)

        scored = [_score(store, entry) for entry in entries if not entry.error]
        if not scored:
            raise Diverged(f"Every spec in the sweep diverged. The first: {entries[0].error}")
        metric = next(name for name in RANKED_BY if all(name in row["metrics"] for row in scored))
        scored.sort(key=lambda row: (row["metrics"][metric], row["metrics"].get("validation_log_loss", 0)))
        result = {
            "run_id": run.id,
            "metric": metric,
            "best": scored[0]["set"],
            "results": scored,
            "failed": [{"set": entry.candidate.overrides, "error": entry.error} for entry in entries if entry.error],
            "layers_trained": sum(not layer.reused for layer in builder.layers.values()),
            "layers_reused": sum(layer.reused for layer in builder.layers.values()),
        }
        run.record(metrics=scored[0]["metrics"])
        run.attach_files({"ranking.json": json.dumps(result, indent=2).encode()})
        return publish(result)


class _SharingBuilder:
    """The builder of a sweep. The first spec to ask for a job does it, and the others wait for that outcome."""

    def __init__(self, builder: StoreBuilder) -> None:
        self.builder = builder
        self.layers: dict[str, Built[LayerRecord]] = {}  # every distinct layer, by its job's key
        self._outcomes: dict[str, Future[Built[Any]]] = {}
        self._room = threading.Semaphore(AT_ONCE)

    def fit(self, learner: LayerSettings, rows: StoredRows) -> Built[LayerRecord]:
        key = job_for(learner, rows).key
        self.layers[key] = self._once(key, lambda: self.builder.fit(learner, rows))
        return self.layers[key]

    def transform(self, encoder: Built[LayerRecord], rows: StoredRows) -> StoredRows:
        return self.builder.transform(encoder, rows)

    def tune(self, tuner: TunerSettings, rows: StoredRows) -> Built[TunedRecord]:
        return self._once(job_for(tuner, rows).key, lambda: self.builder.tune(tuner, rows))

    def _once(self, key: str, build: Callable[[], Built[Any]]) -> Built[Any]:
        mine: Future[Built[Any]] = Future()
        outcome = self._outcomes.setdefault(key, mine)  # atomic, so just one thread finds its own
        if outcome is mine:
            try:
                with self._room:
                    mine.set_result(build())
            except BaseException as error:
                mine.set_exception(error)
        return outcome.result()


@dataclass(frozen=True)
class _Entry:
    """What came of one spec: its layers and fine-tuning, or the reason why it has none."""

    candidate: Candidate
    layers: list[Built[LayerRecord]] = field(default_factory=list)
    tuned: TunedRecord | None = None
    error: str | None = None


def _train(builder: _SharingBuilder, candidate: Candidate) -> _Entry:
    tuner = candidate.spec.finetune
    rows = StoredRows(candidate.data, candidate.spec.seed)
    try:
        layers = build_greedily(candidate.layers, rows, builder)
        tuned = builder.tune(tuner, output_of(layers, rows)).record if tuner else None
    except Diverged as error:  # a grid is meant to find the settings that don't work
        return _Entry(candidate, error=str(error))
    return _Entry(candidate, layers, tuned)


def _score(store: Store, entry: _Entry) -> Json:
    parts = Parts(data=entry.candidate.data, layers=[layer.record for layer in entry.layers], tuned=entry.tuned)
    return {
        "set": entry.candidate.overrides,
        "metrics": validate(store, parts),
        "layers": [layer.summary() for layer in entry.layers],
    }
