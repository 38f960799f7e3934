import json
import os
import re
import signal
import socket
import stat
import subprocess
import tomllib

import httpx
import pytest

from greedy_core.errors import InputError
from greedy_stack.backup import restore
from greedy_stack.health import answers
from greedy_stack.mlflow_admin import set_password
from greedy_stack.state import INFRA, State, write_settings
from greedy_stack.supervise import Supervisor
from tests.support.services import ANY_PORTS
from tests.support.stack import eventually


def compose(state, *files):
    options = [f"--file={INFRA.parent / name}" for name in ("docker-compose.yml", *files)]
    command = ["docker-compose", f"--env-file={os.devnull}", *options, "config", "--format=json"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"GREEDY_STACK": str(state)}))["services"]


def test_compose_runs_the_procfile_on_loopback_with_or_without_a_gpu(tmp_path):
    services = compose(tmp_path / "no credentials yet")
    for line in (INFRA / "Procfile").read_text().splitlines():
        name, command = line.split(": ./")
        assert command in " ".join(services[name]["entrypoint"] or services[name]["command"])
        assert services[name]["healthcheck"]["test"]
        assert {port["host_ip"] for port in services[name].get("ports", [])} <= {"127.0.0.1"}
    builders = [service for service in services.values() if "build" in service]
    assert [service["image"] for service in builders] == [services["gpu-worker"]["image"]]
    assert services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert services["gpu-worker"]["environment"]["GREEDY_DEVICE"] == "cuda"

    worker = compose(State.open(tmp_path, ANY_PORTS).folder, "infra/compose.no-gpu.yml")["gpu-worker"]
    assert "deploy" not in worker
    assert worker["environment"]["GREEDY_DEVICE"] == "cpu"
    assert "AWS_SECRET_ACCESS_KEY" in worker["environment"]
    assert "GREEDY_POSTGRES_PASSWORD" not in worker["environment"]


def test_the_image_has_every_extra_that_a_job_may_need():
    extras = tomllib.loads((INFRA.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.search(r'pip install .*"\.\[(.*)\]"', (INFRA / "Dockerfile").read_text())[1]
    assert set(installed.split(",")) == set(extras) - {"bench", "dev"}


def test_compose_passes_a_jobs_settings_to_the_workers_alone(tmp_path, monkeypatch):
    settings = {"HF_TOKEN": "token", "HF_ENDPOINT": "https://hub.example", "GREEDY_RETRY_SECONDS": "7"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    services = compose(tmp_path, "infra/compose.no-gpu.yml")

    for worker in ("cpu-worker", "gpu-worker"):
        assert services[worker]["environment"].items() >= settings.items()
        assert services[worker]["environment"].get("HF_HUB_OFFLINE") is None  # an empty value would be a setting
    assert "HF_TOKEN" not in services["prefect"]["environment"] | services["mlflow"]["environment"]


@pytest.mark.slow
@pytest.mark.turn(name="services")
def test_mlflows_page_works_under_the_stacks_own_name_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("GREEDY_HOST", "Models.example")
    state = State.open(tmp_path, ANY_PORTS)
    settings = state.client_settings()

    def search(host, origin):
        """What the page asks first. The request goes to loopback, with the headers that a browser would send."""
        return httpx.post(
            f"{settings['MLFLOW_TRACKING_URI']}/ajax-api/2.0/mlflow/experiments/search",
            json={"max_results": 1},
            headers={"Host": host, "Origin": origin},
            auth=(settings["MLFLOW_TRACKING_USERNAME"], settings["MLFLOW_TRACKING_PASSWORD"]),
            trust_env=False,
        ).status_code

    with Supervisor(state) as supervisor:
        supervisor.start(["postgres"])
        supervisor.start(["mlflow"])
        assert search("models.example:5000", "http://models.example:5000") == 200
        assert search("models.example", "https://models.example") == 200  # behind a proxy
        assert search("models.example:5000", "http://other.example") == 403
        assert search("other.example", "http://models.example") == 403


def test_credentials_are_private_lasting_and_each_stacks_own(tmp_path):
    state, other = (State.open(tmp_path / name, ANY_PORTS) for name in "ab")
    settings = state.client_settings()
    assert State.open(state.folder, {}).client_settings() == settings
    assert other.client_settings()["AWS_SECRET_ACCESS_KEY"] != settings["AWS_SECRET_ACCESS_KEY"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.folder.iterdir()} == {0o600}


def test_mlflow_takes_a_rotated_password(tmp_path, monkeypatch):
    """We write it straight to MLflow's table of accounts, so this fails if a new release changes that table."""
    from mlflow.server.auth.sqlalchemy_store import SqlAlchemyStore

    url = f"sqlite:///{tmp_path}/accounts.db"
    accounts = SqlAlchemyStore()
    accounts.init_db(url)
    accounts.create_user("greedy", "the old password", is_admin=True)
    monkeypatch.setenv("MLFLOW_AUTH_ADMIN_USERNAME", "greedy")
    monkeypatch.setenv("MLFLOW_AUTH_ADMIN_PASSWORD", "the new password")

    set_password(url)

    assert accounts.authenticate_user("greedy", "the new password")
    assert not accounts.authenticate_user("greedy", "the old password")


def test_a_users_own_lines_in_env_are_kept(tmp_path):
    (tmp_path / ".env").write_text("# mine\nEDITOR=ed\nexport GREEDY_STORE=old")
    write_settings(tmp_path / ".env", {"GREEDY_STORE": "new"})
    assert (tmp_path / ".env").read_text() == "# mine\nEDITOR=ed\nGREEDY_STORE=new\n"


@pytest.mark.slow
@pytest.mark.turn(name="services")
def test_postgres_starts_after_a_kill_during_its_first_start(tmp_path):
    state = State.open(tmp_path, ANY_PORTS)
    script = INFRA / "start-postgres.sh"
    with subprocess.Popen([script], env=state.environment("postgres"), start_new_session=True) as first:
        eventually(lambda: list(tmp_path.glob("postgres/*/PG_VERSION")), seconds=60, every=0.01)
        os.killpg(first.pid, signal.SIGKILL)
    with Supervisor(state) as supervisor:
        supervisor.start(["postgres"])
        assert answers(state, "postgres")


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        state = State.open(tmp_path, ANY_PORTS | {"GREEDY_MLFLOW_PORT": str(taken.getsockname()[1])})
        with pytest.raises(InputError, match="GREEDY_MLFLOW_PORT"), Supervisor(state) as supervisor:
            supervisor.start(["mlflow"])


def test_a_damaged_backup_is_refused_before_anything_starts(tmp_path):
    (tmp_path / "mlflow.dump").write_text("cut short")
    (tmp_path / "backup.json").write_text(json.dumps({"format": 1, "objects": {}, "sha256": {"mlflow.dump": "0"}}))
    with pytest.raises(InputError, match="damaged"):
        restore(State.open(tmp_path / "stack", ANY_PORTS), tmp_path)
