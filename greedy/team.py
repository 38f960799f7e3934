"""The jobs that use a team's workers, and those that look after its services."""

import json
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, cast
from uuid import UUID

from greedy_core.errors import InputError
from greedy_infra.presence import is_present, using
from greedy_infra.services import Services, open_services

if TYPE_CHECKING:
    from greedy_flows.team.server import Server

    from .training import SpecLike


class Deployed(TypedDict):
    deployments: dict[str, str]  # FLOW/NAME -> id
    cron: str | None
    predict_cron: str | None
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
    predict: str | None = None,
    to: str | None = None,
    predict_cron: str | None = None,
    upload: bool = True,
) -> Deployed:
    """Create or replace the spec's deployments. `chain` names those that follow a pretraining.

    `predict` and `to` are the data and the output of predict/NAME.
    """
    from .training import opened

    services = open_services()
    with (
        opened(services, spec, overrides) as parsed,
        opened(services, finetune_spec, ()) if finetune_spec else nullcontext() as tuning,
        _server(services) as server,
        using(services.store.bucket),
    ):
        from greedy_flows.team import deploy as deploying

        nightly = None if predict_cron is None else deploying.cron_schedule(predict_cron, timezone)
        deployed = deploying.deploy(
            server,
            services.store,
            parsed,
            schedule=None if cron is None else deploying.cron_schedule(cron, timezone),
            chain=chain,
            finetune_spec=tuning,
            samples=samples,
            scoring=deploying.Scoring(predict and os.fspath(predict), to and os.fspath(to), nightly),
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

    services = open_services()
    store = services.store
    with opened(services, spec, overrides) as parsed, _server(services) as server:
        from greedy_flows.team import deploy as deploying
        from greedy_flows.team.names import DeploymentName
        from greedy_flows.team.submit import outcome, start_run

        name = DeploymentName("pretrain", parsed.name)
        with using(store.bucket):  # until a run names the upload, `gc` would take it for garbage
            document, uploads = deploying.for_workers(store, parsed, upload)
            if deployment := server.deployment(name):
                deployment_id = deployment["id"]
            else:
                deployed = deploying.deploy(server, store, parse_spec(document), upload=False)
                deployment_id = deployed["deployments"][str(name)]
            started = start_run(server, deployment_id, {"spec": document}, idempotency_key)
        ended = outcome(server, store.bucket, started["flow_run_id"], wait) if wait else {}
        return started | {"uploads": uploads} | ended


def result(flow_run_id: str, *, wait: bool = False) -> dict[str, Any]:
    """A run's `state`, and its result once it has finished. A run that failed raises its error."""
    services = open_services()
    with _server(services) as server:
        from greedy_flows.team.submit import outcome

        return outcome(server, services.store.bucket, _checked(flow_run_id), wait)


def cancel(flow_run_id: str) -> dict[str, str]:
    """Stop a run and its jobs. Finished layers and checkpoints stay in the store."""
    services = open_services()
    with _server(services) as server:
        from greedy_flows.team.server import FINAL

        run = server.run(_checked(flow_run_id))
        has_jobs = any(job["state_type"] not in FINAL for job in server.jobs_of(run["id"]))
        if run["state_type"] == "CRASHED" and (has_jobs or is_present(services.store.bucket, run["id"])):
            # After a long outage Prefect takes a live run for dead, and lets no Crashed run go to Cancelling.
            server.set_state(run["id"], "CANCELLED", "The run was cancelled.")
        server.cancel(run)
        server.cancel_jobs_of(run["id"])  # a run whose worker has died can't stop them itself
        return {"flow_run_id": flow_run_id, "state": server.run(flow_run_id)["state"]["name"]}


def doctor() -> Health:
    """Make a real call to each service, and see that each pool has a live worker."""
    settings = open_services().settings  # first, since Prefect reads the environment when it is imported
    from greedy_flows.team.doctor import examine

    checks = cast(list[Check], examine(settings))
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def gc(*, dry_run: bool = False, older_than: float = 0) -> Collected:
    """Remove from the store what no registered version or run needs, if it is more than `older_than` days old."""
    if not older_than >= 0:
        raise InputError(f"{older_than} is not an age.\nGive a number of days, 0 or more.")
    services = open_services()
    deployed = partial(_deployed_parameters, services) if services.settings.prefect_api_url else None
    from greedy_tasks.stored.gc import collect

    return cast(Collected, collect(services, dry_run, older_than, deployed))


def _server(services: Services) -> AbstractContextManager["Server"]:
    # Imported only now, since Prefect reads the environment then, and opening the services exports `.env`.
    from greedy_flows.team.server import team_server

    return team_server(services.settings)


def _deployed_parameters(services: Services) -> str:
    with _server(services) as server:
        from greedy_flows.team.server import FINAL

        unfinished = server.search("flow_runs", {"flow_runs": {"state": {"type": {"not_any_": list(FINAL)}}}})
        return json.dumps([thing["parameters"] for thing in [*server.search("deployments", {}), *unfinished]])


def _checked(flow_run_id: str) -> str:
    try:
        return str(UUID(flow_run_id))
    except ValueError:
        raise InputError(f'"{flow_run_id}" is not the id of a flow run.\nUse the one that `submit` printed.') from None
