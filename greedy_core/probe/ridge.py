"""Ridge regression by conjugate gradients, on rows that may be too many and too wide to hold."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..deadline import check_the_time

TOLERANCE = 1e-3  # of the residual, as a share of its first length
CHUNK_CELLS = 1_500_000  # each chunk is multiplied twice, so it should stay in the cache


def solve_ridge(
    codes: Dataset,
    targets: Tensor,
    row_weights: Tensor,
    penalties: Tensor,
    *,
    passes: int,
    stretch: Callable[[Tensor], Tensor],
    device: torch.device,
    start: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Minimise Σ row_weight · ‖target − stretch(code)·Wᵀ − b‖² + penalty · ‖W‖² for every penalty, in the same passes.

    `stretch` is linear and symmetric, so it can be applied to the few weights instead of the many codes. Gives W as
    [penalties, outputs, width], and b as [penalties, outputs]. The search begins from `start`, a W for one penalty.
    """
    rows = _WeightedRows(codes, row_weights.to(device))
    targets = targets.to(device)
    mean_target = rows.weights @ targets / rows.weights.sum()
    outputs = len(mean_target)
    penalty = penalties.to(device).repeat_interleave(outputs)[:, None]

    # Each row of these is one problem: an output at a penalty.
    residual = stretch(rows.combined(targets - mean_target)).repeat(len(penalties), 1)
    good_enough = TOLERANCE**2 * _dot(residual, residual)

    def curvature(directions: Tensor) -> Tensor:
        return stretch(rows.curvature(stretch(directions))) + penalty * directions

    weight = torch.zeros_like(residual)
    if start is not None:
        weight += start.to(device)
        residual -= curvature(weight)
    direction = residual.clone()
    error = _dot(residual, residual)
    for _ in range(passes):
        check_the_time()
        if bool((error <= good_enough).all()):
            break
        curved = curvature(direction)
        step = error / _dot(direction, curved).clamp(min=1e-30)
        weight += step * direction
        residual -= step * curved
        last_error = error
        error = _dot(residual, residual)
        direction = residual + error / last_error.clamp(min=1e-30) * direction

    weight = weight.unflatten(0, (len(penalties), outputs))
    return weight.cpu(), (mean_target - weight @ stretch(rows.mean[None])[0]).cpu()


class _WeightedRows:
    """The centred codes X and their rows' weights D, read a chunk at a time."""

    def __init__(self, codes: Dataset, weights: Tensor) -> None:
        self.codes = codes
        self.weights = weights
        self.mean = self.combined(torch.ones_like(weights)[:, None])[0] / weights.sum()

    def combined(self, amounts: Tensor) -> Tensor:
        """amountsᵀDX. Centring X changes nothing for amounts whose weighted mean is zero."""
        total = amounts.new_zeros(amounts.shape[1], self.codes.layout.width)
        for rows, chunk in self._chunks():
            total.addmm_((self.weights[rows, None] * amounts[rows]).T, chunk)
        return total

    def curvature(self, directions: Tensor) -> Tensor:
        """directions · XᵀDX, in one pass."""
        total = torch.zeros_like(directions)
        at_mean = directions @ self.mean[:, None]
        for rows, chunk in self._chunks():
            amounts = directions @ chunk.T - at_mean  # twice as quick as its transpose
            total.addmm_(self.weights[rows] * amounts, chunk)
        return total

    def _chunks(self) -> Iterator[tuple[slice, Tensor]]:
        cells = CHUNK_CELLS if self.weights.device.type == "cpu" else 100 * CHUNK_CELLS
        size = max(1, cells // self.codes.layout.width)
        for first in range(0, self.codes.rows, size):
            stop = min(first + size, self.codes.rows)
            yield slice(first, stop), self.codes.take(torch.arange(first, stop)).to(self.weights.device)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=1, keepdim=True)
