"""The flows as the `cpu` pool runs them: the same steps, with the heavy ones sent to the `gpu` pool.

Users' deployments name this file and its flows as their entrypoints, so none of them may be renamed.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, flow
from prefect.runtime import flow_run
from prefect.states import Completed

from greedy_core.spec import parse_spec
from greedy_infra.services import Services
from greedy_tasks.upload import uploaded_locations
from greedy_tasks.using.samples import Request

from .dispatch import GpuPool
from .finetune import finetune_on
from .grow import grow_on
from .held_back import is_held_back
from .job import on_worker
from .predict import predict_on
from .pretrain import pretrain_on
from .sample import sample_on
from .team.server import Server, team_server
from .team.snapshots import refuse_snapshots, with_new_data


# `spec` is typed loosely, so that it is `parse_spec` that explains a wrong one.
@flow(name="pretrain", persist_result=False)
def pretrain(spec: Any) -> State:
    """Train each layer, fine-tune if the spec says so, and register the model."""
    with _serving(spec) as services:
        return _ending(pretrain_on(services, GpuPool(services), spec))


@flow(name="finetune", persist_result=False)
def finetune(model: str, spec: Any, new_data: dict[str, Any] | None = None) -> State:
    """Fine-tune a registered stack on the spec's labels, as a new version.

    A chain gives `new_data`, the `data` of the pretraining before, whose files take the place of the spec's uploads.
    """
    with _serving(None if new_data else spec) as services:
        if new_data:
            spec = with_new_data(services.store, spec, new_data)
        return _ending(finetune_on(services, GpuPool(services), model, spec))


@flow(name="sample", persist_result=False)
def sample(model: str, n: int = 100, label: str | int | None = None, seed: int = 0) -> State:
    """Draw samples from a registered model, and save them to the store and to MLflow."""
    with _serving(None) as services:
        request = Request(model=model, n=n, label=label, seed=seed)
        return _ending(sample_on(services, GpuPool(services), request))


@flow(name="predict", persist_result=False)
def predict(model: str, data: str | None = None, output: str | None = None) -> State:
    """Write a registered model's answers for a file, a folder or an S3 prefix to one file, whole or not at all."""
    with _serving(None) as services:
        return _ending(predict_on(services, GpuPool(services), model, data, output))


@flow(name="grow", persist_result=False)
def grow(spec: Any, minutes: float = 10) -> State:
    """Choose the spec's layers and fine-tuner on its labels. The result holds them, and nothing is registered."""
    began = time.time()
    with _serving(spec) as services:
        return Completed(message=" ".join(grow_on(services, GpuPool(services), spec, minutes, began)["summary"]))


@contextmanager
def _serving(spec: Any) -> Iterator[Services]:
    """Yield the worker's services. A run that started by itself is refused if its `spec` names a snapshot."""
    with on_worker() as services:
        with team_server(services.settings) as server:
            run = server.run(flow_run.id)
            _skip_overdue_ticks(server, run)
        # `deploy` makes no such schedule or trigger, but Prefect's own pages can.
        unasked = run["auto_scheduled"] or (run["created_by"] or {}).get("type") == "AUTOMATION"
        if spec and unasked:
            refuse_snapshots(uploaded_locations(services.store, parse_spec(spec)), "A schedule or a trigger")
        yield services


def _ending(result: dict[str, Any]) -> State:
    """The run's last state. A chained job learns the exact version from the first word of its message."""
    model = result["model"]
    if is_held_back(result.get("promotion"), is_champion=result.get("champion") == model):
        return Completed(name="HeldBack", message=f"{model} is held back: {result['promotion']['reason']}")
    return Completed(message=model)


def _skip_overdue_ticks(server: Server, run: dict[str, Any]) -> None:
    """Cancel the ticks that queued up behind a long run. This one reads the data that they would have read."""
    if not run["auto_scheduled"]:
        return
    overdue = {
        "deployment_id": {"any_": [run["deployment_id"]]},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": run["start_time"]},
    }
    for other in server.search("flow_runs", {"flow_runs": overdue}):
        if other["auto_scheduled"]:  # a run that someone asked for keeps its turn
            server.set_state(other["id"], "CANCELLED", f"Skipped: flow run {run['id']} does the same work.")
