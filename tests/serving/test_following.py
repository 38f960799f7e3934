"""A served champion follows the registry, and outlasts its faults."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

import httpx
import pytest
import safetensors.torch

import greedy
from greedy.serving.follower import Follower
from greedy_core.features.made_up import made_up_rows
from greedy_core.model import Model
from greedy_infra.services import open_services
from tests.formats.test_formats import files_like
from tests.support.tiny import customers

CLIENTS = 8
RECORDS = json.loads(customers(3, start=1000).drop(columns="churned").to_json(orient="records"))


@contextmanager
def serving(model):
    """Run the command on a free port, and yield its address."""
    command = [sys.executable, "-m", "greedy_cli", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            first_line = server.stderr.readline()
            assert first_line.startswith("Serving"), first_line
            yield re.search(r"http://127\.0\.0\.1:\d+", first_line)[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()


def test_eight_clients_follow_a_promotion_and_a_rollback_with_no_failed_request(champion, register, stored):
    challenger = register(stored / "knn")
    expected = {uri: greedy.predict(uri, RECORDS)["p_yes"].tolist() for uri in (champion.uri, challenger.uri)}
    assert expected[champion.uri] != pytest.approx(expected[challenger.uri], abs=1e-3)
    seen = [[] for _ in range(CLIENTS)]
    done = threading.Event()

    def ask(address, versions):
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not done.is_set():
                reply = client.post(f"{address}/invocations", json={"dataframe_records": RECORDS})
                body = reply.raise_for_status().json()
                assert [row["p_yes"] for row in body["predictions"]] == pytest.approx(expected[body["model"]], abs=1e-6)
                versions.append(body["model"])

    def wait_for(version):
        deadline = time.monotonic() + 60
        while not all(versions[-1:] == [version.uri] for versions in seen):
            assert not [client.result() for client in clients if client.done()]
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with serving("churn@champion") as address, ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask, address, versions) for versions in seen]
        try:
            wait_for(champion)
            greedy.promote(challenger.uri)
            wait_for(challenger)
            greedy.rollback("churn")
            wait_for(champion)
        finally:
            done.set()
    for client, versions in zip(clients, seen, strict=True):
        client.result()
        assert [uri for uri, _ in groupby(versions)] == [champion.uri, challenger.uri, champion.uri]


@pytest.mark.parametrize("lost", ["mlflow.db", "**/{run}/**/model.json"], ids=["the registry", "the new files"])
def test_the_old_version_stays_until_what_was_lost_is_back(lost, home, champion, register, stored, caplog):
    follower = Follower(open_services(), "churn")
    challenger = register(stored / "knn")
    greedy.promote(challenger.uri)
    path = next(home.glob(lost.format(run=challenger.run_id)))
    content = path.read_bytes()

    path.write_bytes(b"")
    follower.refresh()
    follower.refresh()
    assert follower.current.version.uri == champion.uri
    assert caplog.text.count(f"Still serving {champion.uri}") == 1

    path.write_bytes(content)
    follower.refresh()
    assert follower.current.version.uri == challenger.uri


def test_a_version_that_loads_but_cannot_answer_is_not_served(champion, register, stored, tmp_path):
    broken = shutil.copytree(stored / "knn", tmp_path / "broken")
    tensors = safetensors.torch.load_file(broken / "finetuned.safetensors")
    tensors["features"] = tensors["features"][:, :1].contiguous()
    (broken / "finetuned.safetensors").write_bytes(safetensors.torch.save(tensors))
    follower = Follower(open_services(), "churn@champion")
    greedy.promote(register(broken).uri)
    follower.refresh()
    assert follower.current.version.uri == champion.uri


def test_a_numbered_version_is_kept(champion, register, stored):
    follower = Follower(open_services(), "churn/1")
    greedy.promote(register(stored / "knn").uri)
    follower.refresh()
    assert follower.current.version.uri == champion.uri


@pytest.mark.parametrize("archive", dict(files_like("models/*/model.json")), ids=lambda path: path.stem)
def test_whatever_a_release_stored_passes_the_trial_before_it_is_served(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    for folder in tmp_path.glob("models/*"):
        model = Model.load(folder)
        rows = made_up_rows(model.preprocessor, 1)
        assert len(model.answer(rows)) == len(rows)
