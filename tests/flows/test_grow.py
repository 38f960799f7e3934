"""`grow`, from a spec to a spec."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import greedy
from greedy_core.modalities.tables import Tables
from tests.support.tiny import customers

NARROW = {"kind": "autoencoder", "units": 1, "epochs": 1, "learning_rate": 1e-6}
WILD = {"kind": "rbm", "units": 8, "hidden": "linear", "learning_rate": 1000, "epochs": 10}
CENTROIDS = {"kind": "kmeans", "units": 32, "epochs": 2}


@pytest.fixture
def spec(monkeypatch):
    """A spoilt spec, and few candidates."""
    monkeypatch.setattr(Tables, "layers_to_try", lambda _, survey, below: [] if below else [WILD, CENTROIDS])
    monkeypatch.setattr(Tables, "tuners_to_try", lambda *_: [])
    customers(200).to_csv("train.csv", index=False)
    data = {"train": "train.csv", "id": "id", "target": "churned", "test_fraction": 0, "folds": 2}
    return {"name": "churn", "data": data, "layers": [NARROW], "finetune": {"kind": "linear"}}


def test_it_mends_a_spoilt_spec_and_prints_one_that_runs_from_elsewhere(services, cli, spec):
    Path("specs").mkdir()
    Path("train.csv").rename("specs/train.csv")
    Path("specs/spec.yaml").write_text(yaml.safe_dump(spec))
    result = cli("grow", "specs/spec.yaml", "--json").json
    assert result["changed"] and result["error"] < 0.12 < result["given_error"]
    assert "diverged" in next(trial["fault"] for trial in result["trials"] if trial["layers"] == [WILD])
    assert "linear" in result["baselines"]
    assert "The tree" in Path(result["report"]).read_text(encoding="utf-8")

    Path("grown.yaml").write_text(result["yaml"], encoding="utf-8")
    assert all(layer["reused"] for layer in greedy.run("grown.yaml")["layers"])
    assert greedy.run(spec | {"name": "other"}, ["data.root=specs", f"layers=[{CENTROIDS}]"])["layers"][0]["reused"]
    assert greedy.grow("specs/spec.yaml")["trials"] == result["trials"]


def test_it_claims_no_gain_on_labels_that_are_noise(services, spec):
    table = customers(200)
    spec["data"]["train"] = table.assign(churned=np.random.default_rng(0).permutation(table["churned"]))
    result = greedy.grow(spec)
    assert not result["changed"] and result["error"] > 0.35
    assert result["spec"]["layers"] == [NARROW] and result["spec"]["data"]["train"] is spec["data"]["train"]


def test_a_layer_that_never_ends_is_stopped(services, spec):
    result = greedy.grow(spec | {"layers": [NARROW | {"epochs": 10_000, "batch_size": 1}]}, minutes=0.05)
    assert result["error"] is None and not result["changed"]
    assert {trial["fault"] for trial in result["trials"]} == {"time ran out"}


def test_what_cannot_be_grown_is_refused(services, spec):
    causes = {"data.label_budget=6": "needs 10 or more", "data.task=anomaly": "anomaly", "finetune=null": "predicts"}
    for override, cause in causes.items():
        with pytest.raises(greedy.InputError, match=cause):
            greedy.grow(spec, [override])
    with pytest.raises(greedy.InputError, match="minutes is 0"):
        greedy.grow(spec, minutes=0)
