"""A home's databases are never half made, and follow the installed MLflow and Prefect."""

import shutil
import subprocess
import sys
from importlib.resources import files

import alembic.command
import alembic.config
import pytest

from greedy_infra.home.migrations import MLFLOW, PREFECT, connect, has_table, is_current
from greedy_infra.prefect_server import LocalServer
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_infra.settings import Settings
from tests.support.stack import eventually


def opened(home):
    return Services(Settings(home=home))


def register(home, name):
    services = opened(home)
    with services.tracker.run(name, "run") as run:
        services.registry.add(name, "identity", run, {})
    return services.registry.names()


def change(file, *statements):
    with connect(file) as database, database:
        for statement in statements:
            database.execute(statement)


def dump(file):
    with connect(file) as database:
        return list(database.iterdump())


@pytest.fixture
def used_home(home, tmp_path):
    """A home with one model, at a path that this process's MLflow has yet to open."""
    register(home, "churn")
    return shutil.move(home, tmp_path / "used")


def test_a_kill_while_the_database_is_being_made_leaves_none_and_the_next_run_works(tmp_path, monkeypatch):
    monkeypatch.setenv("GREEDY_HOME", str(tmp_path))
    opening = "from greedy_infra.services import open_services; open_services().tracker.ready_uri()"
    with subprocess.Popen([sys.executable, "-c", opening]) as first:
        eventually(lambda: any(file.stat().st_size for file in tmp_path.glob("*/*.db")), seconds=120, every=0.01)
        first.kill()
    assert not (tmp_path / "mlflow.db").exists()

    assert register(tmp_path, "churn") == ["churn"]
    assert not list(tmp_path.glob("*migrating*"))


def test_a_database_that_was_left_half_made_is_made_again(home):
    # A migration has made its tables, and was killed before it could say so.
    change(home / "mlflow.db", "DELETE FROM experiments", "DELETE FROM alembic_version", "PRAGMA user_version = 0")
    assert register(home, "churn") == ["churn"]


def test_an_older_mlflows_database_is_upgraded_after_a_backup(used_home, caplog):
    migrations = alembic.config.Config()
    migrations.set_main_option("script_location", str(files("mlflow") / "store/db_migrations"))
    migrations.set_main_option("sqlalchemy.url", f"sqlite:///{used_home}/mlflow.db")
    alembic.command.downgrade(migrations, "-1")
    assert opened(used_home).registry.names() == ["churn"]
    before = dump(used_home / "mlflow.db")

    assert register(used_home, "fraud") == ["churn", "fraud"]

    (backup,) = used_home.glob("mlflow.db.backup-*")
    assert dump(backup) == before
    assert str(backup) in caplog.text
    assert is_current(MLFLOW, used_home / "mlflow.db")


def test_a_newer_mlflows_database_is_left_alone_and_the_command_is_given(used_home):
    change(used_home / "mlflow.db", "UPDATE alembic_version SET version_num = 'of_the_future'")
    assert opened(used_home).registry.names() == ["churn"]  # so its models still predict
    before = dump(used_home / "mlflow.db")

    with pytest.raises(ServiceError, match=r"newer release than MLflow.*\n.*pip install --upgrade mlflow"):
        register(used_home, "fraud")

    assert dump(used_home / "mlflow.db") == before


def test_prefects_database_has_the_tables_that_we_look_at(prefect_server):
    with connect(prefect_server.folder / "prefect.db") as database:
        assert has_table(database, PREFECT.main_table)
        assert database.execute("SELECT version_num FROM alembic_version").fetchone()


@pytest.mark.slow
@pytest.mark.turn(name="services")
def test_a_newer_prefects_database_is_named_and_a_half_made_one_is_made_again(tmp_path):
    def start():
        server = LocalServer(tmp_path, idle_seconds=0)
        try:
            server.wait()
        finally:
            server.process.kill()
            server.process.wait()
            server.release()

    file = tmp_path / "prefect.db"
    change(file, "CREATE TABLE flow (name)")
    start()

    change(file, "INSERT INTO flow (name) VALUES ('pretrain')", "UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(ServiceError, match=r"newer release than Prefect.*\n.*pip install --upgrade prefect"):
        start()
