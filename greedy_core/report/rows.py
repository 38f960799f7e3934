"""The few rows that a report's pictures are made from."""

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..task.labels import Labels

SAMPLE_CELLS = 4_000_000


def subsample(data: Dataset, labels: Labels | None, rows: int) -> tuple[Tensor, Tensor | None]:
    """Draw the features and labels of up to that many rows. Half have labels, if there are enough."""
    rows = min(rows, max(50, SAMPLE_CELLS // data.layout.width))
    random = np.random.default_rng(0)
    chosen = torch.from_numpy(random.choice(data.rows, min(rows, data.rows), replace=False))
    if labels is not None:
        unlabelled = labels.some_unknown(max(rows // 2, rows - len(labels.known)), seed=0)
        labelled = labels.known[random.permutation(len(labels.known))[: rows - len(unlabelled)]]
        chosen = torch.cat([labelled, unlabelled])
    return data.take(chosen), None if labels is None else labels.values[chosen]
