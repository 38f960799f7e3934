"""The one flow of the `gpu` pool. A task can't name a work pool, so each is wrapped in a run of this.

A deployment names this file and its flow as its entrypoint, so neither may be renamed.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import flow

from greedy_infra.presence import using
from greedy_infra.services import Services, open_services
from greedy_tasks.training.devices import announce_device

from .results import publish, publishing_failure
from .shards import shards_as_tasks
from .team.names import TaskName
from .team.stopping import stoppable


@contextmanager
def on_worker(*, is_job: bool = False) -> Iterator[Services]:
    """Do for a flow that a worker has started what the command does for its own, and yield the worker's services."""
    logging.getLogger("greedy").setLevel(logging.INFO)  # the deployment sends this logger to Prefect
    with publishing_failure():
        services = open_services()
        with (
            stoppable(services.settings, is_job=is_job),
            using(services.store.bucket),
            shards_as_tasks(services.settings),
        ):
            yield services


@flow(name="gpu-job", persist_result=False)
def job(task: str, arguments: dict[str, Any]) -> None:
    """Train a layer, fine-tune, sample or predict, for a parent flow."""
    with on_worker(is_job=True) as services:
        found = TaskName.parse(task).load()
        device = announce_device(found.name)
        publish({"value": found(services, **arguments), "device": device})
