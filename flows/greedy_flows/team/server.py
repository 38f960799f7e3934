"""Calls to a team's Prefect server, which ride out its restart."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from prefect import get_client
from prefect import settings as prefect
from prefect.client.orchestration import SyncPrefectClient

from greedy_core.errors import InputError
from greedy_infra.fetch import redacted
from greedy_infra.retry import ServiceError, patiently
from greedy_infra.settings import Settings

from .names import DeploymentName

T = TypeVar("T")
Json = dict[str, Any]

POOLS = ("cpu", "gpu")
FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
CANCELLED = ("CANCELLING", "CANCELLED")
OUTAGE_SECONDS = 3600  # how long Prefect may be away before whoever waits for a run gives up
CLIENT_RETRIES = 8  # of Prefect's own client in a run. Its pauses double, and come to about 8 minutes
_PAGE = 200


class Server:
    def __init__(self, client: SyncPrefectClient, retry_seconds: float) -> None:
        self.client = client
        self.retry_seconds = retry_seconds

    def outlast_outages(self) -> None:
        """Be far more patient from now on. Call this before waiting for a run, which goes on without Prefect."""
        self.retry_seconds = max(self.retry_seconds, OUTAGE_SECONDS)

    def call(self, request: Callable[[], T]) -> T:
        """Make a request that is safe to repeat."""
        name = redacted(f"Prefect at {self.client.api_url}")
        try:
            return patiently(request, service=name, transient=_transient, seconds=self.retry_seconds)
        except httpx.HTTPStatusError as error:
            if error.response.status_code not in (401, 403):
                raise
            raise ServiceError(f"{name} refused the credentials.\nCheck PREFECT_API_AUTH_STRING.") from None

    def send(self, method: Any, path: Any, body: Json | None = None) -> Any:
        """The JSON that the REST API answers, or None if there is no such thing."""
        try:
            answer = self.call(lambda: self.client.request(method, path, json=body))
        except httpx.HTTPStatusError as error:
            if error.response.status_code == 404:
                return None
            raise
        return answer.json() if answer.content else None

    def search(self, things: str, query: Json, skip: int = 0) -> list[Json]:
        """All the things that match a filter, but for the first `skip`."""
        found: list[Json] = []
        while True:
            page = self.send("POST", f"/{things}/filter", {**query, "offset": skip + len(found), "limit": _PAGE}) or []
            found += page
            if len(page) < _PAGE:
                return found

    def deployment(self, name: DeploymentName) -> Json | None:
        return self.send("GET", f"/deployments/name/{name}")

    def jobs_of(self, flow_run_id: object) -> list[Json]:
        """The child runs of a flow run."""
        return self.search("flow_runs", {"flow_runs": {"parent_flow_run_id": {"any_": [str(flow_run_id)]}}})

    def run(self, flow_run_id: object) -> Json:
        run = self.send("GET", f"/flow_runs/{flow_run_id}")
        if run is None:
            raise InputError(f"Prefect has no flow run {flow_run_id}.\nUse the flow_run_id that `submit` printed.")
        return run

    def set_state(self, flow_run_id: object, state: str, message: str | None = None) -> None:
        self.send("POST", f"/flow_runs/{flow_run_id}/set_state", {"state": {"type": state, "message": message}})

    def cancel(self, run: Json) -> None:
        """Ask a run to stop, unless it has ended or has been asked already."""
        if run["state_type"] not in (*FINAL, *CANCELLED):
            self.set_state(run["id"], "CANCELLING")

    def cancel_jobs_of(self, flow_run_id: object) -> None:
        for job in self.jobs_of(flow_run_id):
            self.cancel(job)

    def live_workers(self, pool: str) -> list[str]:
        workers = self.search(f"work_pools/{pool}/workers", {"workers": {"status": {"any_": ["ONLINE"]}}})
        return [worker["name"] for worker in workers]


@contextmanager
def team_server(settings: Settings, retry_seconds: float | None = None) -> Iterator[Server]:
    if not settings.prefect_api_url:
        raise InputError(
            "PREFECT_API_URL is not set, so there is no server to send this to.\n"
            "Use the .env that `make stack` writes, or train here with `greedy run`."
        )
    chosen: dict[Any, object] = {
        # Prefect may have been imported before .env was read.
        prefect.PREFECT_API_URL: settings.prefect_api_url,
        prefect.PREFECT_API_AUTH_STRING: os.environ.get(
            "PREFECT_API_AUTH_STRING", prefect.PREFECT_API_AUTH_STRING.value()
        ),
        # Its own retries and version check would come on top of ours, and know nothing of the time limit.
        prefect.PREFECT_CLIENT_MAX_RETRIES: 0,
        prefect.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    }
    with prefect.temporary_settings(chosen), get_client(sync_client=True) as client:
        yield Server(client, settings.retry_seconds if retry_seconds is None else retry_seconds)


def _transient(error: Exception) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code >= 500 or error.response.status_code in (408, 429)
    return isinstance(error, httpx.TransportError)
