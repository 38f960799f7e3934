"""Prefect's and MLflow's web pages: a team's own, or local servers over the embedded databases."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

from ..disk import check_writable
from ..fetch import redacted
from ..home.prefect_process import SETTINGS
from ..prefect_server import ready_database
from ..retry import ServiceError
from ..services import Services
from ..subprocesses import python_module
from .guard import Gate, open_gate


class _Program(NamedTuple):
    """The arguments of `python -m` that serve a page on the socket NAME.socket, and its settings."""

    arguments: list[str]
    settings: dict[str, str]


@dataclass
class Dashboards:
    """The pages by name. A team's has an address, and one that is served from here has a server and a gate."""

    log: Path
    remote: dict[str, str] = field(default_factory=dict)
    servers: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)

    def addresses(self) -> dict[str, str]:
        return self.remote | {name: gate.address for name, gate in self.gates.items()}

    def addresses_for_a_browser(self) -> list[str]:
        return [*self.remote.values(), *(gate.single_use_address() for gate in self.gates.values())]

    def check(self) -> None:
        for name, server in self.servers.items():
            if server.poll() is not None:
                raise ServiceError(f"The {name} server stopped.\nIts log is {self.log}.")

    def wait(self) -> None:
        """Wait for Ctrl-C, if any page is served from here."""
        with suppress(KeyboardInterrupt):
            while self.servers:
                self.check()
                time.sleep(1)


@contextmanager
def dashboards(services: Services) -> Iterator[Dashboards]:
    """Give the pages once they answer. Those that are served from here end with the block."""
    settings = services.settings
    pages = Dashboards(log=settings.home / "ui.log")
    programs = {}
    if settings.prefect_api_url:
        pages.remote["prefect"] = redacted(settings.prefect_api_url).rstrip("/").removesuffix("/api")
    else:
        programs["prefect"] = _prefect(ready_database(settings.folder("prefect")))
    if services.tracker.remote:
        pages.remote["mlflow"] = redacted(settings.tracking_uri)
    else:
        programs["mlflow"] = _mlflow(services.tracker.ready_uri())

    with ExitStack() as stack:
        # Not in TMPDIR, since a socket's path may have only about 100 characters.
        private = Path(stack.enter_context(TemporaryDirectory(prefix="greedy-ui-", dir="/tmp")))
        for name, program in programs.items():
            check_writable(settings.folder(), pages.log)
            log = stack.enter_context(pages.log.open("ab"))
            server = python_module(program.arguments, folder=private, settings=program.settings, log=log)
            pages.servers[name] = stack.enter_context(server)
            pages.gates[name] = stack.enter_context(open_gate(private / f"{name}.socket"))
        while not all(_answers(private / f"{name}.socket") for name in programs):
            pages.check()
            time.sleep(0.5)
        yield pages


def _prefect(database: Path) -> _Program:
    settings = {
        "PREFECT_HOME": str(database.parent),
        "PREFECT_SERVER_UI_ENABLED": "true",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": "pages",  # or it would write them among its own installed files
    }
    arguments = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--uds", "prefect.socket"]
    return _Program(arguments, SETTINGS | settings)


def _mlflow(uri: str) -> _Program:
    # The URI may hold a password, so it is no argument.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return _Program(["mlflow", "server", "--workers", "1", "--uvicorn-opts", "--uds mlflow.socket"], settings)


def _answers(socket: Path) -> bool:
    with suppress(httpx.TransportError), httpx.Client(transport=httpx.HTTPTransport(uds=str(socket))) as client:
        return client.get("http://localhost/").status_code < 500
    return False
