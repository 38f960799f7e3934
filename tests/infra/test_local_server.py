"""The Prefect server that outlives a command. Most of these need not wait until it answers."""

import os
import shutil
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prefect import get_client

from greedy_flows.runtime import prefect_api
from greedy_infra.prefect_server import LocalServer
from greedy_infra.services import open_services


@pytest.fixture
def attach(tmp_path):
    """Finds or starts a server, and afterwards ends those that it started."""
    servers = []

    def attach(folder=tmp_path / "prefect", idle_seconds=600):
        folder.mkdir(exist_ok=True)
        servers.append(server := LocalServer(folder, idle_seconds))
        return server

    yield attach
    for server in servers:
        server.release()
        if server.process:
            server.process.kill()
            server.process.wait()


def test_it_wants_its_password_which_only_its_user_can_read(prefect_server):
    def status(auth):
        return httpx.post(f"{prefect_server.url}/flows/filter", auth=auth, trust_env=False).status_code

    assert (status(None), status(tuple(prefect_server.password.split(":")))) == (401, 200)
    files = list(prefect_server.folder.iterdir())
    (holder,) = [path for path in files if prefect_server.password.encode() in path.read_bytes()]
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_first_users_at_once_and_a_later_one_share_one_server(attach):
    with ThreadPoolExecutor(4) as pool:
        servers = list(pool.map(lambda _: attach(), range(4)))
    for server in servers:
        server.release()
    servers.append(attach())
    assert len({(server.url, server.password) for server in servers}) == 1
    assert sum(server.process is not None for server in servers) == 1


def test_it_stops_when_idle_but_not_while_anyone_uses_it(attach):
    first = attach(idle_seconds=0)
    second = attach()
    first.release()
    with pytest.raises(subprocess.TimeoutExpired):
        first.process.wait(3)

    second.release()

    assert first.process.wait(60) == 0
    assert not list(first.folder.glob("*.json"))


def test_a_killed_server_is_replaced(attach):
    first = attach()
    os.kill(first.process.pid, signal.SIGKILL)
    first.process.wait()
    assert attach().password != first.password


def test_a_copy_gets_its_own_server_and_a_move_ends_the_old_one(attach, tmp_path):
    first = attach()
    copy = shutil.copytree(first.folder, tmp_path / "copy")
    assert attach(copy).password != first.password

    moved = first.folder.rename(tmp_path / "moved")

    assert attach(moved).password != first.password
    first.process.wait(60)
    assert not first.folder.exists()


def test_an_upgrade_gets_its_own_server(attach, tmp_path, monkeypatch):
    first = attach()
    metadata = tmp_path / "libraries/prefect-99.0.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: prefect\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(tmp_path / "libraries")
    assert attach().password != first.password


def test_a_proxy_is_kept_away_from_the_homes_server(services, monkeypatch):
    with socket.socket() as proxy:  # it is bound and doesn't listen, so it refuses whoever tries it
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "example.org")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("PREFECT_API_URL", raising=False)
        with prefect_api(open_services()), get_client(sync_client=True) as client:
            assert client.hello().status_code == 200
