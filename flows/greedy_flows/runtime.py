"""The Prefect server that flows in this process report to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from greedy_infra.fetch import redacted
from greedy_infra.prefect_server import local_server
from greedy_infra.presence import using
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services


@contextmanager
def prefect_api(services: Services) -> Iterator[None]:
    """Call flows inside this: against PREFECT_API_URL, or else the home's own server."""
    settings = services.settings
    server = None if settings.prefect_api_url else local_server(settings)
    services.tracker.open()
    # Imported only now, since Prefect reads the environment then, and opening the services exports `.env`.
    from prefect import get_client
    from prefect.exceptions import Abort
    from prefect.settings import temporary_settings

    from .shards import shards_as_tasks
    from .team.server import CLIENT_RETRIES

    address: dict[Any, object] = {"api.url": settings.prefect_api_url}
    if server:
        _keep_loopback_from_proxies()
        server.wait()
        address = {"api.url": server.url, "api.auth_string": server.password}
    with temporary_settings(address):
        try:
            with get_client(sync_client=True) as client:
                client.api_version()
        except (httpx.HTTPError, RuntimeError) as error:
            raise ServiceError(
                redacted(f"Prefect at {address['api.url']} can't be used ({type(error).__name__}).\n")
                + "Check PREFECT_API_URL and PREFECT_API_AUTH_STRING, with `greedy doctor`."
            ) from None
        patience: dict[Any, object] = {} if server else {"client.max_retries": CLIENT_RETRIES}  # a team's may restart
        try:
            with temporary_settings(patience), using(services.store.bucket), shards_as_tasks(settings):
                yield
        except Abort as stop:
            raise ServiceError(f"{stop}\nRunning it again resumes from what it had stored.") from None


def _keep_loopback_from_proxies() -> None:
    """Prefect's client obeys `http_proxy`. A proxy can't reach the home's server, and must not see its password."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if exempt != "*" and "127.0.0.1" not in exempt.split(","):
        os.environ["no_proxy"] = f"{exempt},127.0.0.1".lstrip(",")
