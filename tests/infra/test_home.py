"""A home that is moved, copied, full or damaged."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from greedy_infra import prefect_server
from greedy_infra.disk import explaining_disk_faults
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_infra.settings import Settings


def opened(home):
    return Services(Settings(home=home))


def register(services, text):
    page = services.store.uri(services.store.put(text, ".html"))
    with services.tracker.run("churn", "run") as run:
        run.attach_files({"note": text})
        run.record(tags={"greedy.weights": page, "mine": page})
        return services.registry.add("churn", text.decode(), run, {"greedy.report": page})


def note_of(services, model, folder):
    folder.mkdir()
    return services.registry.download(services.registry.resolve(model), "note", folder).read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("spelled_out", [False, True])
def test_a_copied_home_neither_reads_nor_writes_the_original(home, tmp_path, monkeypatch, spelled_out):
    first = register(opened(home), b"first")
    copy = shutil.copytree(home, tmp_path / "a cöpy, 100%")
    next(home.glob("mlflow/**/note")).write_bytes(b"changed in the original")
    original = contents(home)
    if spelled_out:  # as for `mlflow models serve`
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{copy.name}/mlflow.db")

    services = opened(copy)
    register(services, b"second")

    assert note_of(services, "churn/1", tmp_path / "1") == b"first"
    assert note_of(services, "churn/2", tmp_path / "2") == b"second"
    assert contents(home) == original
    report = services.registry.resolve("churn/1").tags["greedy.report"]
    assert report == first.tags["greedy.report"].replace(str(home), str(copy))
    tags = services.tracker.client.get_run(first.run_id).data.tags
    assert (tags["greedy.weights"], tags["mine"]) == (report, first.tags["greedy.report"])
    assert services.tracker.client.get_model_version_download_uri("churn", "1").startswith(copy.as_uri())
    # This fails if a new release of MLflow keeps a path in a column that we don't know of.
    with closing(sqlite3.connect(copy / "mlflow.db")) as database:
        assert [row for row in database.iterdump() if f"{home}/" in row and "'mine'" not in row] == []


def test_files_that_never_left_the_other_home_are_still_found_there(home, tmp_path):
    register(opened(home), b"first")
    (tmp_path / "other").mkdir()
    shutil.copy(home / "mlflow.db", tmp_path / "other")
    assert note_of(opened(tmp_path / "other"), "churn", tmp_path / "1") == b"first"


def test_a_shared_database_keeps_its_files_in_the_store(home, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    register(opened(tmp_path / "one machine"), b"first")
    shutil.rmtree(tmp_path / "one machine")
    assert note_of(opened(tmp_path / "another"), "churn", tmp_path / "1") == b"first"


def test_a_shared_database_with_no_shared_store_is_warned_of_once(home, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    services = opened(tmp_path / "one machine")
    register(services, b"first")
    register(services, b"second")
    assert caplog.text.count("other machines") == 1


@pytest.mark.parametrize("kept", [0, 10, 100_000, -5000])
def test_a_database_that_is_cut_short_is_named(home, cli, kept):
    (home / "mlflow").mkdir()
    database = home / "mlflow.db"
    database.write_bytes(database.read_bytes()[:kept])

    outcome = cli("models", "--json")

    cause, fix = json.loads(outcome.out)["error"].splitlines()
    assert outcome.code == 1
    assert cause.startswith(f"{database} is cut short")
    assert "backup" in fix


def test_doctor_names_the_fault_of_each_part_of_a_home(home, cli):
    os.truncate(home / "mlflow.db", 100_000)
    (home / "prefect").mkdir()
    (home / "prefect/prefect.db").write_bytes(b"no database" * 100)

    store, mlflow, prefect = json.loads(cli("doctor", "--json").out)["checks"]

    assert store["ok"]
    assert "mlflow.db is cut short" in mlflow["detail"]
    assert mlflow["fix"].startswith("Restore it from a backup")
    assert "prefect.db is cut short" in prefect["detail"]
    assert prefect["fix"].startswith("Remove the folder")


def test_prefects_database_that_is_cut_short_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as database:
        database.execute("CREATE TABLE runs AS SELECT zeroblob(50000)")
    os.truncate(tmp_path / "prefect.db", 20_000)
    with pytest.raises(ServiceError, match=r"prefect\.db is cut short.*\nRemove"):
        prefect_server.LocalServer(tmp_path, idle_seconds=0)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
def test_a_full_disk_is_named(home):
    store = opened(home).store
    with pytest.raises(ServiceError, match=r"is full \(No space.*\nFree"), store.scratch() as folder:
        (folder / "rows").symlink_to("/dev/full")
        (folder / "rows").write_bytes(b"1")


def test_a_full_database_is_named_and_other_errors_are_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "small.db")) as database:
        database.execute("PRAGMA max_page_count = 2")
        with pytest.raises(ServiceError, match="is full"), explaining_disk_faults(tmp_path):
            database.execute("CREATE TABLE runs AS SELECT zeroblob(50000)")
        with pytest.raises(sqlite3.OperationalError), explaining_disk_faults(tmp_path):
            database.execute("SELECT * FROM nothing_at_all")


def test_any_name_can_be_a_parameter(home):
    names = ["layers.0.units", "data.types.a/b", "data.types.cost ($)", "data.types.cost (€)", "a//b", "..", "x" * 300]
    tracker = opened(home).tracker
    with tracker.run("churn", "sweep") as run:
        run.record(params={name: number for number, name in enumerate(names)})
    logged = tracker.client.get_run(run.id).data.params
    assert len(logged) == len(names)
    assert (logged["layers.0.units"], logged["data.types.a/b"]) == ("0", "1")
    assert logged["data.types.cost _x28__x24__x29_"] == "2"
