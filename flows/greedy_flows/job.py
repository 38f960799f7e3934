"""The one flow of the `gpu` pool. A task can't name a work pool, so each is wrapped in a run of this."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from prefect import Task, flow

from greedy_core.errors import InputError
from greedy_infra.presence import using
from greedy_infra.store import open_store

from .results import publish


@contextmanager
def on_worker() -> Iterator[None]:
    """What the command does around a flow, for one that a worker has started."""
    logging.getLogger("greedy").setLevel(logging.INFO)  # the deployment sends this logger to Prefect
    with using(open_store().bucket):
        yield


@flow(name="gpu-job", persist_result=False)
def job(task: str, arguments: dict[str, Any]) -> None:
    """Train a layer, fine-tune or sample, for a parent flow."""
    named = re.fullmatch(r"(greedy_tasks\.[a-z_]+):([a-z_]+)", task)  # parameters name no other code
    found = getattr(import_module(named[1]), named[2], None) if named else None
    if not isinstance(found, Task):
        raise InputError(f"{task} is not one of Greedy's tasks.\nRun the same release on every worker.")
    with on_worker():
        publish({"value": found(**arguments)})
