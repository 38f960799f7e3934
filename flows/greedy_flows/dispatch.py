"""Where a piece of heavy work runs: in this process, or as a flow run of its own on the `gpu` pool."""

import contextvars
import logging
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from prefect import Task
from prefect.deployments import run_deployment
from prefect.runtime import flow_run

from greedy_infra.retry import ServiceError
from greedy_infra.settings import load_settings

from .pools import JOB_DEPLOYMENT, prepare_pools
from .results import result_of
from .server import FINAL, Json, Server, error_of, team_server

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger("greedy")

ATTEMPTS = 4
AT_ONCE = 16  # jobs that one flow keeps queued or running
LONGEST_PAUSE_SECONDS = 5.0

# None while work stays in this process. The event is set when the flow wants its jobs stopped.
_stopping: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("stopping", default=None)


@contextmanager
def dispatching() -> Iterator[None]:
    """Inside this, `on_gpu` uses the `gpu` pool."""
    token = _stopping.set(threading.Event())
    try:
        yield
    finally:
        _stopping.reset(token)


@contextmanager
def workers_if_any() -> Iterator[None]:
    """Dispatch if this process shares all three services with a live worker of the `gpu` pool."""
    settings, workers = load_settings(), []
    if settings.prefect_api_url and settings.store and settings.mlflow_tracking_uri:
        with team_server() as server:
            if workers := server.live_workers("gpu"):
                prepare_pools(server)
                log.info("Training on the gpu pool (live workers: %d)", len(workers))
    with dispatching() if workers else nullcontext():
        yield


def on_gpu(task: Task[..., R], **arguments: Any) -> R:
    """Run a module-level task whose arguments and result are JSON. Large things pass through the store."""
    stopping = _stopping.get()
    if stopping is None:
        return task(**arguments)
    parameters, step = {"task": f"{task.fn.__module__}:{task.fn.__name__}", "arguments": arguments}, uuid.uuid4().hex
    with team_server() as server:
        for attempt in range(1, ATTEMPTS + 1):
            run = _run_job(server, task.name, parameters, f"{flow_run.id}:{step}:{attempt}", stopping)
            # Prefect's own retries don't cover a worker that died.
            if run["state_type"] != "CRASHED":
                break
            log.warning("%s crashed on attempt %d of %d: %s", task.name, attempt, ATTEMPTS, run["state"]["message"])
        if run["state_type"] != "COMPLETED":
            raise error_of(run)
        return (server.call(lambda: result_of(run["id"])) or {})["value"]


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call a function that uses `on_gpu` on every item, as many at once as there is room for."""
    stopping = _stopping.get()
    if stopping is None:
        return [function(item) for item in items]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        futures = [threads.submit(contextvars.copy_context().run, function, item) for item in items]
        try:
            for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
                finished.result()
        except BaseException:  # a cancellation reaches only this thread
            stopping.set()
            threads.shutdown(cancel_futures=True)
            stopping.clear()
            raise
    return [future.result() for future in futures]


def _run_job(server: Server, name: str, parameters: Json, key: str, stopping: threading.Event) -> Json:
    """Start a child flow run, and return it once it has ended. It never outlives a parent that can still act."""
    start: Callable[..., Any] = run_deployment
    child = server.call(
        lambda: start(JOB_DEPLOYMENT, parameters=parameters, flow_run_name=name, idempotency_key=key, timeout=0)
    )
    pause = 0.5  # short jobs are noticed quickly, and long ones cost the server little
    try:
        while (run := server.run(child.id))["state_type"] not in FINAL:
            if stopping.wait(pause := min(1.07 * pause, LONGEST_PAUSE_SECONDS)):
                raise ServiceError(f"{name} was stopped with the rest of its flow.")
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            Server(server.client, retry_seconds=0).cancel(child.id)
        raise
    return run
