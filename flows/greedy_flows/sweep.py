"""Many specs as one flow. A layer that several share is trained once."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from prefect import flow

from greedy_core.errors import Diverged
from greedy_core.learners.base import LayerSettings
from greedy_core.spec import Spec
from greedy_infra.tracking import Run
from greedy_tasks.assemble import validate
from greedy_tasks.cache import job_for
from greedy_tasks.grid import sweep_candidates
from greedy_tasks.records import Data, Job, Json, Parts

from .dispatch import each
from .results import publish
from .steps import Built, build_layer, build_tuning, tracked

RANKED_BY = ("validation_error", "validation_rmse", "validation_reconstruction_error")


@dataclass
class _Entry:
    overrides: list[str]
    spec: Spec
    data: Data
    settings: list[LayerSettings]
    built: list[Built[Any]] = field(default_factory=list)  # its layers, then its fine-tuning
    error: str | None = None

    def next_job(self, settings: Any) -> Job:
        return job_for(settings, self.data, tuple(layer.digest for layer in self.built), self.spec.seed)


@flow(name="sweep", persist_result=False)
def sweep(spec: dict[str, Any], grid: dict[str, list[Any]]) -> dict[str, Any]:
    """Train the spec with every combination of the grid's values, and rank them on validation rows."""
    entries = [_Entry(*candidate) for candidate in sweep_candidates(spec, grid)]
    with tracked(entries[0].spec.name, "sweep") as run:
        run.record(params=grid)
        layers: list[Built[Any]] = []
        for depth in range(max(len(entry.settings) for entry in entries)):
            jobs = [(e, e.next_job(e.settings[depth])) for e in entries if depth < len(e.settings) and not e.error]
            layers += _build_each_once(jobs, build_layer, run)
        jobs = [(e, e.next_job(e.spec.finetune)) for e in entries if e.spec.finetune and not e.error]
        _build_each_once(jobs, build_tuning, run)

        scored = [_score(entry) for entry in entries if not entry.error]
        if not scored:
            raise Diverged(f"Every spec in the sweep diverged. The first: {entries[0].error}")
        metric = next(name for name in RANKED_BY if all(name in row["metrics"] for row in scored))
        scored.sort(key=lambda row: (row["metrics"][metric], row["metrics"].get("validation_log_loss", 0)))
        result = {
            "run_id": run.id,
            "metric": metric,
            "best": scored[0]["set"],
            "results": scored,
            "failed": [{"set": entry.overrides, "error": entry.error} for entry in entries if entry.error],
            "layers_trained": sum(not layer.reused for layer in layers),
            "layers_reused": sum(layer.reused for layer in layers),
        }
        run.record(metrics=scored[0]["metrics"])
        run.attach_files({"ranking.json": json.dumps(result, indent=2).encode()})
        return publish(result)


def _build_each_once(
    jobs: list[tuple[_Entry, Job]], build: Callable[[Job, Run], Built[Any]], run: Run
) -> list[Built[Any]]:
    def attempt(job: Job) -> Built[Any] | Diverged:
        try:
            return build(job, run)
        except Diverged as error:  # a grid is meant to find the settings that don't work
            return error

    distinct = {job.key: job for _, job in jobs}
    outcomes = dict(zip(distinct, each(attempt, distinct.values()), strict=True))
    for entry, job in jobs:
        if isinstance(outcome := outcomes[job.key], Built):
            entry.built.append(outcome)
        else:
            entry.error = str(outcome)
    return [outcome for outcome in outcomes.values() if isinstance(outcome, Built)]


def _score(entry: _Entry) -> Json:
    layers, tuned = entry.built[: len(entry.settings)], entry.built[-1].record if entry.spec.finetune else None
    return {
        "set": entry.overrides,
        "metrics": validate(Parts(data=entry.data, layers=[layer.record for layer in layers], tuned=tuned)),
        "layers": [{"digest": layer.digest, "reused": layer.reused} for layer in layers],
    }
