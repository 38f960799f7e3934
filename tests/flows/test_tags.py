"""Several tags a row, through every job."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import greedy
from tests.support.tags import FLAGS, tickets


def test_tags_go_from_init_to_a_graph_and_through_the_gate(services, cli):
    table = tickets(500).drop(columns=FLAGS)
    table.loc[0, "tags"] += "|rare"
    table.assign(tags=table["tags"][:120]).to_csv("tickets.csv", index=False)
    written = cli("init", "tickets.csv", "--target", "tags").out
    assert "task: multilabel  # 4 tags" in written
    Path("spec.yaml").write_text(written, encoding="utf-8")
    quick = ["layers=[{kind: autoencoder, units: 16, epochs: 5}]", "finetune={kind: linear}"]
    result = greedy.run("spec.yaml", quick)
    assert result["metrics"]["cv_micro_f1"] > 0.8
    assert "<h2>Tags</h2>" in Path(result["report"]).read_text(encoding="utf-8")

    new = tickets(200, seed=1).drop(columns=FLAGS)
    answers = greedy.predict("tickets", new, coverage=0.9, explain=1)
    assert list(answers)[:5] == ["prediction", "p_large", "p_late", "p_rare", "p_urgent"]
    assert (answers["prediction"] == new["tags"]).mean() == greedy.evaluate("tickets", new)["metrics"]["exact_match"]
    assert "none" in set(answers["prediction"])
    covered = [
        set(tags.split("|")) - {"none"} <= set(found.split("|"))
        for tags, found in zip(new["tags"], answers["prediction_set"], strict=True)
    ]
    assert np.mean(covered) > 0.8

    assert greedy.export("tickets", "tickets.onnx")["classes"] == ["large", "late", "rare", "urgent"]
    session = onnxruntime.InferenceSession("tickets.onnx")
    inputs = {port.name: new[port.name].to_numpy(np.float32) for port in session.get_inputs()}
    assert (session.run(["prediction"], inputs)[0] == (answers.filter(like="p_") >= 0.5)).all(axis=None)
    assert greedy.to_label("tickets", "tickets.csv", 20)["suggested"].str.contains("|", regex=False).any()

    table.assign(tags=table["tags"][:200]).to_csv("tickets.csv", index=False)
    assert greedy.run("spec.yaml", quick)["promotion"]["promoted"]
    table.assign(tags=table["tags"][:200].sample(frac=1, random_state=0).reset_index(drop=True)).to_csv(
        "tickets.csv", index=False
    )
    assert "rewritten" in greedy.run("spec.yaml", quick)["promotion"]["reason"]


def test_flag_columns_are_tags_and_are_compared(services):
    table = tickets(150).drop(columns="tags")
    layers = [{"kind": "autoencoder", "units": 8, "epochs": 2}]
    data = {"train": table, "target": FLAGS, "test_fraction": 0, "folds": 2}
    spec = {"name": "flags", "data": data, "layers": layers, "finetune": {"kind": "linear"}}
    greedy.run(spec)
    assert greedy.load("flags").preprocessor.columns == ["amount", "days", "noise"]
    assert greedy.evaluate("flags", tickets(100, seed=1).drop(columns="tags"))["metrics"]["micro_f1"] > 0.7
    methods = greedy.compare(spec, repeats=2)["methods"]
    assert max(methods[name]["error"] for name in ("pretrained", "linear", "random_forest", "catboost")) < 0.45
    with pytest.raises(greedy.InputError, match="can't learn tags"):
        greedy.run(spec | {"layers": [{"kind": "rbm", "units": 4}] * 2, "finetune": {"kind": "dbm"}})
