"""Fitting a linear head by its task's own loss, which for classes is logistic regression."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..features.layout import Layout

STEPS = 40  # of L-BFGS
REFIT_STEPS = 12  # from a head that is nearly right


def maximise_likelihood(
    codes: Dataset,
    targets: Tensor,
    row_weights: Tensor,
    penalty: float,
    units: Layout,
    *,
    inputs: Callable[[Tensor], Tensor],
    start: Tensor | None = None,
) -> Tensor:
    """The W that minimises Σ row_weight · units.loss(inputs(code) · W, target) + ½ penalty · ‖W‖²."""
    used = row_weights.nonzero().flatten()
    codes = codes.subset(used)
    in_memory = [inputs(chunk) for chunk in codes.chunks()] if codes.resident else None
    targets = targets[used]
    row_weights = row_weights[used]
    weight = torch.zeros(inputs(codes.head(1)).shape[1], units.width) if start is None else start.clone()

    def loss() -> Tensor:
        total = penalty * weight.square().sum() / 2
        weight.grad = penalty * weight
        first = 0
        for chunk in in_memory or map(inputs, codes.chunks()):
            rows = slice(first, first + len(chunk))
            logits = chunk @ weight
            total += row_weights[rows] @ units.loss(logits, targets[rows])
            weight.grad += chunk.T @ ((units.mean(logits) - targets[rows]) * row_weights[rows, None])
            first = rows.stop
        return total

    steps = STEPS if start is None else REFIT_STEPS
    torch.optim.LBFGS([weight], max_iter=steps, history_size=6, line_search_fn="strong_wolfe").step(loss)
    return weight
