import pytest
import torch
from sklearn.linear_model import RidgeCV
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.semi_supervised.smoother import SHARE, Whitened, fit_smoothers
from greedy_core.probe.kernel_ridge import PENALTIES, best_ridge
from greedy_core.randomness import Random
from greedy_core.stack import untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from tests.support.toy import layer_settings, tuner_settings

LAYOUT, ROWS = Layout(gaussian=12), Random(0).normal([1000, 12])
TRUTH = (ROWS[:, 0] + ROWS[:, 1] > 0).float()


def noisy(share):
    return torch.where(Random(1).uniform([1000]) < share, 1 - TRUTH, TRUTH)


def fitted(values, rows=ROWS):
    return fit_smoothers(rows[:200], Labels(values[:200], numbered(2)), rows, LAYOUT, Random(2))


def test_ridge_makes_the_choice_that_scikit_learn_makes():
    inputs = ROWS[:40].double()
    labels = Labels(inputs[:, 0] + Random(3).normal([40]), numbered(0))
    inputs, targets = inputs - inputs.mean(dim=0), labels.targets - labels.targets.mean(dim=0)
    peer = RidgeCV([penalty * float(inputs.square().sum()) / 40 for penalty in PENALTIES]).fit(inputs, targets)
    weight, unexplained = best_ridge(inputs, labels)
    assert_close(weight[:, 0], torch.tensor(peer.coef_))
    assert unexplained == pytest.approx(-peer.best_score_ / float(targets.square().mean()))


def test_whitening_finds_classes_that_only_a_small_difference_of_columns_shows():
    rows = ROWS[:, :1] + 0.05 * ROWS  # every column is nearly the first
    classes = (rows[:, 1] > rows[:, 2]).float()
    tensors = fitted(classes, rows)
    own = {name.removeprefix("whitened."): value for name, value in tensors.items() if name.startswith("whitened.")}
    guesses = Whitened(**own).blend(rows, torch.full([1000, 2], 0.5), numbered(2)).argmax(dim=1)
    assert (guesses != classes)[200:].float().mean() < 0.1
    assert own["share"] > 0.9 * SHARE


def test_the_network_keeps_its_share():
    tensors = fitted(TRUTH)
    assert (1 - tensors["smoother.share"]) * (1 - tensors["whitened.share"]) == pytest.approx(1 - SHARE)


def test_they_hold_none_of_the_rows():
    tensors = fitted(TRUTH)
    landmarks = torch.cat([tensors["smoother.landmarks"], tensors["whitened.landmarks"]])
    assert (landmarks[:, None] == ROWS).sum(dim=2).max() <= 3


def test_it_keeps_a_network_from_following_wrong_labels():
    data, labels = (
        Dataset.of(ROWS, LAYOUT),
        Labels(torch.where(torch.arange(1000) < 150, noisy(0.2), torch.nan), numbered(2)),
    )
    stack, errors = untrained([layer_settings("autoencoder", 64, activation="relu")], data, seed=0), {}
    for smoother in (False, True):
        settings = tuner_settings("semi_supervised", epochs=60, learning_rate=0.01, smoother=smoother)
        probabilities = fine_tune(settings, stack, data, labels, seed=0).predict(ROWS)
        assert_close(probabilities.sum(dim=1), torch.ones(1000))
        errors[smoother] = (probabilities.argmax(dim=1) != TRUTH).float().mean()
    assert errors[True] < 0.95 * errors[False]
