"""Starting a run on the workers, and following it to its result."""

import logging
import time
import uuid
from collections import Counter

from greedy_core.errors import InputError
from greedy_infra.bucket import Bucket

from ..results import error_of, result_of
from .liveness import true_run
from .server import FINAL, POOLS, Json, Server

POLL_SECONDS = 2.0
log = logging.getLogger("greedy")


def start_run(server: Server, deployment_id: str, parameters: Json, idempotency_key: str | None) -> Json:
    # There is always a key, so that repeating a request whose answer was lost starts nothing more.
    mark = uuid.uuid4().hex
    request = {"parameters": parameters, "idempotency_key": idempotency_key or mark, "labels": {"greedy.submit": mark}}
    run = server.send("POST", f"/deployments/{deployment_id}/create_flow_run", request)
    if run["parameters"] != parameters:  # Prefect itself says nothing
        raise InputError(
            f'The idempotency key "{idempotency_key}" belongs to flow run {run["id"]}, which has another spec or '
            "other data. Nothing was started.\nUse a new key."
        )
    created = run["labels"].get("greedy.submit") == mark
    log.info("Started flow run %s" if created else "That idempotency key has started flow run %s already", run["id"])
    for pool in POOLS:
        if run["state_type"] not in FINAL and not server.live_workers(pool):
            log.warning("The %s pool has no live worker, so the run will wait for one. See `greedy doctor`.", pool)
    return {"flow_run_id": run["id"], "state": run["state"]["name"], "created": created}


def outcome(server: Server, bucket: Bucket, flow_run_id: str, wait: bool) -> Json:
    """The run's state, with its result once it has one. A run that failed raises its error here."""
    run = true_run(server, bucket, flow_run_id)
    if wait:
        server.outlast_outages()
    shown = Counter[str]()  # how many lines of each run's log have been read
    while wait and run["state_type"] not in FINAL:
        time.sleep(POLL_SECONDS)
        run = true_run(server, bucket, flow_run_id)
        _relay_logs(server, flow_run_id, shown)
    state = {"flow_run_id": run["id"], "state": run["state"]["name"]}
    if run["state_type"] not in FINAL:
        return state
    if run["state_type"] != "COMPLETED":
        raise error_of(server, run)
    result = server.call(lambda: result_of(flow_run_id))
    return state | (result or {})


def _relay_logs(server: Server, flow_run_id: str, shown: Counter[str]) -> None:
    """Repeat here what the run and its jobs have logged since the last look."""
    jobs = server.jobs_of(flow_run_id)
    lines = []
    for run in [flow_run_id, *(job["id"] for job in jobs)]:
        new = server.search("logs", {"logs": {"flow_run_id": {"any_": [run]}}, "sort": "TIMESTAMP_ASC"}, shown[run])
        shown[run] += len(new)
        lines += [line for line in new if line["name"] == log.name]
    for line in sorted(lines, key=lambda line: line["timestamp"]):
        log.log(line["level"], "%s", line["message"])
