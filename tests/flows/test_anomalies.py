"""The task anomaly, from `init` to alarms, maps and the gate."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import greedy
from tests.support.guides import follow
from tests.support.normal import parts, write_cloths
from tests.support.tiny import customers, table_spec


def spec_of(table, **data):
    return {"name": "parts", "data": {"train": table, "task": "anomaly", "test_fraction": 0, **data}, "layers": []}


def test_photos_get_alarms_and_maps_at_their_own_size(services, cli):
    write_cloths("cloth/train", range(40))
    write_cloths("cloth/test/good", range(100, 106))
    write_cloths("cloth/test/hole", range(200, 204), hole=(10, 50))
    Image.open("cloth/test/hole/200.png").resize((128, 96)).save("cloth/test/hole/200.png")
    Path("spec.yaml").write_text(cli("init", "cloth", "--set", "data.task=anomaly").out, encoding="utf-8")
    result = greedy.run("spec.yaml", ["layers.0.epochs=1", "layers.1.epochs=1"])
    assert result["metrics"]["test_auc"] == result["metrics"]["test_recall"] == 1
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert all(part in page for part in ("The line is the threshold", "The most unusual rows", "Planted faults"))

    assert cli("score", "cloth", "cloth/test", "-o", "scores.csv", "--maps", "maps", "--json").json["alarms"] >= 4
    assert list(pd.read_csv("scores.csv")) == ["file", "anomaly", "p_value", "alarm"]
    heat = np.load("maps/hole/200.npy")
    assert heat.shape == (96, 128) == Image.open("maps/hole/200.map.png").size[::-1]
    assert np.abs(np.subtract(np.unravel_index(heat.argmax(), heat.shape), (20, 100))).max() < 10
    assert "inside" in cli("score", "cloth", "cloth/test", "-o", "scores.csv", "--maps", "cloth/test/maps").err

    assert greedy.evaluate("cloth", "cloth/test")["metrics"]["auc"] == 1
    assert greedy.evaluate("cloth", "cloth/train")["trained_on"] == 40
    served = mlflow.pyfunc.load_model(str(next((services / "mlflow").rglob("MLmodel")).parent))
    sent = pd.DataFrame({"photo": [Path("cloth/test/hole/201.png").read_bytes()]})
    assert served.predict(sent, params={"false_alarms": 0.1})["alarm"].all()


def test_the_guide_finds_the_fault_in_its_recording(services, cli):
    follow("anomalies.md", cli, "## Recordings")
    worst = pd.read_csv("scores.events.csv").sort_values("anomaly").iloc[-1]
    assert worst["reason_1"] == "flow"
    assert worst["readings"] > 200


def test_honest_weeks_pass_and_bad_ones_are_held_back(services):
    first = parts(600)
    assert greedy.run(spec_of(first))["promotion"]["promoted"]
    second = pd.concat([first, parts(200, seed=1)])
    assert greedy.run(spec_of(second))["promotion"]["promoted"]

    broken = parts(200, seed=2).assign(gloss=lambda table: table["gloss"] + 8)
    assert "has learned as normal" in greedy.run(spec_of(pd.concat([second, broken])))["promotion"]["reason"]
    only_short = parts(2000, seed=3).query("length < 13")
    assert "knew as normal" in greedy.run(spec_of(only_short))["promotion"]["reason"]
    assert "task is anomaly" in greedy.run(spec_of(second, task=None))["promotion"]["reason"]


def test_a_challenger_that_misses_the_labelled_faults_is_held_back(services):
    table = parts(600).assign(state=None)
    table.loc[:19, ["gloss", "state"]] = 7, "scratched"
    assert greedy.run(spec_of(table, target="state"))["metrics"]["cv_recall"] == 1
    promotion = greedy.run(spec_of(table, target="state", types={"gloss": "ignore"}))["promotion"]
    assert not promotion["promoted"]
    assert promotion["metric"] == "missed share"


def test_ids_that_start_again_are_new_rows(services):
    greedy.run(spec_of(parts(300).assign(id=range(300)), id="id"))
    new = parts(100, seed=1).assign(id=range(100), label=0)
    new.loc[:9, ["gloss", "label"]] = 8, 1
    found = greedy.evaluate("parts", new)
    assert (found["trained_on"], found["metrics"]["recall"]) == (0, 1)


def test_a_classifier_raises_alarms_too(services):
    name = greedy.run(table_spec())["model"]
    rows = customers(100, start=1000)
    assert greedy.score(name, rows)["alarm"].mean() < 0.1
    assert greedy.score(name, rows.assign(spend=1e6))["alarm"].all()


def test_what_needs_predictions_is_refused(services):
    spec = spec_of(parts(100))
    with pytest.raises(greedy.InputError, match="takes no `finetune`"):
        greedy.run(spec | {"finetune": {"kind": "linear"}})
    with pytest.raises(greedy.InputError, match="makes none"):
        greedy.compare(spec)


@pytest.mark.parametrize("draw", ["even", "heavy"])
def test_a_wild_value_in_an_array_raises_the_alarm(services, draw):
    random = np.random.default_rng(0)
    rows = random.random((400, 6)) if draw == "even" else random.lognormal(0, 2, (400, 6))
    new = np.tile(np.median(rows, axis=0), (2, 1))
    new[1, 4] = 1e9
    scores = greedy.score(greedy.run(spec_of(rows))["model"], new, explain=1)
    assert scores["alarm"].tolist() == [False, True]
    assert scores["reason_1"][1] == "x4"


def test_an_unexpected_gap_is_the_reason(services):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    new = pd.DataFrame({"a": [1.0, 1], "b": [1.0, None], "c": [None, 1.0]})
    assert greedy.score(greedy.run(spec_of(table))["model"], new, explain=1)["reason_1"].tolist() == ["c", "b"]
