"""Telling a run that has died from one that Prefect only couldn't hear.

Prefect marks a run Crashed when its heartbeats stop, as they also do while Prefect itself is away. But a live run keeps
renewing its mark in the store, which has no need of Prefect.
"""

import time

from greedy_infra.bucket import Bucket
from greedy_infra.presence import is_present

from .pools import SILENT_SECONDS, silence_message
from .server import Json, Server

_REPORTING_SECONDS = 3  # a run removes its mark a moment before it tells Prefect how it ended


def is_taken_for_dead(run: Json) -> bool:
    """Say whether a run is Crashed for no other reason than its silence."""
    return run["state_type"] == "CRASHED" and run["state"]["message"] == silence_message(SILENT_SECONDS)


def true_run(server: Server, bucket: Bucket, flow_run_id: object) -> Json:
    """The flow run as Prefect has it, but Running if it was taken for dead and is alive."""
    run = server.run(flow_run_id)
    if not is_taken_for_dead(run):
        return run
    if is_present(bucket, run["id"]):
        return run | {"state_type": "RUNNING", "state": {"type": "RUNNING", "name": "Running", "message": None}}
    time.sleep(_REPORTING_SECONDS)
    return server.run(flow_run_id)


def come_back(server: Server, run: Json) -> None:
    """Have a live run that was taken for dead shown as Running again."""
    # Prefect has freed the slot of a run that held one, and would end the run if it found it Running without it.
    if not run["state"]["state_details"].get("deployment_concurrency_lease_id"):
        server.set_state(run["id"], "RUNNING", "It was only out of touch.")
