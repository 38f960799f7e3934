"""Every form of request gets what `predict` gives, and every bad one gets one message."""

import json
import socket

import pandas as pd
import pytest
from starlette.testclient import TestClient

import greedy
from greedy.serving import server
from greedy.serving.follower import Follower
from greedy_infra.services import open_services
from tests.support.tiny import customers

ROWS = customers(30, start=1000).drop(columns="churned")
RECORDS = json.loads(ROWS.to_json(orient="records"))
LACKING = {"id": "1", "spend": 1, "visits": 2}


@pytest.fixture
def client(champion):
    return TestClient(server.app_for(Follower(open_services(), "churn")))


def post(client, body, media_type="application/json", path="/invocations"):
    content = body if isinstance(body, str | bytes) else json.dumps(body)
    return client.post(path, content=content, headers={"Content-Type": media_type})


def answers(reply):
    assert reply.status_code == 200, reply.text
    return pd.DataFrame(reply.json()["predictions"])


def test_every_form_of_body_gets_what_predict_gives(client):
    assert ROWS.isna().any(axis=None)
    expected = greedy.predict("churn", ROWS).reset_index(drop=True)
    for reply in (
        post(client, {"dataframe_records": RECORDS}, "application/json; charset=utf-8"),
        post(client, {"dataframe_split": json.loads(ROWS.to_json(orient="split"))}),
        post(client, {"inputs": RECORDS, "params": {"threshold": None}}),
        post(client, {"inputs": {name: [record[name] for record in RECORDS] for name in ROWS}}),
        post(client, {"instances": RECORDS}),
        post(client, ROWS.to_csv(index=False), "text/csv"),
        post(client, ROWS.to_parquet(index=False), "application/vnd.apache.parquet"),
    ):
        pd.testing.assert_frame_equal(answers(reply), expected, check_dtype=False)

    assert list(answers(post(client, {"inputs": RECORDS, "params": {"method": "score"}}))) == ["id", "anomaly"]
    flagged = answers(post(client, {"inputs": RECORDS, "params": {"threshold": 0, "explain": 1}}))
    assert set(flagged["prediction"]) == {"yes"}
    assert "reason_1" in flagged
    assert post(client, {"inputs": [RECORDS[0] | {"colour": "red"}]}).json()["notes"] == [
        'Column "colour" was ignored: the model was trained without it.'
    ]
    assert client.get("/ping").json() == client.get("/health").json() == {"model": "models:/churn/1"}


def test_ids_come_back_as_they_were_sent(client):
    for ids in ([2**60 + 1, None, 2**60 + 3], ["007", None, "7"]):
        records = [record | {"id": name} for record, name in zip(RECORDS, ids, strict=False)]
        split = {"columns": list(records[0]), "data": [list(record.values()) for record in records]}
        for body in ({"dataframe_records": records}, {"dataframe_split": split}):
            assert [row["id"] for row in post(client, body).json()["predictions"]] == ids
    assert answers(post(client, "id,spend,visits,plan\n007,1,2,pro", "text/csv"))["id"].tolist() == ["007"]


def test_a_bad_body_gets_400_and_its_cause(client):
    for body, cause in [
        ({"dataframe_records": [LACKING]}, 'no column "plan"'),
        ({"dataframe_records": [RECORDS[0], LACKING]}, 'row 1: there is no column "plan"'),
        ({"instances": [RECORDS[0], LACKING]}, 'row 1: there is no column "plan"'),
        ({"inputs": RECORDS, "params": {"treshold": 0.3}}, '"treshold" is not known'),
        ({"inputs": RECORDS, "threshold": 0.3}, '"threshold" is not known'),
        ({"inputs": RECORDS, "params": {"explain": True}}, "params.explain"),
        ({"inputs": RECORDS, "params": {"threshold": 2}}, "from 0 to 1"),
        ({"inputs": RECORDS, "params": {"method": "score", "coverage": 0.9}}, "can't go with"),
        ({"inputs": RECORDS, "instances": RECORDS}, "exactly one of"),
        ({"inputs": 3}, "takes a table"),
        ({"inputs": [RECORDS[0] | {"spend": {"a": 1}}]}, "lists or records"),
        ({"inputs": {name: [] for name in ROWS}}, "no rows"),
        ({"dataframe_split": {"columns": ["a", "b"], "data": [[1, 2], [1]]}}, "row 1: give a list of 2"),
        ({"dataframe_split": {"columns": ["a", "a"], "data": [[1, 2]]}}, "same name"),
        ('{"inputs": ' + "[" * 5000 + "]" * 5000 + "}", "recursion limit"),
        ('{"inputs": ' + "[" * 100 + "]" * 100 + "}", "dimension"),
        ('{"inputs": [', "Invalid JSON"),
        (b'{"inputs": "\xff"}', "Invalid JSON"),
        ("[]", "should be an object"),
    ]:
        reply = post(client, body)
        assert reply.status_code == 400
        assert list(reply.json()) == ["model", "error_code", "message"]
        assert cause in reply.json()["message"]
    assert post(client, "id,spend\n1,2", "text/csv").status_code == 400
    assert post(client, "PAR1", "application/vnd.apache.parquet").status_code == 400
    assert post(client, {"inputs": RECORDS}, path="/invocations?threshold=0.3").status_code == 400


def test_limits(client, monkeypatch):
    assert post(client, {"inputs": RECORDS}, "text/plain").status_code == 415
    monkeypatch.setattr(server, "MOST_FILE_CELLS", 100)
    assert "over 100 values" in post(client, ROWS.to_csv(index=False), "text/csv").json()["message"]
    monkeypatch.setattr(server, "MOST_BODY_BYTES", 1000)
    assert post(client, {"inputs": RECORDS}).status_code == 413
    assert post(client, {"inputs": RECORDS[:3]}).status_code == 200


def test_a_wrong_name_or_a_busy_port_is_one_message(champion, cli):
    assert 'Did you mean "churn"' in cli("serve", "chrun").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("serve", "churn", "--port", taken.getsockname()[1])
    assert outcome.code == 2
    assert "Choose another host or port" in outcome.err
