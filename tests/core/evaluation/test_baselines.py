import sys

import pytest
import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.evaluation.baselines import BASELINES, CATBOOST, available_baselines, fit_baseline
from greedy_core.features.layout import Layout
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

X = torch.randn(400, 4, generator=torch.Generator().manual_seed(0)) * torch.tensor([3, 1, 1, 1])
TRAIN, TEST = Dataset.of(X[:300], Layout(gaussian=4)), X[300:]


def first(count, values, classes):
    return Labels(torch.where(torch.arange(300) < count, values[:300].float(), torch.nan), numbered(classes))


@pytest.mark.parametrize("name", [*BASELINES, CATBOOST])
def test_a_class_with_no_labelled_row_keeps_its_column(name):
    classes = 2 * (X[:, 0] > 0)
    outputs = fit_baseline(name, TRAIN, first(60, classes, 3))(TEST)
    assert (outputs.argmax(1) == classes[300:]).float().mean() > 0.9
    assert outputs[:, 1].max() == 0


@pytest.mark.parametrize("name", [*BASELINES, CATBOOST])
def test_regression(name):
    outputs = fit_baseline(name, TRAIN, first(100, X[:, 0] / 3, 0))(TEST)
    assert (outputs - TEST[:, :1] / 3).square().mean() < 0.25


@pytest.mark.parametrize("name", [*BASELINES, CATBOOST])
def test_one_label_gives_its_class(name):
    assert fit_baseline(name, TRAIN, first(1, torch.ones(300), 2))(TEST[:1]).tolist() == [[0, 1]]


def test_catboost_joins_if_it_is_installed_and_is_otherwise_one_note(monkeypatch):
    notes = []
    assert available_baselines(notes) == (*BASELINES, CATBOOST)
    monkeypatch.setitem(sys.modules, "catboost", None)
    assert available_baselines(notes) == BASELINES
    (note,) = notes
    assert 'pip install "greedy-pretrain[catboost]"' in note
