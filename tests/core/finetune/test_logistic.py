import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from greedy_core.probe.likelihood import solve_logistic


def test_it_agrees_with_scikit_learn_on_standardised_codes():
    random = np.random.default_rng(0)
    classes = random.integers(0, 3, 200)
    codes = (random.normal(size=(200, 4)) + np.eye(4)[classes]) * [1, 2, 1, 3] + 5
    weights = random.uniform(0, 2, 200)
    standard = (codes - codes.mean(axis=0)) / codes.std(axis=0)
    expected = LogisticRegression(C=1 / 10).fit(standard, classes, weights).predict_proba(standard)

    codes = torch.tensor(codes).float()
    weight, bias = solve_logistic(codes, torch.eye(3)[classes], torch.tensor(weights).float(), penalty=10)
    np.testing.assert_allclose((codes @ weight.T + bias).softmax(dim=1), expected, atol=0.01)
