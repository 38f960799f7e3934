"""What all models' deployments share: the two work pools, the job deployment, and the watch for dead workers."""

import httpx

from .names import DeploymentName
from .server import CLIENT_RETRIES, FINAL, POOLS, Json, Server

TAG = "greedy"
JOB_DEPLOYMENT = DeploymentName("gpu-job", "greedy")
HEARTBEAT_SECONDS = 30  # the least that Prefect allows
SILENT_SECONDS = 90
STARTING_SECONDS = 300
STOPPING_SECONDS = 30
WATCHES = (
    "greedy: crash runs with no heartbeat",
    "greedy: crash runs that never start",
    "greedy: end cancellations that no worker answers",
)


def prepare_pools(server: Server) -> None:
    """Set up whatever of this is missing. A pool that exists is left as it is, so it may be a Kubernetes one."""
    pools = {name: _pool(server, name) for name in POOLS}
    job = {"entrypoint": "greedy_flows.job.job", "description": "Runs one task for a parent flow."}
    put_deployment(server, JOB_DEPLOYMENT, "gpu", job)

    ours = {"prefect.resource.role": "tag", "prefect.resource.id": f"prefect.tag.{TAG}"}
    silent = _silence(["Running", "heartbeat"], ["*"], SILENT_SECONDS, [ours])  # its last state may have any name
    _watch(server, WATCHES[0], silent, "CRASHED")

    # A run that has yet to start, or is being cancelled, can end only under the usual names.
    ended = [state.capitalize() for state in FINAL]

    # On a cluster, a run may rightly wait hours for a node.
    plain = [name for name, pool in pools.items() if pool["type"] == "process"]
    on_plain_pool = {"prefect.resource.role": "work-pool", "prefect.resource.name": plain or ["none"]}
    never_started = _silence(["Pending"], ["Running", "heartbeat", *ended], STARTING_SECONDS, [ours, on_plain_pool])
    _watch(server, WATCHES[1], never_started, "CRASHED")

    # A run that is alive after all sees the new state, and stops itself.
    _watch(server, WATCHES[2], _silence(["Cancelling"], ended, STOPPING_SECONDS, [ours]), "CANCELLED")


def put_deployment(server: Server, name: DeploymentName, pool: str, fields: Json) -> str:
    """Create or replace a deployment, and return its id."""
    # Set here, so that they hold on a worker however it was started.
    environment = {
        "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
        "PREFECT_LOGGING_EXTRA_LOGGERS": TAG,
        "PREFECT_CLIENT_MAX_RETRIES": str(CLIENT_RETRIES),
        "PREFECT_CLIENT_RETRY_EXTRA_CODES": "500",  # Prefect's answer while its database is away
    }
    deployment = {
        "name": name.name,
        "flow_id": server.send("POST", "/flows/", {"name": name.flow})["id"],
        "work_pool_name": pool,
        "tags": [TAG],
        "job_variables": {"env": environment},
        "enforce_parameter_schema": False,  # the flow checks its spec, and explains it as the command does
        **fields,
    }
    return server.send("POST", "/deployments/", deployment)["id"]


def put_automation(server: Server, name: str, automation: Json | None) -> None:
    """Leave exactly this automation under the name, or none."""
    found = server.search("automations", {"automations": {"name": {"any_": [name]}}})
    found.sort(key=lambda other: other["id"])  # so that two callers at once keep the same one
    if automation and found:
        kept = found.pop(0)
        # Rewriting one makes the server forget the runs that it is watching.
        if not (kept["enabled"] and _contains(kept, automation)):
            server.send("PUT", f"/automations/{kept['id']}", {"name": name, **automation})
    elif automation:
        server.send("POST", "/automations/", {"name": name, **automation})
    for other in found:
        server.send("DELETE", f"/automations/{other['id']}")


def silence_message(seconds: int) -> str:
    """The message of the state in which a watch puts a silent run."""
    return f"Its worker was silent for {seconds} s."


def _pool(server: Server, name: str) -> Json:
    if found := server.send("GET", f"/work_pools/{name}"):
        return found
    try:
        return server.send("POST", "/work_pools/", {"name": name, "type": "process"})
    except httpx.HTTPStatusError as error:
        if error.response.status_code != 409:  # someone else has just created it
            raise
        return _pool(server, name)


def _watch(server: Server, name: str, silence: Json, state: str) -> None:
    """Put a silent run in this state. A killed worker reports nothing, so its run would stay as it is for ever."""
    action = {"type": "change-flow-run-state", "state": state, "message": silence_message(silence["within"])}
    put_automation(server, name, {"trigger": silence, "actions": [action]})


def _silence(after: list[str], expect: list[str], seconds: int, related: list[Json]) -> Json:
    """A trigger that fires when one of a run's events is followed by none of those expected."""
    return {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": related,
        "for_each": ["prefect.resource.id"],
        "after": [f"prefect.flow-run.{event}" for event in after],
        "expect": [f"prefect.flow-run.{event}" for event in expect],
        "threshold": 1,
        "within": seconds,
    }


def _contains(stored: object, wanted: object) -> bool:
    """Whether the server holds what we want. It adds fields of its own, and keeps lists in any order."""
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(_contains(stored.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(stored) == len(wanted) and all(any(_contains(a, b) for a in stored) for b in wanted)
    return stored == wanted
