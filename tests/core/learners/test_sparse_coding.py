import torch
from sklearn.linear_model import Lasso
from torch.testing import assert_close

from greedy_core.stack import train_layer
from tests.support.toy import layer_settings, prototypes


def test_codes_match_scikit_learns_lasso_on_unit_norm_atoms():
    data, _ = prototypes(rows=100)
    coder = train_layer(layer_settings("sparse_coding", 30, epochs=2, iterations=1000, alpha=0.3), data, seed=0)
    rows = data.head(10)
    lasso = Lasso(alpha=0.3 / 24, fit_intercept=False, tol=1e-10, max_iter=100_000)  # it divides by the inputs
    lasso.fit(coder.weight.T.double(), (rows - coder.visible_bias).T.double())
    assert_close(coder.encode(rows), torch.tensor(lasso.coef_).float(), atol=2e-3, rtol=0)
    assert_close(coder.weight.norm(dim=1), torch.ones(30))
