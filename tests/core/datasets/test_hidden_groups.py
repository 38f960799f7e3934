"""A score is for new patients, even if the spec doesn't say that rows have patients."""

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from greedy_core.datasets import hidden_groups
from greedy_core.evaluation.comparison.trials import design
from greedy_core.finetune.semi_supervised.label_spreading import Fallback, neighbours_error
from greedy_core.suggest import suggest
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from tests.support.tables import people, prepared


def patients(column="patient", name="P{:03}".format):
    """Each has 25 similar rows and one label, which nothing predicts."""
    random = np.random.default_rng(0)
    patient = np.arange(60).repeat(25)
    readings = random.normal(size=(60, 6))[patient] + 0.1 * random.normal(size=(1500, 6))
    table = pd.DataFrame(readings.round(3)).add_prefix("x")
    return table.assign(**{column: list(map(name, patient)), "ill": random.choice(["yes", "no"], 60)[patient]})


def written_by_init(table, folder, target="ill"):
    table.to_csv(folder / "train.csv", index=False)
    return yaml.safe_load(suggest([folder / "train.csv"], "train.csv", target))["data"]


@pytest.mark.parametrize(
    ("column", "name"), [("patient", "P{:03}".format), ("Subject ID", int), ("cage", "c{}".format), ("lot", int)]
)
def test_init_names_the_group_and_a_run_without_it_keeps_it_whole(column, name, tmp_path):
    table = patients(column, name).sample(frac=1, random_state=0)
    assert written_by_init(table, tmp_path)["group"] == column

    for settings in ({}, {"types": {column: "ignore"}}):
        data = prepared(tmp_path, train=table, target="ill", test_fraction=0.3, **settings)
        assert not set(data.sample("train").raw[column]) & set(data.sample("test").raw[column])
        assert len(data.labels.groups.unique()) == data.sample("train").raw[column].nunique()


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(patient=table["patient"].mask(table.index == 5)),
        lambda table: table[table["patient"] < "P007"],
        lambda table: table.assign(ill="kind " + (table["patient"].str[1:].astype(int) % 40).astype(str)),
        lambda table: table.sort_values(["ill", "patient"]),
    ],
    ids=["a gap", "seven patients", "forty classes", "sorted, and too long to sample whole"],
)
def test_patients_are_found_in_less_tidy_tables(change, tmp_path, monkeypatch):
    monkeypatch.setattr(hidden_groups, "MOST_CELLS", 0)
    monkeypatch.setattr(hidden_groups, "MOST_COMPARED", 400)
    data = prepared(tmp_path, train=change(patients()), target="ill")
    assert any(note.startswith('Rows that share a "patient"') for note in data.notes)


def test_a_test_file_of_the_same_patients_gives_no_score(tmp_path):
    table = patients()
    data = prepared(tmp_path, train=table[table.index % 5 > 0], test=table[::5], target="ill")
    assert data.test_labels is None


def test_a_column_that_merely_predicts_the_target_stays_a_feature(tmp_path):
    random = np.random.default_rng(0)
    table = (
        people(1500)
        .drop(columns="id")
        .assign(product=random.integers(60, size=1500), age=random.integers(18, 80, 1500))
    )
    table["ill"] = np.where(random.permutation(60)[table["product"]] < 30, "yes", "no")
    table["product"] = "item " + table["product"].astype(str)
    assert "group" not in written_by_init(table, tmp_path)
    assert "group" not in written_by_init(table.rename(columns={"product": "device"}), tmp_path)
    assert "group" not in written_by_init(table.assign(ill=table["age"] > 50), tmp_path)
    assert "group" not in written_by_init(pd.concat([table[:300]] * 4), tmp_path, "churned")


def test_a_comparison_keeps_copies_together_and_hides_a_held_group_from_the_fine_tuner(tmp_path):
    table = pd.concat([people(40).drop(columns="id")] * 3)
    data = prepared(tmp_path, train=table, target="churned", test_fraction=0)
    for trial in design(data.train, data.labels, None, None, seed=0, repeats=4).trials:
        assert not set(trial.scored.numpy() % 40) & set(trial.labels.known.numpy() % 40)

    table = patients().assign(ill=lambda table: table["ill"].where(table.index % 25 < 3))
    data = prepared(tmp_path, train=table, target="ill", group="patient", test_fraction=0)
    for trial in design(data.train, data.labels, None, None, seed=0, repeats=4).trials:
        assert not set(data.labels.known[trial.scored].numpy() // 25) & set(trial.tuning_rows.numpy() // 25)


def test_trust_is_not_measured_on_a_rows_own_group():
    table = patients()[::5]
    features = torch.tensor(table.filter(like="x").to_numpy()).float()
    labels = Labels(torch.tensor((table["ill"] == "yes").to_numpy()).float(), numbered(2), torch.arange(300) // 5)
    assert Fallback.fit(features, labels).error > 0.3
    assert neighbours_error(features, labels, features[:0]) > 0.3
