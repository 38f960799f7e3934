"""Exact ridge regression on up to a few thousand rows, of any width. It works on the kernel between the rows."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """A new row's prediction is its kernel with the fitted rows, times `weight`, plus `prior`."""

    weight: Tensor  # [rows, outputs]
    prior: Tensor
    factor: Tensor  # Cholesky's, of the penalised kernel

    @staticmethod
    def fit(kernel: Tensor, targets: Tensor, penalty: float) -> "KernelRidge":
        penalised = kernel.double() + penalty * torch.eye(len(kernel), dtype=torch.float64)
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
