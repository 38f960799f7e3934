"""The graph of nearest neighbours, along which labels spread to unlabelled rows."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize


@dataclass(frozen=True)
class Graph:
    """Each row is linked with its nearest rows by cosine, and with those to which it is nearest."""

    links: Tensor  # sparse, [rows, rows]; each row's strengths add up to 1

    @staticmethod
    def of(codes: Tensor, neighbours: int) -> "Graph":
        unit = normalize(codes)
        count = min(neighbours + 1, len(unit))  # a row's nearest is itself
        nearest = [(part @ unit.T).topk(count) for part in unit.split(1000)]
        strengths = torch.cat([found.values[:, 1:] for found in nearest]).flatten().clamp(min=1e-3) ** 3
        others = torch.cat([found.indices[:, 1:] for found in nearest]).flatten()
        own = torch.arange(len(unit)).repeat_interleave(count - 1)
        starts = torch.cat([own, others])
        totals = torch.zeros(len(unit)).index_add(0, starts, strengths.repeat(2))
        pairs = torch.stack([starts, torch.cat([others, own])])
        shares = strengths.repeat(2) / totals[starts]
        return Graph(torch.sparse_coo_tensor(pairs, shares, [len(unit)] * 2, check_invariants=False).coalesce())

    def average(self, values: Tensor) -> Tensor:
        """For each row, the weighted mean of its neighbours' values."""
        return self.links @ values
