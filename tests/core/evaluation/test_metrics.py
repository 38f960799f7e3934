from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn import metrics as peer

from greedy_core.evaluation import metrics
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.task.regression import Regression


def evaluate(outputs, values, task):
    """Scores a model whose predictions are its input, and whose reconstructions are off by one."""
    network = SimpleNamespace(predict=lambda x: x, reconstruct=lambda x: x + 1)
    stack = SimpleNamespace(reconstructs=True)
    model = SimpleNamespace(stack=stack, network=network, tuned=network, predicts=True, target=task)
    pairs = zip(torch.tensor(outputs).float().split(77), torch.tensor(values).float().split(77), strict=True)
    return metrics.evaluate(model, ((x, Labels(y, task)) for x, y in pairs))


def noisy_classifier(rows, classes):
    random = np.random.default_rng(0)
    truth = np.minimum(random.geometric(0.5, rows) - 1, classes - 1)
    votes = random.integers(1, 5, (rows, classes)) + 2 * np.eye(classes)[truth]  # whole numbers, so there are ties
    return votes / votes.sum(1, keepdims=True), truth


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_matches_scikit_learn(classes):
    outputs, truth = noisy_classifier(500, classes)
    found = evaluate(outputs, np.where(np.arange(500) < 400, truth, np.nan), numbered(classes))
    outputs, truth = outputs[:400], truth[:400]
    assert found == pytest.approx(
        {
            "error": 1 - peer.accuracy_score(truth, outputs.argmax(1)),
            "balanced_accuracy": peer.balanced_accuracy_score(truth, outputs.argmax(1)),
            "log_loss": peer.log_loss(truth, outputs),
            "auc": peer.roc_auc_score(truth, outputs[:, 1] if classes == 2 else outputs, multi_class="ovr"),
            "reconstruction_error": classes,
        }
    )


def test_the_error_is_exact_and_the_rest_stays_close_in_a_bounded_sample(monkeypatch):
    outputs, truth = noisy_classifier(20_000, 2)
    whole = evaluate(outputs, truth, numbered(2))
    monkeypatch.setattr(metrics, "MOST_CELLS", 8000)
    sampled = evaluate(outputs, truth, numbered(2))
    for name in ("auc", "balanced_accuracy", "log_loss"):
        assert 0 < abs(sampled.pop(name) - whole.pop(name)) < 0.02
    assert sampled == whole


def test_an_unseen_class_is_wrong_and_one_class_has_no_auc():
    assert evaluate([[0, 1], [0, 1]], [1, -1], numbered(2))["error"] == 0.5
    assert "auc" not in evaluate([[0, 1], [1, 0]], [1, 1], numbered(2))
    assert list(evaluate([[0, 1]], [np.nan], numbered(2))) == ["reconstruction_error"]


def test_regression_matches_scikit_learn_in_the_targets_units():
    truth, noise = np.random.default_rng(0).normal(size=(2, 500))
    truth, target = np.sort(truth), Regression(mean=1e9, scale=20)
    found = evaluate((truth + noise / 2)[:, None], truth, target)
    assert found["rmse"] == pytest.approx(20 * peer.root_mean_squared_error(truth, truth + noise / 2))
    assert found["r2"] == pytest.approx(peer.r2_score(truth, truth + noise / 2))
    assert "r2" not in evaluate([[0], [1]], [1, 1], target)
