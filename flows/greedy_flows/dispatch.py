"""Where a piece of heavy work runs: in this process, or as a flow run of its own on the `gpu` pool."""

import contextvars
import logging
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from prefect import Task
from prefect.deployments import run_deployment
from prefect.runtime import flow_run

from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_tasks.training.devices import announce_device

from .results import error_of, result_of
from .team.liveness import true_run
from .team.names import TaskName
from .team.pools import JOB_DEPLOYMENT, prepare_pools
from .team.server import FINAL, Json, Server, team_server

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger("greedy")

ATTEMPTS = 4
LONGEST_PAUSE_SECONDS = 5.0


class Gpu(Protocol):
    """The place where a flow has its heavy tasks done."""

    devices: set[str]  # those that the tasks so far have run on

    def run(self, task: Task[..., R], **arguments: Any) -> R:
        """Run a module-level task whose arguments and result are JSON. Large things pass through the store."""

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Call a function that uses `run` on every item, side by side where that is quicker."""

    def workers(self) -> int:
        """How many tasks can run at once."""


@dataclass
class ThisProcess:
    """Runs the tasks here, one after another."""

    services: Services
    devices: set[str] = field(default_factory=set)

    def run(self, task: Task[..., R], **arguments: Any) -> R:
        if not self.devices:
            self.devices.add(announce_device(task.name))
        return task(self.services, **arguments)

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return [function(item) for item in items]

    def workers(self) -> int:
        return 1


@dataclass
class GpuPool:
    """Runs each task as a child of this flow run, on a worker of the `gpu` pool."""

    services: Services
    devices: set[str] = field(default_factory=set)
    stopping: threading.Event = field(default_factory=threading.Event)  # set when the flow wants its jobs stopped

    def run(self, task: Task[..., R], **arguments: Any) -> R:
        parameters = {"task": str(TaskName.of(task)), "arguments": arguments}
        step = uuid.uuid4().hex
        with team_server(self.services.settings) as server:
            server.outlast_outages()
            for attempt in range(1, ATTEMPTS + 1):
                run = self._run_job(server, task.name, parameters, f"{flow_run.id}:{step}:{attempt}")
                # Prefect's own retries don't cover a worker that died.
                if run["state_type"] != "CRASHED":
                    break
                log.warning("%s crashed on attempt %d of %d: %s", task.name, attempt, ATTEMPTS, run["state"]["message"])
            if run["state_type"] != "COMPLETED":
                raise error_of(server, run)
            result = server.call(lambda: result_of(run["id"]))
        assert result is not None
        self.devices.add(result["device"])
        return result["value"]

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        # A thread for every item, since one that waits for another's work must not keep a third from starting.
        with ThreadPoolExecutor(len(items)) as threads:
            try:
                futures = [threads.submit(contextvars.copy_context().run, function, item) for item in items]
                for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
                    finished.result()
            except BaseException:  # a cancellation reaches only this thread
                self.stopping.set()
                raise
        return [future.result() for future in futures]

    def workers(self) -> int:
        with team_server(self.services.settings) as server:
            return max(1, len(server.live_workers("gpu")))

    def _run_job(self, server: Server, name: str, parameters: Json, key: str) -> Json:
        """Start a child flow run, and return it once it has ended. If the flow ends first, `stoppable` cancels it."""
        self._pause(0)
        start: Callable[..., Any] = run_deployment
        request = {"parameters": parameters, "flow_run_name": name, "idempotency_key": key, "timeout": 0}
        child = server.call(lambda: start(str(JOB_DEPLOYMENT), **request))
        bucket = self.services.store.bucket
        pause = 0.5
        run = true_run(server, bucket, child.id)
        while run["state_type"] not in FINAL:
            # Short jobs are noticed quickly, and long ones cost the server little.
            pause = min(1.07 * pause, LONGEST_PAUSE_SECONDS)
            self._pause(pause)
            run = true_run(server, bucket, child.id)
        return run

    def _pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise ServiceError("The job was stopped with the rest of its flow.")


def workers_if_any(services: Services) -> Gpu:
    """The `gpu` pool, if this process shares all three services with a live worker of it. Otherwise, this process."""
    settings = services.settings
    workers = []
    if settings.prefect_api_url and settings.store and settings.mlflow_tracking_uri:
        with team_server(settings) as server:
            workers = server.live_workers("gpu")
            if workers:
                prepare_pools(server)
                log.info("Training on the gpu pool (live workers: %d)", len(workers))
    return GpuPool(services) if workers else ThisProcess(services)
