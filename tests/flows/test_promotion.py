import numpy as np
import pytest

import greedy
from greedy_infra.services import open_services
from greedy_tasks.versions.evidence import EVIDENCE_TAG
from greedy_tasks.versions.registered import SPENT_LABELS
from tests.support.tiny import customers, table_spec
from tests.support.weeks import shuffled, week, weekly_spec

pytestmark = pytest.mark.usefixtures("services")
WEAK = ["layers=[{kind: rbm, units: 1, epochs: 1}]"]


def test_a_challenger_wins_unless_it_is_clearly_worse(cli):
    spec = table_spec()
    weak, good, worse = greedy.run(spec, WEAK), greedy.run(spec), greedy.run(spec, [*WEAK, "seed=1"])

    assert [run["promotion"]["promoted"] for run in (weak, good, worse)] == [True, True, False]
    figures = [worse["promotion"][name] for name in ("champion", "challenger")]
    assert figures == [good["metrics"]["test_error"], worse["metrics"]["test_error"]]
    listed = cli("models", "--json").json["models"]
    assert [version["aliases"] for version in listed] == [[], ["champion"], ["challenger"]]
    assert listed[2]["promotion"] == worse["promotion"]
    assert f"churn/3 was held back: {worse['promotion']['reason']}" in cli("models").out
    assert worse["promotion"]["reason"].endswith("`greedy promote churn/3`")

    assert cli("promote", "churn@challenger", "--json").json == {"model": worse["model"], "previous": good["model"]}
    assert [cli("rollback", "churn", "--json").json["model"] for _ in range(2)] == [good["model"], weak["model"]]
    assert cli("rollback", "churn").code == 2
    assert greedy.run(spec)["champion"] == weak["model"]  # tonight's run doesn't undo the rollback


def test_a_week_in_other_units_is_held_back_and_its_drift_is_listed():
    greedy.run(spec := table_spec())
    customers(440).assign(spend=lambda table: table.spend + 30).to_csv("train.csv", index=False)
    result = greedy.run(spec)
    assert result["champion"] == "models:/churn/1"
    assert 'the column "spend" has been rewritten' in result["promotion"]["reason"]
    assert [column["column"] for column in result["drift"]] == ["spend"]


@pytest.mark.parametrize("collected", [False, True])
def test_a_champion_from_before_evidence_was_kept_is_still_defended(collected):
    greedy.run(spec := table_spec())
    open_services().tracker.client.delete_model_version_tag("churn", "1", EVIDENCE_TAG)
    if collected:
        greedy.gc()

    def promoted(table):
        table.to_csv("train.csv", index=False)
        return greedy.run(spec)["promotion"]["promoted"]

    table = customers(440)
    assert not promoted(table.assign(churned=table["churned"].map({"yes": "no", "no": "yes"})))
    assert not promoted(table.assign(spend=table["spend"] * 100))
    assert promoted(table)


def test_stacks_are_judged_by_reconstruction_until_one_predicts():
    spec = table_spec()
    narrow, wide = (
        greedy.run(spec, ["finetune=null", f"layers=[{{kind: autoencoder, units: {units}}}]"]) for units in (1, 16)
    )
    assert (wide["promotion"]["metric"], wide["champion"]) == ("reconstruction_error", wide["model"])

    tuned = greedy.finetune(narrow["model"], spec)
    assert [(x["digest"], x["reused"]) for x in tuned["layers"]] == [(narrow["layers"][0]["digest"], True)]
    assert tuned["champion"] == tuned["model"] == "models:/churn/3"
    assert greedy.run(spec, ["finetune=null"])["champion"] == tuned["model"]


def test_a_fine_tuning_needs_only_the_labelled_rows():
    first = greedy.run(weekly_spec(week(600, 100)))
    assert greedy.finetune(first["model"], weekly_spec(week(130, 130)))["promotion"]["promoted"]


def test_a_column_may_be_dropped_by_the_spec_but_a_class_may_not_be_renamed():
    greedy.run(spec := table_spec())
    narrower = greedy.run(spec, ["data.types={visits: ignore}"])
    customers().replace({"yes": "left"}).to_csv("train.csv", index=False)
    renamed = greedy.run(spec)

    assert (narrower["promotion"]["metric"], narrower["champion"]) == ("error", "models:/churn/2")
    assert (renamed["model"], renamed["champion"]) == ("models:/churn/3", "models:/churn/2")
    assert 'no row is labelled "yes"' in renamed["promotion"]["reason"]


def test_stacks_with_other_columns_are_compared_on_rows_new_to_both():
    before = customers().drop(columns=["id", "churned"])

    def run(table, units):
        layers = [{"kind": "autoencoder", "units": units, "epochs": 1}]
        spec = {"name": "stack", "data": {"train": table, "test_fraction": 0.5}, "layers": layers}
        return greedy.run(spec)["promotion"], greedy.plan(spec)["data"]["test_rows"]

    run(before, units=1)
    decision, test_rows = run(before.assign(extra=np.arange(400) % 7), units=8)
    assert decision["metric"] == "reconstruction_error"
    assert 0 < decision["rows"] < 0.7 * test_rows, "the champion trained on about half of them"


def test_without_test_rows_the_folds_decide(home):
    greedy.run(weekly_spec(week(300, 80)))

    careless = greedy.run(weekly_spec(shuffled(week(330, 130), 80, 130)))["promotion"]
    assert not careless["promoted"]
    assert "on the 50 labels that are new" in careless["reason"]

    third_class = week(330, 130)
    third_class.loc[80:129, "churned"] = third_class["churned"].mask(third_class["spend"] < 40, "paused")
    second = greedy.run(weekly_spec(third_class))
    assert (second["promotion"]["rows"], second["champion"]) == (130, second["model"])

    # The earliest releases kept no record of which rows had labels.
    for record in home.glob(f"mlflow/**/{SPENT_LABELS}"):
        record.unlink()
    blind = greedy.run(weekly_spec(third_class, types={"spend": "ignore"}))
    assert (blind["promotion"]["rows"], blind["champion"]) == (130, second["model"])
    assert blind["promotion"]["champion"] == pytest.approx(second["metrics"]["cv_error"])
    assert blind["promotion"]["challenger"] == pytest.approx(blind["metrics"]["cv_error"])
