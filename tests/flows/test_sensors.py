"""Sequences through the flows: docs/sensors.md as it is written, and a second week."""

from pathlib import Path

import mlflow.pyfunc
import pandas as pd

import greedy
from tests.support.guides import follow
from tests.support.recordings import SEQUENCE, recordings


def test_the_guide_goes_from_readings_to_a_prediction_for_each(services, cli):
    follow("sensors.md", cli)
    assert "rotation: 0.2" in Path("spec.yaml").read_text(encoding="utf-8")
    new = pd.read_csv("new.csv")
    predictions = pd.read_csv("predictions.csv")
    wrong = predictions["prediction"] != new["activity"]
    assert wrong.mean() < 0.1

    found = greedy.evaluate("motion", "new.csv")
    assert (found["labelled"], found["trained_on"], found["metrics"]["error"]) == (400, 0, wrong.mean())
    assert greedy.evaluate("motion", "motion.csv")["trained_on"] > 0

    shuffled = new.sample(frac=1, random_state=0)
    served = mlflow.pyfunc.load_model(str(next(Path(services).rglob("MLmodel")).parent)).predict(shuffled)
    pd.testing.assert_frame_equal(served.sort_index(), predictions, atol=1e-5, check_dtype=False)

    report = max(Path(services).rglob("*.html"), key=lambda path: path.stat().st_size).read_text(encoding="utf-8")
    assert "A recording over time" in report
    assert "Each curve is a channel" in report


def test_a_second_version_is_judged_on_the_test_readings(services):
    recordings(12).to_csv("train.csv", index=False)
    new = recordings(6, seed=1).eval("recording = recording + 100").drop(columns="person")
    new.to_csv("test.csv", index=False)
    data = {"train": "train.csv", "test": "test.csv", "target": "activity", "group": "person", "sequence": SEQUENCE}
    layers = [{"kind": "kmeans", "units": 16, "patch": 5, "pool": 12, "epochs": 2}]
    spec = {"name": "weekly", "data": data, "layers": layers, "finetune": {"kind": "backprop", "frozen": True}}
    greedy.run(spec)
    assert greedy.run(spec, ["seed=1"])["promotion"]["rows"] == 600

    chosen = greedy.to_label("weekly", new.drop(columns="activity"), 5)
    assert len(chosen) == 5
    assert new["step"][chosen["row"]].between(chosen["start"].to_numpy(), chosen["end"].to_numpy()).all()
