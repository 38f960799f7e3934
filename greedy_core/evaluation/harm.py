"""Finding the disturbances that change a row's label, as a flip does to an arrow.

A quick model is cross-validated with and without each one. It is a kernel ridge on random convolutions, so it needs no
trained layer and sees much of what one would.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, conv2d

from ..datasets.dataset import Dataset
from ..disturbances.named import Disturbances, mirrored
from ..features.layout import Layout
from ..probe.kernel_ridge import KernelRidge
from ..randomness import Random
from ..task.labels import Labels

VERSION = 1  # raise it when the same rows would give another answer
MOST_ROWS = 300
MOST_CELLS = 1_500_000
FEWEST_ROWS = 12
COPIES = 2
FILTERS = 48
PENALTY = 0.01
TOLERATED_RISE = 0.05  # in the error, as a share of a constant guess's
CLEAR = 2.5  # standard errors
CLEAR_FOR_FLIP = 1.5  # a wrong flip ruins a model, and a right one gains a little


def rows_to_check(labelled: np.ndarray, layout: Layout) -> np.ndarray:
    """As many of these positions as the check can afford, in order."""
    count = min(MOST_ROWS, max(50, MOST_CELLS // layout.width))
    return np.sort(np.random.default_rng(0).permutation(labelled)[:count])


def harmful_in(disturbances: Disturbances, data: Dataset, labels: Labels) -> dict[str, str]:
    rows = torch.from_numpy(rows_to_check(labels.known.numpy(), data.layout))
    return harmful(disturbances, data.take(rows), labels.subset(rows), data.layout)


@torch.no_grad()
def harmful(disturbances: Disturbances, features: Tensor, labels: Labels, layout: Layout) -> dict[str, str]:
    """Each of the disturbances that these labelled rows show to be harmful, with a phrase that says how much."""
    if layout.grid is None or len(features) < FEWEST_ROWS:
        return {}
    random = Random(0)
    describe = _Descriptor(features, layout, random)
    plain = describe(features)
    usual = _losses([plain], labels)
    constant = float(labels.targets.var(dim=0, correction=0).sum())
    found = {}
    for name, amount in disturbances.model_dump(exclude_defaults=True).items():
        if name == "flip":
            views = [plain, describe(mirrored(features, layout))]
        else:
            alone = Disturbances.model_validate({name: amount})
            views = [plain, *(describe(alone.apply(features, layout, random)) for _ in range(COPIES))]
        disturbed = _losses(views, labels)
        rises = disturbed - usual
        noise = _standard_error(rises, labels.groups) * (CLEAR_FOR_FLIP if name == "flip" else CLEAR)
        if rises.mean() > max(TOLERATED_RISE * constant, noise):
            found[name] = f"it raised a quick model's squared error from {usual.mean():.2f} to {disturbed.mean():.2f}"
    return found


class _Descriptor:
    """How strongly random filters respond, over the whole row and over each ninth of it."""

    def __init__(self, features: Tensor, layout: Layout, random: Random) -> None:
        assert layout.grid is not None
        self.grid = layout.grid
        height, width, channels = layout.grid
        filters = random.normal((FILTERS, channels, min(5, height), min(5, width)))
        filters[FILTERS // 6 :] -= filters[FILTERS // 6 :].mean(dim=(2, 3), keepdim=True)  # most see only edges
        self.filters = filters
        self.mean = features.mean()
        sample = self._responses(features)
        self.scale = sample.std(dim=0) + sample.std(dim=0).mean() / 10 + 1e-6

    def __call__(self, features: Tensor) -> Tensor:
        return self._responses(features) / self.scale

    def _responses(self, features: Tensor) -> Tensor:
        grids = (features - self.mean).reshape(-1, *self.grid).permute(0, 3, 1, 2)
        responses = conv2d(grids, self.filters, stride=2 if min(self.grid[:2]) > 40 else 1).relu_().square_()
        whole = responses.mean(dim=(2, 3)).sqrt()
        parts = adaptive_avg_pool2d(responses, (min(3, self.grid[0]), 3)).flatten(1).sqrt()
        return torch.cat([whole.repeat(1, parts.shape[1] // FILTERS), parts], dim=1)


def _losses(views: list[Tensor], labels: Labels) -> Tensor:
    """Each row's squared error when it, its views and its group are left out. The first view is the row itself."""
    rows = torch.cat(views).double()  # among near copies, float32's distances would make no valid kernel
    distances = torch.cdist(rows, rows)
    count = len(views[0])
    kernel = (-distances / (distances[:count, :count].mean() + 1e-9)).exp()
    groups = torch.arange(count) if labels.groups is None else labels.groups
    ridge = KernelRidge.fit(kernel, labels.targets.repeat(len(views), 1), PENALTY)
    return ridge.left_out(groups.repeat(len(views)))[:count].square().sum(dim=1)


def _standard_error(values: Tensor, groups: Tensor | None) -> float:
    """Of the values' mean. Those of one group go wrong together."""
    deviations = (values - values.mean()).numpy()
    if groups is not None:
        deviations = np.bincount(groups.unique(return_inverse=True)[1], deviations)
    return float(np.linalg.norm(deviations) / len(values))
