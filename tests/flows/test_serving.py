"""The registered model, away from this package."""

import json
import logging
import subprocess
import sys

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import greedy
from tests.support.tiny import customers, table_spec

ALONE = """
import sys
for name in "greedy greedy_core greedy_infra greedy_tasks prefect duckdb boto3".split():
    sys.modules[name] = None
import mlflow.pyfunc, pandas as pd
model = mlflow.pyfunc.load_model("models:/churn@champion")
model.predict(pd.read_csv("new.csv", dtype={"id": str})).to_parquet("alone.parquet")
"""


def test_mlflow_gives_the_commands_predictions_on_raw_rows_with_gaps(services, cli, monkeypatch, caplog):
    greedy.run(table_spec())
    rows = customers(50, start=1000).drop(columns="churned")
    rows.to_csv("new.csv", index=False)
    assert rows.isna().any(axis=None)
    assert cli("predict", "churn", "new.csv", "-o", "expected.parquet").code == 0
    expected = pd.read_parquet("expected.parquet")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{services}/mlflow.db")
    subprocess.run([sys.executable, "-c", ALONE], check=True)
    pd.testing.assert_frame_equal(pd.read_parquet("alone.parquet"), expected, check_dtype=False)

    model = mlflow.pyfunc.load_model(str(next(services.glob("mlflow/**/MLmodel")).parent))
    records = json.loads(rows.to_json(orient="records"))

    def post(**body):
        answer = invocations(json.dumps(body), "application/json", model, model.metadata.get_input_schema())
        return pd.DataFrame(json.loads(answer.response)["predictions"])

    for body in ({"dataframe_records": records}, {"dataframe_split": json.loads(rows.to_json(orient="split"))}):
        pd.testing.assert_frame_equal(post(**body), expected, check_dtype=False)
    pd.testing.assert_frame_equal(post(inputs=records), expected, check_dtype=False)
    assert list(post(dataframe_records=records, params={"method": "score"})) == ["id", "anomaly", "p_value", "alarm"]
    lacking = {"spend": 1, "visits": 2}
    for body, cause in [
        ({"dataframe_records": [lacking]}, 'no column "plan"'),
        ({"inputs": [records[0], lacking]}, 'row 1: there is no column "plan"'),
        ({"inputs": 3}, "takes a table"),
        ({"inputs": records, "params": {"method": "guess"}}, "The method is one of"),
    ]:
        with pytest.raises(MlflowException, match=cause) as refusal:
            post(**body)
        assert refusal.value.get_http_status_code() == 400
        assert "Traceback" not in refusal.value.serialize_as_json()

    long_ids = [row | {"id": number} for row, number in zip(records, [2**60 + 1, None, 2**60 + 3], strict=False)]
    answer = invocations(json.dumps({"inputs": long_ids}), "application/json", model, None)
    assert [row["id"] for row in json.loads(answer.response)["predictions"]] == [2**60 + 1, None, 2**60 + 3]
    with pytest.raises(MlflowException, match="lose their last digits"):
        post(dataframe_records=long_ids)

    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)
    with caplog.at_level(logging.WARNING, "mlflow"):
        post(dataframe_records=records, params={"metod": "score"})
    assert "metod" in caplog.text
