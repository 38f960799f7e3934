"""Sweeps and cross-validation keep groups whole."""

import pytest

from greedy_core.datasets.folds import deal
from greedy_core.spec import parse_spec
from greedy_infra.settings import Settings
from greedy_infra.store import Store
from greedy_tasks.stored.data import hiding, open_prepared, prepare_data, training_rows, validation_rows
from tests.support.recordings import recordings


@pytest.fixture
def stored(tmp_path):
    recordings(20, 20).to_csv(tmp_path / "train.csv", index=False)
    data = {"root": str(tmp_path), "train": "train.csv", "target": "activity", "group": "person"}
    store = Store(Settings(home=tmp_path / "home"))
    return store, prepare_data(store, parse_spec({"name": "a", "data": data, "layers": [{"kind": "rbm", "units": 2}]}))


@pytest.mark.parametrize("hidden", ["labels", "rows"])
def test_a_sweep_keeps_back_whole_groups(stored, hidden):
    store, data = stored
    trained = training_rows(store, hiding(data, hidden)).labels
    validating = validation_rows(store, hiding(data, hidden)).labels
    assert len(validating.known) == 80
    assert not set(trained.groups[trained.known].tolist()) & set(validating.groups.tolist())


def test_each_group_is_in_one_fold(stored):
    prepared = open_prepared(*stored)
    groups = [prepared.groups[fold.held].unique().tolist() for fold in deal(prepared.labels, 3, seed=0)]
    assert len(groups) == 3
    assert sorted(group for of_fold in groups for group in of_fold) == prepared.groups.unique().tolist()
