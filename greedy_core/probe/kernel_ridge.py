"""Exact ridge regression on up to a few thousand rows, of any width. It works on the kernel between the rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..task.labels import Labels

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)  # in units of a row's variance
FREE_BIAS = 1e4  # a constant in the kernel, so large that the bias goes unpenalised


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """A new row's prediction is its kernel with the fitted rows, times `weight`, plus `prior`."""

    weight: Tensor  # [rows, outputs]
    prior: Tensor
    factor: Tensor  # Cholesky's, of the penalised kernel

    @staticmethod
    def fit(kernel: Tensor, targets: Tensor, penalty: float | Tensor) -> "KernelRidge":
        """Each row may have a penalty of its own: the higher, the less it counts."""
        penalised = kernel.to(torch.float64, copy=True)
        penalised.diagonal().add_(penalty)
        factor = torch.linalg.cholesky(penalised)
        prior = targets.mean(dim=0)
        return KernelRidge(torch.cholesky_solve((targets - prior).double(), factor), prior, factor)

    def left_out(self, groups: Tensor | None) -> Tensor:
        """Each row's residual, had the row and its group been left out of the fit."""
        inverse = torch.cholesky_inverse(self.factor)
        if groups is None:
            return self.weight / inverse.diagonal()[:, None]
        residuals = torch.empty_like(self.weight)
        for group in groups.unique():
            held = (groups == group).nonzero().flatten()
            residuals[held] = torch.linalg.solve(inverse[held[:, None], held], self.weight[held])
        return residuals


def linear_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """The [inputs, outputs] weights for centred rows. The penalty is in units of a centred row's squared length."""
    centred = (inputs - inputs.mean(dim=0)).double()
    kernel = centred @ centred.T
    fit = KernelRidge.fit(kernel, targets, penalty * float(kernel.diagonal().mean()) + 1e-6)
    return (centred.T @ fit.weight).float()


def best_ridge(centred: Tensor, labels: Labels) -> tuple[Tensor, float]:
    """The weights with the least leave-one-out error, and that error's share of the variance."""
    kernel = centred @ centred.T
    variance = float(kernel.diagonal().mean()) + 1e-12
    kernel += FREE_BIAS * variance
    fits = (KernelRidge.fit(kernel, labels.targets, penalty * variance) for penalty in PENALTIES)
    tried = [(float(fit.left_out(labels.groups).square().sum()), fit.weight) for fit in fits]
    error, weight = min(tried, key=lambda found: found[0])
    spread = float((labels.targets - labels.targets.mean(dim=0)).square().sum())
    return centred.T @ weight, error / (spread + 1e-12)
