"""Folds keep groups and copies whole, and share the classes out."""

import numpy as np
import pytest
import torch

from greedy_core.datasets.folds import cross_val_predict, deal, hold_out, validation
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

TRIPLES = torch.arange(120) // 3
CLASSES = (TRIPLES % 4 == 0).float()
TIED = {
    "groups": Labels(CLASSES, numbered(2), TRIPLES),
    "copies": Labels(CLASSES, numbered(2)).with_copies_grouped(TRIPLES.numpy().astype(np.uint64)),
}


def assert_whole(fold):
    assert not set(TRIPLES[fold.held].tolist()) & set(TRIPLES[fold.visible.known].tolist())


@pytest.mark.parametrize("tie", TIED)
def test_tied_rows_stay_in_one_fold_and_classes_are_shared_out(tie):
    folds = deal(TIED[tie], 5, seed=1)
    assert sorted(torch.cat([fold.held for fold in folds]).tolist()) == list(range(120))
    for fold in folds:
        assert_whole(fold)
        assert fold.truth.strata.bincount().tolist() == [18, 6]


@pytest.mark.parametrize("tie", TIED)
def test_tied_rows_are_held_out_together_with_each_class_in_proportion(tie):
    fold = hold_out(TIED[tie], 24, seed=1)
    assert_whole(fold)
    assert fold.truth.strata.bincount().tolist() == [18, 6]


def test_held_out_groups_take_no_class_away_and_never_half_the_rows():
    groups = torch.arange(8).repeat_interleave(torch.tensor([200, 10, 10, 10, 10, 10, 10, 10]))
    labels = Labels((groups == 7).float(), numbered(2), groups)
    for seed in range(20):
        held = hold_out(labels, 40, seed).held
        assert len(held) == 40
        assert not set(groups[held].tolist()) & {0, 7}


def test_the_groups_that_make_up_a_shortfall_come_from_any_class():
    groups = torch.arange(41).repeat_interleave(torch.tensor([400] + [5] * 40))  # so the first choices fall short
    labels = Labels((groups > 20).float(), numbered(2), groups)
    shares = [hold_out(labels, 90, seed).truth.values.mean() for seed in range(20)]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.1)


def test_few_groups_make_fewer_folds_and_few_labels_no_validation():
    assert len(deal(TIED["groups"].subset(torch.arange(9)), 5, seed=0)) == 3
    assert deal(TIED["groups"].subset(torch.arange(3)), 5, seed=0) == []
    assert validation(TIED["groups"], 0.15, seed=0) is None


def test_each_labelled_row_is_predicted_once_with_its_label_hidden():
    labels = Labels(torch.arange(30.0), numbered(0)).without(torch.arange(0, 30, 4))

    def predict(fold):
        assert fold.visible.values[fold.held].isnan().all()
        return fold.held.float()

    outputs, truth = cross_val_predict(deal(labels, 3, seed=0), predict)
    assert outputs.tolist() == truth.values.tolist() == labels.known.tolist()
