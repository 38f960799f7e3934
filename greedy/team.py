"""The jobs that use a team's workers, and those that look after its services."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast
from uuid import UUID

from greedy_core.errors import InputError
from greedy_infra.presence import using
from greedy_infra.settings import load_settings
from greedy_infra.store import open_store

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from greedy_flows.server import Server

    from .training import SpecLike


class Deployed(TypedDict):
    deployments: dict[str, str]  # FLOW/NAME -> id
    cron: str | None
    timezone: str | None
    chain: list[str]
    uploads: dict[str, str]  # local location -> its copy in the store
    notes: list[str]


class Check(TypedDict):
    name: str
    ok: bool
    detail: str
    fix: str | None


class Health(TypedDict):
    ok: bool
    checks: list[Check]


class Collected(TypedDict):
    dry_run: bool
    objects: int
    bytes: int
    folders: dict[str, int]  # bytes, by folder of the store
    running: int  # runs under way; with any, nothing is removed
    notes: list[str]


def deploy(
    spec: "SpecLike",
    overrides: Sequence[str] = (),
    *,
    cron: str | None = None,
    timezone: str = "UTC",
    chain: Sequence[str] = (),
    finetune_spec: "SpecLike | None" = None,
    samples: int = 100,
    upload: bool = True,
) -> Deployed:
    """Create or replace pretrain/NAME, finetune/NAME and sample/NAME. `chain` names those that follow a pretraining."""
    from .training import opened

    with opened(spec, overrides) as parsed, opened(finetune_spec or spec, () if finetune_spec else overrides) as tuning:
        with _server() as server, using(open_store().bucket):
            from greedy_flows import deploy as deploying

            deployed = deploying.deploy(
                server,
                parsed,
                schedule=None if cron is None else deploying.cron_schedule(cron, timezone),
                chain=chain,
                finetune_spec=tuning if finetune_spec else None,
                samples=samples,
                upload=upload,
            )
        return cast(Deployed, deployed)


def submit(
    spec: "SpecLike",
    overrides: Sequence[str] = (),
    *,
    wait: bool = False,
    idempotency_key: str | None = None,
    upload: bool = True,
) -> dict[str, Any]:
    """Start a run on the workers, and return its `flow_run_id` and `state`. With `wait`, also all that `run` would."""
    from greedy_core.spec import parse_spec

    from .training import opened

    with opened(spec, overrides) as parsed, _server() as server:
        from greedy_flows import deploy as deploying
        from greedy_flows.submit import outcome, start_run

        with using(open_store().bucket):  # until a run names the upload, `gc` would take it for garbage
            document, uploads = deploying.for_workers(parsed, upload)
            deployment = f"/deployments/name/pretrain/{parsed.name}"
            if server.send("GET", deployment) is None:
                deploying.deploy(server, parse_spec(document), upload=False)
            started = start_run(server, server.send("GET", deployment)["id"], {"spec": document}, idempotency_key)
        return started | {"uploads": uploads} | (outcome(server, started["flow_run_id"], wait) if wait else {})


def result(flow_run_id: str, *, wait: bool = False) -> dict[str, Any]:
    """A run's `state`, and its result once it has finished. A run that failed raises its error."""
    with _server() as server:
        from greedy_flows.submit import outcome

        return outcome(server, _checked(flow_run_id), wait)


def cancel(flow_run_id: str) -> dict[str, str]:
    """Stop a run and its jobs. Finished layers and checkpoints stay in the store."""
    with _server() as server:
        from greedy_flows.server import FINAL

        if server.run(_checked(flow_run_id))["state_type"] not in FINAL:
            server.cancel(flow_run_id)
        return {"flow_run_id": flow_run_id, "state": server.run(flow_run_id)["state"]["name"]}


def doctor() -> Health:
    """Make a real call to each service, and see that each pool has a live worker."""
    load_settings()
    from greedy_flows.doctor import examine

    checks = cast(list[Check], examine())
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def gc(*, dry_run: bool = False, older_than: float = 0) -> Collected:
    """Remove from the store what no registered version or run needs, if it is more than `older_than` days old."""
    if not older_than >= 0:
        raise InputError(f"{older_than} is not an age.\nGive a number of days, 0 or more.")
    deployed = _deployed_parameters if load_settings().prefect_api_url else None
    from greedy_tasks.gc import collect

    return cast(Collected, collect(dry_run, older_than, deployed))


def _server() -> "AbstractContextManager[Server]":
    load_settings()  # Prefect reads the environment when it is imported
    from greedy_flows.server import team_server

    return team_server()


def _deployed_parameters() -> str:
    with _server() as server:
        from greedy_flows.server import FINAL

        unfinished = server.search("flow_runs", {"flow_runs": {"state": {"type": {"not_any_": list(FINAL)}}}})
        return json.dumps([thing["parameters"] for thing in [*server.search("deployments", {}), *unfinished]])


def _checked(flow_run_id: str) -> str:
    try:
        return str(UUID(flow_run_id))
    except ValueError:
        raise InputError(f'"{flow_run_id}" is not the id of a flow run.\nUse the one that `submit` printed.') from None
