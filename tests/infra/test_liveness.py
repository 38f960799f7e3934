"""A run that Prefect took for dead counts as running for as long as it is alive. tests/team has the real outages."""

import pytest

import greedy
from greedy_flows.team.liveness import come_back
from greedy_flows.team.pools import SILENT_SECONDS, silence_message
from greedy_flows.team.server import team_server
from greedy_infra.presence import using
from greedy_infra.retry import ServiceError
from greedy_infra.services import open_services
from greedy_infra.settings import FLOW_RUN_SETTING


@pytest.fixture
def server(services):
    with team_server(open_services().settings) as server:
        yield server


@pytest.fixture
def run_id(server, monkeypatch):
    """A run that this process stands for, and that the watch for heartbeats has marked Crashed."""
    flow = server.send("POST", "/flows/", {"name": "silent"})
    run = server.send("POST", "/flow_runs/", {"flow_id": flow["id"], "state": {"type": "RUNNING"}})
    server.set_state(run["id"], "CRASHED", silence_message(SILENT_SECONDS))
    monkeypatch.setenv(FLOW_RUN_SETTING, run["id"])
    return run["id"]


def test_it_is_running_while_it_uses_the_store_and_crashed_afterwards(run_id):
    with using(open_services().store.bucket):
        assert greedy.result(run_id)["state"] == "Running"
    with pytest.raises(ServiceError, match="ended as Crashed"):
        greedy.result(run_id, wait=True)


def test_it_can_be_cancelled(run_id):
    with using(open_services().store.bucket):
        assert greedy.cancel(run_id)["state"] == "Cancelled"


def test_it_can_correct_prefect(server, run_id):
    come_back(server, server.run(run_id))
    assert server.run(run_id)["state_type"] == "RUNNING"
