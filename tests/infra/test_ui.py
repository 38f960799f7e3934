"""`greedy ui` opens in one step for its user, and for no one else."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from greedy_infra.home.migrations import copy_database
from greedy_infra.services import open_services
from greedy_infra.ui.guard import open_gate
from tests.support.stack import eventually

SET_ALIAS = "/ajax-api/2.0/mlflow/registered-models/alias"


def browser(address):
    """A client that has opened the address, and kept its cookie."""
    client = httpx.Client(base_url=httpx.URL(address).copy_with(query=None), trust_env=False, timeout=60)
    client.opened = client.get(address, follow_redirects=True)
    return client


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [*children, *(further for child in children for further in descendants(child))]


def listens_on_a_port(pid):
    held = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return any(row[3] == "0A" and f"socket:[{row[9]}]" in held for row in rows)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at the servers in /proc")
def test_only_the_printed_addresses_read_or_change_anything_and_the_servers_end_with_the_command(home, prefect_server):
    (home / "prefect").mkdir()
    copy_database(prefect_server.folder / "prefect.db", home / "prefect/prefect.db")  # quicker than making one
    registry = open_services().registry
    with registry.tracker.run("churn", "run") as run:
        registry.add("churn", "identity", run, {})
    crowning = {"name": "churn", "alias": "champion", "version": "1"}

    with subprocess.Popen([sys.executable, "-m", "greedy_cli", "ui", "--json"], stdout=subprocess.PIPE) as ui:
        try:
            addresses = json.loads(b"".join(ui.stdout.readline() for _ in range(4)))
            prefect, mlflow = browser(addresses["prefect"]), browser(addresses["mlflow"])
            assert "Prefect" in prefect.opened.text and "MLflow" in mlflow.opened.text

            for page, path, body in (mlflow, SET_ALIAS, crowning), (prefect, "/api/flows/", {"name": "mine"}):
                url = page.base_url.join(path)
                assert httpx.post(url, json=body, trust_env=False).status_code == 401
                assert httpx.get(url, params=body, trust_env=False).status_code == 401
                assert page.post(path, json=body, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
                assert page.post(path, json=body, headers={"Origin": "null"}).status_code == 403
            assert registry.champion("churn") is None

            own_page = {"Origin": str(mlflow.base_url).rstrip("/")}
            assert mlflow.post(SET_ALIAS, json=crowning, headers=own_page).status_code == 200
            assert registry.champion("churn").number == 1
            assert prefect.post("/api/flows/filter").status_code == 200
            servers = descendants(ui.pid)
            sockets = Path(f"/proc/{servers[0]}/cwd").readlink()
            assert sockets.stat().st_mode & 0o077 == 0
            assert listens_on_a_port(ui.pid) and not any(map(listens_on_a_port, servers))
        finally:
            ui.kill()
    eventually(lambda: not any(Path(f"/proc/{pid}/cwd").exists() for pid in servers), seconds=30, every=0.1)
    shutil.rmtree(sockets)


def test_the_address_that_starts_a_browser_works_once(tmp_path):
    with open_gate(tmp_path / "socket") as gate:
        address = gate.single_use_address()
        assert [httpx.get(address, trust_env=False).status_code for _ in range(2)] == [303, 401]
        assert [httpx.get(gate.address, trust_env=False).status_code for _ in range(2)] == [303, 303]
        assert httpx.get(gate.address + "é", trust_env=False).status_code == 401
