"""The head is scikit-learn's logistic regression, and unlabelled rows improve it."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from greedy_core.datasets.dataset import Dataset
from greedy_core.task.labels import Labels
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune, self_training
from greedy_core.stack import Stack
from tests.support.toy import tuner_settings

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(2000) % 5
ROWS = torch.tensor(0.45 * RANDOM.normal(size=(5, 60))[CLASSES] + RANDOM.normal(size=(2000, 60))).float()


def test_the_fit_is_logistic_regression():
    weights = torch.tensor(RANDOM.uniform(0.5, 2, 100)).float()
    targets = Labels(torch.tensor(CLASSES[:100]).float(), 5).targets
    head = self_training._fit(ROWS[:100], targets, weights, classes=5, penalty=10)
    peer = LogisticRegression(C=0.1, fit_intercept=False, tol=1e-8).fit(ROWS[:100].double(), CLASSES[:100], weights)
    np.testing.assert_allclose(head.T, peer.coef_, atol=2e-3)


def test_unlabelled_rows_lower_the_error():
    values = torch.tensor(CLASSES[:1000]).float()
    values[15:] = torch.nan

    def error(rounds):
        settings = tuner_settings("self_training", rounds=rounds)
        tuned = fine_tune(settings, Stack(), Dataset.of(ROWS[:1000], Layout(gaussian=60)), Labels(values, 5), seed=0)
        return (tuned.predict(ROWS[1000:]).argmax(dim=1).numpy() != CLASSES[1000:]).mean()

    assert error(2) < 0.6 * error(0)
