import pytest
import torch
from sklearn.linear_model import Lasso
from torch.testing import assert_close

from greedy_core.finetune import fine_tune, restore
from greedy_core.stack import pretrain, train_layer
from greedy_core.training import shrinkage
from tests.support.toy import layer_settings, prototypes, tuner_settings


def test_codes_match_scikit_learns_lasso_on_unit_norm_atoms():
    data, _ = prototypes(rows=100)
    coder = train_layer(layer_settings("sparse_coding", 30, epochs=2, iterations=1000, alpha=0.3), data, seed=0)
    rows = data.head(10)
    lasso = Lasso(alpha=0.3 / 24, fit_intercept=False, tol=1e-10, max_iter=100_000)  # it divides by the inputs
    lasso.fit(coder.weight.T.double(), (rows - coder.visible_bias).T.double())
    assert_close(coder.encode(rows), torch.tensor(lasso.coef_).float(), atol=2e-3, rtol=0)
    assert_close(coder.weight.norm(dim=1), torch.ones(30))


def test_the_quick_encoder_is_near_the_lasso_and_would_reach_it(monkeypatch):
    data, _ = prototypes(rows=100)
    coder = train_layer(layer_settings("sparse_coding", 16, epochs=2, iterations=300, alpha=0.3), data, seed=0)
    rows = data.head(100)
    quick = coder.for_tuning(lambda: rows)
    assert quick.objective(quick.encode(rows), rows) < 1.1 * coder.objective(coder.encode(rows), rows)
    monkeypatch.setattr(shrinkage, "STEPS", 500)
    assert_close(quick.encode(rows), coder.encode(rows), atol=5e-3, rtol=0)


@pytest.mark.parametrize("kind", ["backprop", "semi_supervised", "autoencoder"])
def test_a_tuned_network_keeps_its_quick_encoders(kind):
    data, labels = prototypes()
    stack = pretrain([layer_settings("sparse_coding", 12, epochs=2, iterations=10)] * 2, data, seed=0)
    tuned = fine_tune(tuner_settings(kind, epochs=10), stack, data, labels, seed=0)
    assert {"0.mixing", "1.mixing"} <= tuned.tensors().keys()
    restored = restore(tuned.settings, stack, tuned.task, tuned.tensors())
    fresh, truth = prototypes(seed=1)
    rows = fresh.head(300)
    if tuned.predicts:
        assert (restored.predict(rows).argmax(dim=1) != truth.values).float().mean() < 0.05
    else:
        assert (restored.reconstruct(rows) - rows).square().mean() < 1.1 * (
            stack.reconstruct(rows) - rows
        ).square().mean()


def test_frozen_sparse_coders_keep_their_own_codes():
    data, labels = prototypes()
    stack = pretrain([layer_settings("sparse_coding", 12, epochs=1, iterations=10)], data, seed=0)
    tuned = fine_tune(tuner_settings("backprop", frozen=True), stack, data, labels, seed=0)
    assert torch.equal(tuned.encode(data.head(20)), stack.encode(data.head(20)))
