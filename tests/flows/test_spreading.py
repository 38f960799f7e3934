"""A run's shards as Prefect tasks: on this machine's cores, and on a real Ray cluster."""

import os
import signal
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from prefect import flow

import greedy
from greedy_core import spread
from greedy_core.datasets import dataset
from greedy_flows import shards
from greedy_flows.dispatch import ThisProcess
from greedy_flows.predict import predict_on
from greedy_flows.runtime import prefect_api
from greedy_infra.services import open_services
from tests.support.tiny import customers

LAYERS = [{"kind": "rbm", "units": 12, "epochs": 2}, {"kind": "autoencoder", "units": 8, "epochs": 2}]


@pytest.fixture
def spec(services, s3, monkeypatch):
    monkeypatch.setattr(dataset, "CHUNK_ROWS", 120)
    Path("parts").mkdir()
    for part in range(3):
        customers(150, start=150 * part).to_csv(f"parts/{part}.csv", index=False)
    data = {"train": "parts", "id": "id", "target": "churned", "folds": 0}
    return {"data": data, "layers": LAYERS, "finetune": {"kind": "knn"}}


@flow(name="predict")
def predict(name):
    services = open_services()
    predict_on(services, ThisProcess(services), name, "parts", f"{name}.csv")


def run_and_predict(spec, name):
    """The digests and the predictions, in a store of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GREEDY_STORE", f"{os.environ['GREEDY_STORE']}/{name}")
        result = greedy.run(spec | {"name": name})
        with prefect_api(open_services()):
            predict(name)
    digests = [(layer["digest"], Path(layer["dataset"]).name) for layer in result["layers"]]
    return digests, pd.read_csv(f"{name}.csv").drop(columns="model_version")


@pytest.fixture
def stages(monkeypatch):
    """The names of the shards that are started."""
    names = []
    start = shards._Tasks.start
    monkeypatch.setattr(shards._Tasks, "start", lambda self, name, work: names.append(name) or start(self, name, work))
    return names


def test_small_data_starts_no_task_and_large_data_gives_the_same_on_threads(spec, stages, monkeypatch):
    monkeypatch.setattr(shards, "cores", lambda: 2)
    digests, predictions = run_and_predict(spec, "alone")
    assert not stages
    monkeypatch.setattr(spread, "SHARD_CELLS", 1)
    spread_digests, spread_predictions = run_and_predict(spec, "threads")
    assert set(stages) == {"answer"}  # `run` prepares the data before it calls Prefect
    assert spread_digests == digests
    assert_frame_equal(spread_predictions, predictions)


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    cluster = Cluster(
        initialize_head=True,
        head_node_args={"num_cpus": 1, "object_store_memory": 100_000_000, "include_dashboard": False},
    )
    yield cluster.address
    cluster.shutdown()


@pytest.mark.slow
@pytest.mark.turn(name="races")
def test_ray_gives_the_same_even_when_a_worker_is_killed(spec, stages, cluster, monkeypatch, tmp_path):
    digests, predictions = run_and_predict(spec, "alone")
    killed = tmp_path / "killed"
    test_process = os.getpid()

    def after_one_death(work):
        assert os.getpid() != test_process
        if not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return work()

    start = shards._Tasks.start
    monkeypatch.setattr(
        shards._Tasks, "start", lambda self, name, work: start(self, name, partial(after_one_death, work))
    )
    monkeypatch.setattr(spread, "SHARD_CELLS", 1)
    monkeypatch.setenv("GREEDY_RAY_ADDRESS", cluster)
    spread_digests, spread_predictions = run_and_predict(spec, "ray")
    assert killed.exists()
    assert set(stages) == {"hash-rows", "encode", "transform", "answer"}
    assert spread_digests == digests
    assert_frame_equal(spread_predictions, predictions)
