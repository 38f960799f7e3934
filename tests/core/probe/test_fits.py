"""The probe's solvers, against scikit-learn's and against refitting."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.probe.kernel_ridge import KernelRidge, linear_ridge
from greedy_core.probe.likelihood import maximise_likelihood
from greedy_core.probe.linear import Probe
from greedy_core.randomness import Random
from greedy_core.task import numbered

CLASSES = torch.arange(100) % 5
CODES = 0.45 * Random(0).normal([5, 60])[CLASSES] + Random(1).normal([100, 60])
VALUES = CODES[:, :1] + Random(2).normal([100, 1])
WEIGHTS = 0.5 + 1.5 * Random(3).uniform([100])
LAYOUT = Layout(gaussian=60)


def most_likely(targets, units):
    return maximise_likelihood(Dataset.of(CODES, LAYOUT), targets, WEIGHTS, 10, units, inputs=lambda codes: codes)


def test_the_likelihood_of_classes_is_logistic_regression():
    peer = LogisticRegression(C=0.1, fit_intercept=False, tol=1e-8).fit(CODES.double(), CLASSES, WEIGHTS)
    np.testing.assert_allclose(most_likely(torch.eye(5)[CLASSES], Layout(softmax=(5,))).T, peer.coef_, atol=2e-3)


def test_the_likelihood_of_a_number_is_ridge_regression():
    peer = Ridge(alpha=10, fit_intercept=False).fit(CODES.numpy(), VALUES[:, 0].numpy(), WEIGHTS.numpy())
    np.testing.assert_allclose(most_likely(VALUES, Layout(gaussian=1))[:, 0], peer.coef_, atol=2e-3)


def test_a_head_on_raw_codes_is_logistic_regression_on_standardised_ones():
    codes = 3 * CODES + 5
    probe = Probe(codes, LAYOUT, numbered(5), torch.device("cpu"))
    (head,) = probe.fit(Dataset.of(codes, LAYOUT), torch.eye(5)[CLASSES], WEIGHTS, [0.25])

    standard = (codes - codes.mean(dim=0)) / codes.var(dim=0, correction=0).sum().sqrt()
    inputs = np.column_stack([standard.double(), np.ones(100)])  # the bias is penalised like any weight
    peer = LogisticRegression(C=4, fit_intercept=False, tol=1e-8).fit(inputs, CLASSES, WEIGHTS)
    np.testing.assert_allclose(head.encode(codes).softmax(dim=1), peer.predict_proba(inputs), atol=0.01)


def test_a_ridge_through_the_kernel_has_the_usual_weights():
    peer = Ridge(alpha=0.5 * float(CODES.var(dim=0, correction=0).sum())).fit(CODES.numpy(), VALUES[:, 0].numpy())
    np.testing.assert_allclose(linear_ridge(CODES, VALUES, 0.5)[:, 0], peer.coef_, atol=1e-5)


@pytest.mark.parametrize(("groups", "held"), [(None, 1), (torch.arange(12) // 3, 3)], ids=["a row", "a group"])
def test_leaving_out_is_a_refit_without_it(groups, held):
    rows = Random(0).normal([12, 3]).double()
    targets = Random(1).normal([12, 2]).double()
    kernel = (-torch.cdist(rows, rows)).exp()
    ridge = KernelRidge.fit(kernel, targets, penalty=0.1)

    centred = targets - ridge.prior
    weight = torch.linalg.solve(kernel[held:, held:] + 0.1 * torch.eye(12 - held), centred[held:])
    assert_close(ridge.left_out(groups)[:held], centred[:held] - kernel[:held, held:] @ weight)
