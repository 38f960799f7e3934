"""Schedules, failures and load, on the real stack."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import greedy
from greedy_infra.s3 import S3Bucket
from greedy_infra.services import open_services
from greedy_tasks.stored.records import LayerRecord
from tests.support.stack import eventually
from tests.support.tiny import customers

pytestmark = pytest.mark.slow


@pytest.mark.turn(name="schedules")
def test_a_schedule_retrains_only_on_new_data_and_a_worse_model_is_not_promoted(stack, new_spec):
    spec, bucket = new_spec(epochs=30, finetune={"kind": "linear"}), S3Bucket("s3://greedy/data", 120)
    name = spec["name"]
    spec["data"] |= {"root": bucket.uri(name)}

    def started():
        return [run for run in stack.runs_of(f"pretrain/{name}") if run["state_type"] != "SCHEDULED"]

    def one_tick():
        before = len(started())
        assert not greedy.deploy(spec, cron="* * * * *")["notes"]
        (tick,) = eventually(lambda: started()[before:])
        greedy.deploy(spec)
        assert tick["auto_scheduled"]
        return greedy.result(tick["id"], wait=True)

    bucket.write(f"{name}/train.csv", customers(400).to_csv(index=False).encode())
    first = greedy.submit(spec, wait=True)
    same = one_tick()
    assert (same["model"], same["new_version"]) == (first["model"], False)
    assert not stack.children(same["flow_run_id"])

    # A new week whose labels are nearly all wrong: it swamps the training rows, but is kept out of the test rows.
    bad_week = customers(1600)
    bad_week.loc[400:, "churned"] = bad_week["churned"][400:].map({"yes": "no", "no": "yes"})
    bucket.write(f"{name}/train.csv", bad_week.to_csv(index=False).encode())
    bucket.write(f"{name}/test.csv", customers(300, start=3000).to_csv(index=False).encode())
    spec["data"] |= {"test": "test.csv"}
    worse = one_tick()
    assert (worse["model"], worse["layers"][0]["reused"]) == (f"models:/{name}/2", False)
    assert worse["promotion"]["challenger"] > worse["promotion"]["champion"]
    assert open_services().registry.champion(name).uri == first["model"]


@pytest.mark.turn(name="snapshots")
def test_a_chained_fine_tuning_learns_from_the_data_of_the_run_before_it(stack, new_spec):
    spec = new_spec()
    greedy.deploy(spec, chain=["finetune"], finetune_spec=spec | {"finetune": {"kind": "linear"}})
    customers(700).to_csv("later.csv", index=False)

    pretrained = greedy.submit(spec, ["data.train=later.csv"], wait=True)

    (tuning,) = eventually(lambda: stack.runs_of(f"finetune/{spec['name']}"))
    runs = [pretrained["run_id"], greedy.result(tuning["id"], wait=True)["run_id"]]
    rows = [open_services().tracker.client.get_run(run).data.params["rows"] for run in runs]
    assert rows[0] == rows[1]


@pytest.mark.turn(name="snapshots")
def test_a_schedule_that_is_added_in_prefect_does_not_train_on_a_snapshot(stack, new_spec):
    spec = new_spec()
    name = f"pretrain/{spec['name']}"
    deployment = greedy.deploy(spec)["deployments"][name]
    stack.api(f"/deployments/{deployment}/schedules", [{"schedule": {"cron": "* * * * * */20"}}])
    try:
        tick = eventually(lambda: [run for run in stack.runs_of(name) if run["start_time"]])[0]
    finally:
        greedy.deploy(spec)
    with pytest.raises(greedy.InputError, match="one uploaded snapshot"):
        greedy.result(tick["id"], wait=True)


@pytest.mark.turn(name="kills")
@pytest.mark.parametrize("victim", ["gpu-worker", "s3", "mlflow"])
def test_a_run_survives_the_killing_of(victim, stack, new_spec, start_training):
    spec = new_spec(epochs=150)
    run_id, child = start_training(spec)
    group = os.getpgid(int(child["infrastructure_pid"])) if victim == "gpu-worker" else stack.pids()[victim]
    assert group in stack.pids().values()
    os.killpg(group, signal.SIGKILL)

    result, children = greedy.result(run_id, wait=True), stack.children(run_id)
    if victim == "gpu-worker":
        assert [run["state_type"] for run in children] == ["CRASHED", "COMPLETED"]
        resumed = stack.log(children[1]["id"])
        assert "layer 1: resuming after epoch" in resumed and "epoch 1/150" not in resumed
    registry = open_services().registry
    assert [version.uri for version in registry.versions(spec["name"])] == [result["model"]] == [result["champion"]]
    experiment = registry.tracker.client.get_run(result["run_id"]).info.experiment_id
    (layer,) = registry.tracker.client.search_runs([experiment], "run_name = 'layer 1'")
    curve = registry.tracker.client.get_metric_history(layer.info.run_id, "seconds")
    assert {point.step for point in curve} == set(range(1, 151))
    assert len(greedy.embed(result["model"], customers(5))) == 5


@pytest.mark.turn(name="load")
def test_twenty_runs_at_once_finish_and_store_their_shared_layer_once(stack, new_spec):
    base = new_spec()
    specs = [base | {"layers": [*base["layers"], {"kind": "rbm", "units": 4 + n % 2, "epochs": 2}]} for n in range(20)]
    runs = [greedy.submit(spec)["flow_run_id"] for spec in specs]
    assert [stack.ended(run, seconds=3600)["state_type"] for run in runs] == ["COMPLETED"] * 20

    results, store = [greedy.result(run) for run in runs], open_services().store
    (shared,) = {result["layers"][0]["digest"] for result in results}
    assert sum(not result["layers"][0]["reused"] for result in results) == 1
    records = [store.find(LayerRecord, Path(entry.key).stem) for entry in store.bucket.entries("manifests/layers")]
    assert sum(record.weights.digest == shared for record in records) == 1
    assert sorted(Counter(result["model"] for result in results).values()) == [10, 10]
    assert len(open_services().registry.versions(base["name"])) == 2


@pytest.mark.turn(name="restore")
def test_a_restore_into_an_empty_stack_predicts_the_same(stack, new_spec, tmp_path, monkeypatch):
    spec, rows = new_spec(finetune={"kind": "linear"}), customers(20, start=1000)
    model = greedy.submit(spec, wait=True)["model"]
    predictions = greedy.predict(model, rows)
    registry = open_services().registry
    versions = [version.uri for name in registry.names() for version in registry.versions(name)]
    features = [greedy.embed(version, rows) for version in versions]
    assert stack.make("backup", tmp_path / "backup").returncode == 0
    assert "is not empty" in stack.make("restore", tmp_path / "backup").stderr
    assert "Stop it first" in stack.make("rotate").stderr

    restored = type(stack)(tmp_path / "restored")
    restored.environment["GREEDY_GPU_WORKERS"] = "0"
    assert restored.make("restore", tmp_path / "backup").returncode == 0
    assert restored.make("rotate").returncode == 0
    with restored:
        assert restored.settings["MLFLOW_TRACKING_PASSWORD"] != stack.settings["MLFLOW_TRACKING_PASSWORD"]
        for name, value in restored.settings.items():
            monkeypatch.setenv(name, value)
        assert_frame_equal(greedy.predict(f"{spec['name']}@champion", rows), predictions, check_exact=True)
        for version, expected in zip(versions, features, strict=True):
            assert_frame_equal(greedy.embed(version, rows), expected, check_exact=True)
        assert restored.runs_of(f"pretrain/{spec['name']}")
        eventually(lambda: [check["name"] for check in greedy.doctor()["checks"] if not check["ok"]] == ["gpu pool"])
        groups = restored.pids().values()
    assert restored.process.returncode == 0
    for group in groups:
        eventually(lambda group=group: not Path(f"/proc/{group}").exists(), seconds=30)
