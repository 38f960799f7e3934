"""The deployment `predict`, on the real stack."""

import io

import pandas as pd
import pytest

import greedy
from greedy_infra.s3 import S3Bucket
from tests.support.stack import eventually
from tests.support.tiny import customers

pytestmark = [pytest.mark.slow, pytest.mark.turn(name="schedules")]


def test_it_runs_after_a_retraining_and_on_a_schedule_and_a_bad_shard_leaves_the_last_output(stack, new_spec):
    spec = new_spec(finetune={"kind": "knn"})
    name = spec["name"]
    bucket = S3Bucket(f"s3://greedy/data/{name}", 120)
    places = {"predict": bucket.uri("new"), "to": bucket.uri("scores/")}

    def write(part, **changes):
        rows = customers(50, start=1000 + 50 * part).drop(columns="churned").astype({"spend": object})
        bucket.write(f"new/{part}.csv", rows.assign(**changes).to_csv(index=False).encode())

    def started():
        return [run for run in stack.runs_of(f"predict/{name}") if run["state_type"] != "SCHEDULED"]

    write(0)
    greedy.deploy(spec, chain=["predict"], **places)
    version = greedy.submit(spec, wait=True)["model"]
    assert greedy.result(eventually(started)[0]["id"], wait=True)["rows"] == 50

    write(1)
    greedy.deploy(spec, predict_cron="* * * * *", **places)
    tick = eventually(lambda: started()[1:])[0]
    assert tick["auto_scheduled"]
    assert greedy.result(tick["id"], wait=True)["output"] == bucket.uri("scores/predictions.parquet")
    assert "was removed" in greedy.deploy(spec, **places)["notes"][0]
    written = bucket.read("scores/predictions.parquet")
    scores = pd.read_parquet(io.BytesIO(written))
    assert list(scores["id"]) == list(customers(100, start=1000)["id"])
    assert set(scores["model_version"]) == {version}

    write(2, spend=[50] * 7 + ["12 k"] + [50] * 42)
    with pytest.raises(greedy.InputError, match=r'2\.csv, row 9, column "spend"'):
        greedy.result(stack.start(f"predict/{name}"), wait=True)
    assert bucket.read("scores/predictions.parquet") == written
    assert len(bucket.entries("scores")) == 1
