"""A registered version, given rows from memory, some of which trained it."""

import pandas as pd
import pytest

import greedy
from greedy_tasks.versions.registered import SPENT_LABELS
from tests.support.tiny import customers

TABLE = customers(500).assign(batch=lambda table: table.index % 9)
TRAIN = TABLE[:400].assign(churned=TABLE["churned"][:150])  # 150 labels, and 250 rows that only pretrain


def train(table, **data):
    data = {"train": table, "target": "churned", "test_fraction": 0, "types": {"batch": "ignore"}, **data}
    layers = [{"kind": "rbm", "units": 8, "epochs": 1}]
    return greedy.run({"name": "churn", "data": data, "layers": layers, "finetune": {"kind": "knn"}})


def error_on(rows):
    return (greedy.predict("churn", rows)["prediction"] != rows["churned"]).mean()


def test_rows_known_by_an_id_that_is_their_index(services, cli):
    train(TRAIN.set_index("id"), id="id")
    for rows in (TABLE[:250].set_index("id"), TABLE[:250].drop(columns="id"), TABLE[:250].to_dict("records")):
        result = greedy.evaluate("churn", rows)
        assert (result["labelled"], result["trained_on"]) == (250, 150)
        assert result["metrics"]["error"] == pytest.approx(error_on(TABLE[150:250]))
        assert result["metrics_with_trained_rows"]["error"] == pytest.approx(error_on(TABLE[:250]))

    TRAIN.to_csv("train.csv", index=False)
    result = cli("evaluate", "churn", "train.csv", "--json").json
    assert "error" not in result["metrics"]
    assert "no fair score" in result["notes"][0]

    TABLE.reindex([400, -1, 401, 402]).to_csv("gappy.csv", index=False)
    result = greedy.evaluate("churn", "gappy.csv")
    assert (result["rows"], len(greedy.predict("churn", "gappy.csv"))) == (3, 4)
    assert "Empty rows were skipped: 1 (gappy.csv, row 3)." in result["notes"]

    rows = TABLE[5:8].assign(id=pd.array([2**60 + 1, None, 2**60 + 3], "Int64"))
    pd.testing.assert_series_equal(greedy.score("churn", rows)["id"], rows["id"])


def test_rows_known_by_their_cells_and_a_version_with_no_record_of_its_labels(services):
    train(TRAIN.drop(columns="id"))
    rows = TABLE.assign(batch=0, comment="not in training")
    assert greedy.evaluate("churn", rows)["trained_on"] == 150

    next(services.glob(f"mlflow/**/{SPENT_LABELS}")).unlink()
    result = greedy.evaluate("churn", rows)
    assert result["trained_on"] == 400
    assert result["metrics"]["error"] == pytest.approx(error_on(TABLE[400:]))
