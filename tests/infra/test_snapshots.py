"""Nothing that starts by itself retrains on one uploaded snapshot."""

from pathlib import Path

import pytest

import greedy
from greedy_flows.team.server import team_server
from greedy_flows.team.snapshots import with_new_data
from greedy_infra.services import open_services
from tests.support.tiny import customers

NIGHTLY = "0 2 29 2 *"
SHARED = "s3://team/churn"


@pytest.fixture
def store(services, tmp_path, monkeypatch):
    monkeypatch.setenv("GREEDY_STORE", str(tmp_path / "store"))
    for name in ("train.csv", "other.csv"):
        customers(20).to_csv(name, index=False)
    yield open_services().store
    with team_server(open_services().settings) as server:  # other tests share this server
        for things in ("deployments", "automations"):
            for thing in server.search(things, {}):
                server.send("DELETE", f"/{things}/{thing['id']}")
        for pool in ("cpu", "gpu"):
            server.send("DELETE", f"/work_pools/{pool}")


def spec(**data):
    return {"name": "churn", "data": data, "layers": [{"kind": "rbm", "units": 2}], "finetune": {"kind": "linear"}}


@pytest.mark.parametrize("setting", ["train", "labels", "test", "test_labels"])
def test_a_schedule_on_any_local_file_is_refused_before_it_is_uploaded(store, setting):
    data = {"root": SHARED, "train": "a.csv", "test": "b.csv", setting: str(Path("train.csv").absolute())}
    with pytest.raises(greedy.InputError, match=rf"snapshot of data\.{setting} .*\n.*s3://.*--no-upload"):
        greedy.deploy(spec(**data), cron=NIGHTLY)
    assert not store.bucket.entries("uploads")


def test_a_schedule_on_rows_in_memory_or_on_an_earlier_upload_is_refused(store):
    (uploaded,) = greedy.deploy(spec(train="train.csv"))["uploads"].values()
    for train in (customers(20), uploaded):
        with pytest.raises(greedy.InputError, match="snapshot"):
            greedy.deploy(spec(train=train), cron=NIGHTLY)


def test_both_ways_out_are_scheduled(store):
    assert greedy.deploy(spec(root=SHARED, train="a.csv"), cron=NIGHTLY, chain=["finetune"])["cron"] == NIGHTLY
    assert greedy.deploy(spec(train="train.csv"), cron=NIGHTLY, chain=["finetune"], upload=False)["cron"] == NIGHTLY


def test_a_chained_fine_tuning_has_only_the_local_files_that_each_pretraining_brings(store):
    pretraining = spec(train="train.csv")
    assert greedy.deploy(pretraining, chain=["finetune"], finetune_spec=spec(train="./train.csv"))["chain"]
    assert greedy.deploy(pretraining, finetune_spec=spec(train="other.csv"))["uploads"]  # it runs only on request
    with pytest.raises(greedy.InputError, match=r"chained.*snapshot of data\.labels"):
        greedy.deploy(pretraining, chain=["finetune"], finetune_spec=spec(train="train.csv", labels="other.csv"))
    with pytest.raises(greedy.InputError, match=r"chained.*snapshot of data\.train"):
        greedy.deploy(spec(train=f"{SHARED}/a.csv"), cron=NIGHTLY, chain=["finetune"], finetune_spec=pretraining)


def test_the_pretrainings_files_take_the_place_of_uploads_and_of_nothing_else(store):
    deployed = spec(train=store.bucket.uri("uploads/old/train.csv"), labels=f"{SHARED}/labels.csv")
    new_data = {"root": SHARED, "train": "week 2.csv", "labels": "others.csv"}
    data = with_new_data(store, deployed, new_data)["data"]
    assert data == {"train": f"{SHARED}/week 2.csv", "labels": f"{SHARED}/labels.csv"}
