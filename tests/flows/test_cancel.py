import logging

from prefect import get_client
from prefect.runtime import flow_run

import greedy
from greedy_flows.team import stopping
from greedy_flows.team.server import team_server
from greedy_infra.services import open_services
from tests.support.tiny import table_spec


def test_cancel_stops_a_local_run_in_the_middle_of_a_layer(services, cli, monkeypatch):
    cancelled = []

    def cancel_at_the_first_epoch(record):
        if hasattr(record, "epoch") and not cancelled:
            cancelled.append(greedy.cancel(flow_run.id)["flow_run_id"])
        return True

    monkeypatch.setattr(stopping, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(logging.getLogger("greedy"), "filters", [cancel_at_the_first_epoch])
    outcome = cli("run", table_spec(), "--set", "layers.0={kind: rbm, units: 12, epochs: 1000, batch_size: 1}")

    assert outcome.code == 1
    assert "was cancelled" in outcome.err
    assert "epoch 1000/" not in outcome.err
    assert greedy.models() == []
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(cancelled[0]).state.is_cancelled()


def test_cancel_reaches_the_job_of_a_run_that_is_marked_crashed(services):
    with team_server(open_services().settings) as server:
        flow_id = server.send("POST", "/flows/", {"name": "orphans"})["id"]
        parent = server.send("POST", "/flow_runs/", {"flow_id": flow_id, "state": {"type": "CRASHED"}})
        step = server.send("POST", "/task_runs/", {"flow_run_id": parent["id"], "task_key": "job", "dynamic_key": "0"})
        running = {"flow_id": flow_id, "parent_task_run_id": step["id"], "state": {"type": "RUNNING"}}
        job = server.send("POST", "/flow_runs/", running)

        assert greedy.cancel(parent["id"])["state"] == "Cancelled"
        assert server.run(job["id"])["state_type"] == "CANCELLING"
