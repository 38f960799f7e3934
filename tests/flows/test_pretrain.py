"""The flow as a build cache."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import greedy
from greedy_core.datasets.prepare import prepare
from greedy_core.learners import load_layer
from greedy_core.spec import load_spec
from greedy_core.stack import pretrain, resolve
from greedy_flows.results import result_of
from greedy_infra.bucket import open_bucket
from greedy_infra.services import open_services
from tests.support.tiny import customers, image_spec, table_spec

pytestmark = pytest.mark.usefixtures("services")


def reused(result):
    return [layer["reused"] for layer in result["layers"]]


def digests(result):
    return [layer["digest"] for layer in result["layers"]]


def core_digests(path, folder, overrides=()):
    spec = load_spec(path, overrides)
    data = prepare(spec.data, folder, seed=spec.seed).train
    stack = pretrain(resolve(spec.layers, spec.finetune, data.layout, data.rows), data, seed=spec.seed)
    return [hashlib.sha256(load_layer(layer.to_bytes()).to_bytes()).hexdigest() for layer in stack.layers]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def start(*arguments):
    command = [sys.executable, "-m", "greedy_cli", "run", *arguments, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_flow_gives_the_cores_layers_and_records_them(tmp_path):
    result = greedy.run(spec := image_spec())

    assert digests(result) == core_digests(spec, tmp_path / "core")
    assert digests(result) == [hashlib.sha256(Path(x["encoder"]).read_bytes()).hexdigest() for x in result["layers"]]
    first, second = (np.stack(pd.read_parquet(layer["dataset"])["features"]) for layer in result["layers"])
    top = safetensors.numpy.load_file(result["layers"][1]["encoder"])
    np.testing.assert_allclose(second, 1 / (1 + np.exp(-(first @ top["weight"].T + top["bias"]))), atol=1e-5)
    assert "<html" in Path(result["report"]).read_text()
    assert result_of(result["flow_run_id"]) == result

    client = open_services().tracker.client
    parent = client.get_run(result["run_id"])
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{result['run_id']}'")
    children.sort(key=lambda child: child.info.run_name)
    assert [child.data.tags["greedy.weights"] for child in children] == [x["encoder"] for x in result["layers"]]
    assert [point.step for point in client.get_metric_history(children[0].info.run_id, "loss")] == [1, 2, 3]
    assert any(item.path.endswith(".png") for item in client.list_artifacts(children[0].info.run_id))
    (version,) = greedy.models()
    assert json.loads(version["lineage"]["layers"]) == digests(result)
    assert (version["lineage"]["flow_run_id"], version["aliases"]) == (result["flow_run_id"], ["champion"])


def test_only_what_a_change_touches_is_trained():
    first = greedy.run(spec := table_spec())
    assert (reused(first), first["finetune"]["reused"]) == ([False, False], False)

    again = greedy.run(spec)
    assert (reused(again), again["finetune"]["reused"], again["new_version"]) == ([True, True], True, False)
    assert again["model"] == first["model"]

    assert [(step["reused"], step["reason"]) for step in greedy.plan(spec, ["layers.0.units=9"])["layers"]] == [
        (False, "units changed from 12 to 9"),
        (False, "layer 1, below it, is to be trained"),
    ]
    assert reused(greedy.run(spec, ["layers.1.units=9"])) == [True, False]

    deeper = [*({"kind": "rbm", "units": n, "epochs": 3} for n in (12, 8)), {"kind": "autoencoder", "units": 4}]
    taller = greedy.run(spec, [f"layers={json.dumps(deeper)}", "finetune={kind: knn}", "name=other"])
    assert (reused(taller), digests(taller)[:2]) == ([True, True, False], digests(first))

    customers().assign(churned=lambda table: table.churned.mask(table.index % 3 == 0)).to_csv("train.csv", index=False)
    assert "the labels changed" in greedy.plan(spec)["finetune"]["reason"]
    relabelled = greedy.run(spec)
    assert (reused(relabelled), relabelled["finetune"]["reused"]) == ([True, True], False)

    customers(500).to_csv("train.csv", index=False)
    assert "the data or its preprocessing changed" in greedy.plan(spec)["layers"][0]["reason"]


def test_what_is_damaged_or_evicted_is_rebuilt(home):
    first = greedy.run(spec := table_spec())
    outputs = [pd.read_parquet(layer["dataset"]) for layer in first["layers"]]
    flip_a_bit(Path(first["layers"][0]["encoder"]))
    flip_a_bit(next(Path(first["layers"][1]["dataset"]).iterdir()))
    flip_a_bit(next(home.glob("store/datasets/*/train/*.parquet")))
    flip_a_bit(next(home.glob("mlflow/**/layer-2.safetensors")))
    shutil.rmtree(first["layers"][0]["dataset"])
    assert greedy.plan(spec)["layers"][0]["reason"] == "its stored weights are missing or damaged"
    with pytest.raises(greedy.ServiceError, match="damaged"):
        greedy.load("churn")

    second = greedy.run(spec)

    assert (reused(second), digests(second), second["model"]) == ([False, True], digests(first), first["model"])
    for layer, output in zip(second["layers"], outputs, strict=True):
        pd.testing.assert_frame_equal(pd.read_parquet(layer["dataset"]), output)
    assert len(greedy.predict("churn", "train.csv")) == 400


def test_the_same_flow_runs_on_s3(s3, tmp_path):
    spec = table_spec()
    open_bucket(s3, 10).upload("input/train.csv", Path("train.csv"))
    result = greedy.run(spec, [f"data.root={s3}/input"])

    assert digests(result) == core_digests(spec, tmp_path / "core")
    (shard,) = open_bucket(result["layers"][1]["dataset"], 10).entries()
    open_bucket(result["layers"][1]["dataset"], 10).delete(shard.key)
    assert reused(greedy.run(spec, [f"data.root={s3}/input"])) == [True, True]
    assert [entry.size for entry in open_bucket(result["layers"][1]["dataset"], 10).entries()] == [shard.size]


def test_a_diverging_layer_stores_and_registers_nothing(home, cli, monkeypatch):
    monkeypatch.setenv("GREEDY_CHECKPOINT_SECONDS", "0")
    outcome = cli("run", table_spec(), "--set", "layers.0={kind: rbm, units: 200, learning_rate: 5, batch_size: 10}")

    assert outcome.code == 2
    assert "layer 1 diverged" in outcome.err
    assert greedy.models() == []
    assert [open_bucket(str(home / "store"), 10).entries(kept) for kept in ("blobs", "checkpoints")] == [[], []]


def test_a_killed_run_resumes_to_the_same_bits(home, cli, monkeypatch, tmp_path):
    spec, longer = image_spec(), "layers.1={kind: rbm, units: 16, epochs: 150, batch_size: 10, persistent: true}"
    monkeypatch.setenv("GREEDY_CHECKPOINT_SECONDS", "0")
    with start(spec, "--set", longer) as process:
        next(line for line in process.stderr if line.startswith("layer 2: epoch 1/"))
        process.send_signal(signal.SIGKILL)
    monkeypatch.delenv("GREEDY_CHECKPOINT_SECONDS")
    assert "resumes from its checkpoint" in greedy.plan(spec, [longer])["layers"][1]["reason"]

    outcome = cli("run", spec, "--set", longer, "--json")

    assert "layer 2: epoch 1/" not in outcome.err
    assert reused(outcome.json) == [True, False]
    assert digests(outcome.json) == core_digests(spec, tmp_path / "core", [longer])
    assert open_bucket(str(home / "store"), 10).entries("checkpoints") == []


@pytest.mark.slow
@pytest.mark.turn(name="races")
def test_two_first_runs_at_once_with_no_settings_share_their_layers(monkeypatch, tmp_path):
    for name in ("GREEDY_HOME", "PREFECT_HOME", "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    processes = [start(table_spec()), start("spec.yaml")]
    outputs = [process.communicate() for process in processes]

    assert [process.returncode for process in processes] == [0, 0], outputs
    one, other = (json.loads(out) for out, _ in outputs)
    assert (digests(one), one["model"]) == (digests(other), other["model"])
    assert [a + b for a, b in zip(reused(one), reused(other), strict=True)] == [1, 1]
    assert (tmp_path / ".greedy/prefect/prefect.db").exists()
    assert not (tmp_path / "user/.prefect").exists()
