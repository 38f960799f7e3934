"""A model's life with few labels and no test rows."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import greedy
from greedy_tasks.versions.register import OUT_OF_FOLD
from tests.support.tiny import customers
from tests.support.weeks import check_ten_weeks, ten_weeks_spec, week, weekly_spec

pytestmark = pytest.mark.usefixtures("services")
LATER = customers(1000, start=3000)


def test_a_run_is_scored_once_and_its_predictions_carry_coverage_and_reasons(home, cli, caplog):
    table = week(300, 120)
    spec = weekly_spec(table, finetune="linear", folds=3)
    result = greedy.run(spec)

    metrics = result["metrics"]
    kept = pd.read_parquet(next(home.glob(f"mlflow/**/{OUT_OF_FOLD}")))
    assert kept["label"].tolist() == table["churned"][kept["training_row"]].tolist()
    assert metrics["cv_error"] == pytest.approx((kept["prediction"] != kept["label"]).mean())
    assert metrics["cv_error_constant"] == pytest.approx(kept["label"].value_counts(normalize=True).min())
    assert metrics["cv_error_low"] < greedy.evaluate("churn", LATER)["metrics"]["error"] < metrics["cv_error_high"]
    assert metrics["cv_error_rival"] < 0.2
    assert "3-fold cross-validation of `linear`. Each fold trains without 1/3 of the labels" in result["notes"][-1]
    assert f"{metrics['cv_error']:.2%}" in Path(result["report"]).read_text()

    greedy.gc()
    with caplog.at_level("INFO", "greedy"):
        again = greedy.run(spec)
    assert (again["metrics"], again["new_version"]) == (metrics, False)
    assert "cross-validation: reused" in caplog.text

    options = {"threshold": 0.3, "coverage": 0.9, "explain": 2}
    expected = greedy.predict("churn", LATER.reset_index(drop=True), **options)
    sets = expected["prediction_set"].str.split("|")
    assert np.mean([label in found for label, found in zip(LATER["churned"], sets, strict=True)]) > 0.85
    LATER.to_csv("later.csv", index=False)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert cli("predict", "churn", "later.csv", "-o", "out.parquet", *flags).code == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_dtype=False)
    served = mlflow.pyfunc.load_model(str(next(home.glob("mlflow/**/MLmodel")).parent))
    pd.testing.assert_frame_equal(served.predict(LATER.reset_index(drop=True), params=options), expected)

    unscored = greedy.run(spec, ["data.folds=0"])
    assert (unscored["metrics"], unscored["champion"]) == ({}, result["model"])


def test_values_get_an_rmse_and_intervals_and_no_layers_leave_the_head_alone(cli):
    table = customers(200).assign(bill=lambda table: 3 * table["spend"] + table.index % 7).drop(columns="churned")
    spec = weekly_spec(table[:100], finetune="linear", target="bill") | {"layers": []}
    assert greedy.plan(spec)["layers"] == []
    result = greedy.run(spec)

    metrics = result["metrics"]
    assert metrics["cv_rmse_low"] < metrics["cv_rmse"] < metrics["cv_rmse_high"] < metrics["cv_rmse_constant"] / 3
    found = greedy.predict("churn", table[100:], coverage=0.9, explain=1)
    assert table["bill"][100:].between(found["lower"], found["upper"]).mean() > 0.8
    assert set(found["reason_1"]) == {"spend"}
    assert np.corrcoef(found["effect_1"], table["spend"][100:])[0, 1] > 0.95

    model = greedy.load("churn")
    np.testing.assert_array_equal(model.embed(table).iloc[:, 1:], model.preprocessor.transform(table))
    assert model.score(table[:2].assign(spend=[50, 500]))["alarm"].tolist() == [False, True]


def test_rows_to_label_are_chosen_before_any_has_a_label(cli):
    result = greedy.run(weekly_spec(week(200, 0)))
    assert (result["champion"], result["finetune"]) == (result["model"], None)
    assert "No training row has a label yet" in result["notes"][-1]

    table = week(200, 150)
    lines = table.to_csv(index=False).splitlines()
    Path("some.csv").write_text("\n".join([lines[0], ",,,,", *lines[1:]]))
    answer = cli("to-label", "churn", "some.csv", "-n", 20, "-o", "next.csv", "--json").json
    chosen = pd.read_csv("next.csv", dtype={"id": str})
    assert (answer["rows"], answer["page"]) == (20, "next.html")
    assert list(chosen) == ["row", "row_key", *table.columns.drop("churned"), "suggested", "label"]
    assert chosen["id"].tolist() == table["id"][chosen["row"] - 1].tolist()  # the empty row has a position too
    assert chosen["row"].is_unique and chosen["row"].min() > 150
    assert sorted(greedy.to_label("churn", table, 1000)["row"]) == list(range(150, 200))
    assert cli("to-label", "churn", "some.csv", "-o", "some.csv").code == 2


def test_a_warm_start_goes_on_from_the_champion_and_only_if_there_are_new_rows():
    def warm(table):
        spec = weekly_spec(table, test_fraction=0.2) | {"warm_start": True, "finetune": None}
        return spec | {"layers": [{"kind": "autoencoder", "units": 16, "epochs": 50}]}

    first = greedy.run(warm(week(400, 0)))
    assert "starts cold" in first["notes"][-1]
    spec = warm(week(440, 0))
    assert greedy.plan(spec)["layers"][0]["settings"]["epochs"] == 10
    second = greedy.run(spec)
    brief = greedy.run(spec, ["name=brief", "warm_start=false", "layers.0.epochs=10"])

    errors = [run["metrics"]["test_reconstruction_error"] for run in (second, brief)]
    assert errors[0] < errors[1] / 2
    assert greedy.load(second["model"]).preprocessor == greedy.load(first["model"]).preprocessor
    assert (second["champion"], greedy.models("churn")[1]["lineage"]["base"]) == (second["model"], first["model"])
    trained_on = [greedy.evaluate(run["model"], week(400, 0))["trained_on"] for run in (first, second)]
    assert trained_on[0] == trained_on[1] < 400  # the rows that were held out still are
    assert greedy.plan(spec)["layers"][0]["reused"]
    assert greedy.run(spec)["model"] == second["model"]
    assert 'doesn\'t know the column "region"' in greedy.plan(warm(week(440, 0).assign(region=7)))["notes"][-1]


@pytest.mark.slow
def test_ten_weeks_in_this_process():
    def run(table):
        table.to_csv("train.csv", index=False)
        return greedy.run(ten_weeks_spec())

    check_ten_weeks(run)
