"""A real call to each service, and what to do about those that fail."""

import uuid
from collections.abc import Callable
from functools import partial

from greedy_core.errors import InputError
from greedy_infra.fetch import redacted
from greedy_infra.keys import Folder, StoreKey
from greedy_infra.prefect_server import local_server
from greedy_infra.retry import Outage, ServiceError
from greedy_infra.services import Services
from greedy_infra.settings import Settings

from .pools import JOB_DEPLOYMENT, WATCHES
from .server import POOLS, Json, team_server

_START = "Start it (`make stack` runs them all), or correct {}."


def examine(settings: Settings) -> list[Json]:
    settings = settings.model_copy(update={"retry_seconds": 0})  # an absent service is the finding
    services = Services(settings)
    checks = [
        _check("store", partial(_store, services), _START.format("GREEDY_STORE and AWS_ENDPOINT_URL")),
        _check("mlflow", partial(_mlflow, services), _START.format("MLFLOW_TRACKING_URI")),
        _check("prefect", partial(_prefect, settings), _START.format("PREFECT_API_URL, which ends in /api")),
    ]
    if settings.prefect_api_url and checks[-1]["ok"]:
        again = "Run `greedy doctor` again."
        checks += [_check(f"{pool} pool", partial(_pool, settings, pool), again) for pool in POOLS]
        checks.append(_check("heartbeats", partial(_watches, settings), again))
    return checks


def _check(name: str, probe: Callable[[], str], fix: str) -> Json:
    try:
        return {"name": name, "ok": True, "detail": redacted(probe()), "fix": None}
    except Exception as error:  # whatever went wrong is a finding, and the other checks still run
        detail, _, advice = str(error).partition("\n")
        # The advice of an outage is to run this very command.
        explained = isinstance(error, InputError | ServiceError) and not isinstance(error, Outage)
        detail = detail.replace(" for 0 s", "") or type(error).__name__
        return {"name": name, "ok": False, "detail": redacted(detail), "fix": advice if explained else fix}


def _store(services: Services) -> str:
    bucket = services.store.bucket
    key = str(StoreKey(Folder.STAGING, f"doctor-{uuid.uuid4().hex}"))
    bucket.write(key, b"first")
    try:
        if bucket.create(key, b"second") or bucket.read(key) != b"first":
            raise ServiceError(
                f"{bucket.root} ignores conditional writes, which keep concurrent runs apart.\n"
                "Use an S3 server that honours If-None-Match, such as AWS S3 or SeaweedFS."
            )
    finally:
        bucket.delete(key)
    return f"{bucket.root}: writes, reads and put-if-absent work"


def _mlflow(services: Services) -> str:
    services.tracker.call(lambda client: client.search_registered_models(max_results=1))
    services.tracker.check_writable()
    # A database's address can hold a password.
    scheme, _, rest = services.settings.tracking_uri.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}: the registry answers"


def _prefect(settings: Settings) -> str:
    if not settings.prefect_api_url:
        local_server(settings).wait()
        return "a local server answers; runs stay on this machine, and need no workers"
    with team_server(settings) as server:
        release = server.send("GET", "/admin/version")
        if server.send("POST", "/work_pools/filter", {"limit": 1}) is None:
            raise ServiceError(f"{settings.prefect_api_url} is not Prefect's API.\nEnd PREFECT_API_URL with /api.")
    return f"{settings.prefect_api_url}: version {release}"


def _pool(settings: Settings, name: str) -> str:
    with team_server(settings) as server:
        pool = server.send("GET", f"/work_pools/{name}")
        workers = server.live_workers(name)
    if not workers:
        raise ServiceError(f"No worker is live.\nStart one: infra/start-worker.sh {name}")
    if pool["is_paused"]:
        raise ServiceError(f"The pool is paused.\nResume it: prefect work-pool resume {name}")
    # start-worker.sh names each worker of the gpu pool after its device.
    devices = f": {'; '.join(sorted(workers))}" if name == "gpu" else ""
    return f"live workers: {len(workers)}{devices}"


def _watches(settings: Settings) -> str:
    with team_server(settings) as server:
        if server.deployment(JOB_DEPLOYMENT) is None:
            return "nothing is deployed yet"
        found = server.search("automations", {"automations": {"name": {"any_": list(WATCHES)}}})
    if {automation["name"] for automation in found if automation["enabled"]} != set(WATCHES):
        raise ServiceError("The run of a worker that dies would hang for ever.\nRun `greedy deploy` again.")
    return "runs whose worker dies are marked Crashed"
