"""Held-out rows and unspent labels shape nothing."""

import numpy as np
import pytest

from greedy_core.datasets import rows
from greedy_core.datasets.prepare import Prepared
from greedy_core.errors import InputError
from tests.support.tables import people, prepared, trained

TABLE = people(400)
LAYERS = [{"kind": "autoencoder", "units": 8, "epochs": 2}, {"kind": "supervised", "units": 8, "epochs": 2}]


def held_ids(data):
    return set(data.sample("test").raw["id"])


def weights(data, kind):
    model = trained(data, LAYERS, {"kind": kind, "epochs": 2})
    tuned = {name: tensor.numpy().tobytes() for name, tensor in model.tuned.tensors().items()}
    return [layer.to_bytes() for layer in model.stack.layers], tuned, model.preprocessor, model.target


@pytest.mark.parametrize("kind", ["backprop", "semi_supervised"])
def test_changing_the_held_out_rows_changes_no_weight(kind, tmp_path):
    before = prepared(tmp_path, train=TABLE, id="id", target="churned")
    changed, held = TABLE.copy(), TABLE["id"].isin(held_ids(before))
    changed.loc[held, ["income", "city", "joined", "active", "churned"]] = [1e9, "Oslo", "1999-01-01", None, "moved"]
    after = prepared(tmp_path, train=changed, id="id", target="churned")
    assert after.test_digest != before.test_digest
    assert weights(after, kind) == weights(before, kind)


def test_nor_does_it_change_the_sample_that_large_tables_are_fitted_on(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "FIT_CELLS", 1)
    before = prepared(tmp_path, train=(table := people(2000)), id="id")
    after = prepared(tmp_path, train=table[~table["id"].isin(sorted(held_ids(before))[::2])], id="id")
    assert (after.digest, after.preprocessor) == (before.digest, before.preprocessor)


@pytest.mark.parametrize("kind", ["backprop", "semi_supervised"])
@pytest.mark.parametrize("target", ["churned", "income"])
def test_changing_the_labels_outside_the_budget_changes_no_weight(target, kind, tmp_path):
    settings = {"id": "id", "target": target, "label_budget": 30, "test_fraction": 0}
    before = prepared(tmp_path, train=TABLE, **settings)
    outside = before.labels.values.isnan().numpy()
    erased, changed = TABLE.assign(**{target: TABLE[target].mask(outside)}), TABLE.copy()
    if target == "income":
        changed.loc[outside, target] *= -1000
    else:
        # The draw is stratified, so it reads the class of each row that it passes over, and each class's size.
        beyond = np.random.default_rng(0).permutation(len(TABLE))[100:]
        changed.loc[beyond, target] = TABLE[target][beyond[::-1]].to_numpy()
    assert (changed[target] != TABLE[target]).sum() > 100
    expected = weights(before, kind)
    for table in erased, changed:
        assert weights(prepared(tmp_path, train=table, **settings), kind) == expected


@pytest.mark.parametrize("naming", [{"id": "id"}, {"types": {"id": "ignore"}}])
def test_rows_stay_held_out_when_data_grows_and_labels_change(naming, tmp_path):
    first = prepared(tmp_path, train=TABLE, target="churned", **naming)
    later = prepared(tmp_path, train=people(1500)[::-1].assign(churned=["a", "b"] * 750), target="churned", **naming)
    assert held_ids(later) & set(TABLE["id"]) == held_ids(first)
    assert later.test.rows == pytest.approx(150, abs=35)
    assert np.isin(first.train_hashes(), later.train_hashes()).all()
    assert not np.isin(later.sample("test").hashes, first.train_hashes()).any()


def test_labels_and_paths_stay_out_of_the_digest(tmp_path):
    first = prepared(tmp_path, train=TABLE, id="id", target="churned")
    TABLE.drop(columns="churned").to_parquet(tmp_path / "other.parquet")
    assert prepared(tmp_path, train="other.parquet", id="id").digest == first.digest
    assert Prepared.open(first.folder) == first


def test_a_few_dozen_rows_are_all_trained_on(tmp_path):
    data = prepared(tmp_path, train=TABLE[:40], id="id", target="churned")
    assert (data.train.rows, data.test) == (40, None)
    assert "none is held out" in data.notes[0]


def test_a_models_preprocessing_is_reused_unless_it_reads_the_target(tmp_path):
    fitted = prepared(tmp_path, train=TABLE, id="id", target="churned").preprocessor
    later = people(800)[400:]
    data = prepared(tmp_path, fitted=fitted, train=later, id="id", target="churned", test_fraction=0)
    assert np.array_equal(data.train.head(400), fitted.transform(later))
    with pytest.raises(InputError, match='reads the column "city" as a feature'):
        prepared(tmp_path, fitted=fitted, train=later, id="id", target="city")
