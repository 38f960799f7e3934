"""MiniRocket's features (Dempster, Schmidt and Webb, 2021): the strongest quick baseline for series.

Each is the share of a series on which one of 84 fixed kernels, at some dilation, exceeds some threshold.
"""

from collections.abc import Callable
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import conv1d

from ..randomness import Random

TAPS = 9
DILATIONS = 20
THRESHOLDS = 3  # for each kernel and dilation, which makes about half the paper's 10,000 features
ROWS_AT_ONCE = 16


def random_kernel_features(sample: Tensor, random: Random) -> Callable[[Tensor], Tensor]:
    """The function from [rows, channels, steps] series to their features. The thresholds come from the `sample`."""
    _, channels, steps = sample.shape
    kernels = torch.full([84, TAPS], -1.0).scatter(1, torch.tensor(list(combinations(range(TAPS), 3))), 2)
    widest = (steps - 1) / (TAPS - 1)
    banks = []
    for index in range(DILATIONS):
        dilation = int(widest ** (index / (DILATIONS - 1)))
        ranks = random.uniform([len(kernels), channels]).argsort(dim=1)
        is_read = ranks < min(channels, TAPS) ** random.uniform([len(kernels), 1]) - 0.5  # a few channels for each
        weight = kernels[:, None] * is_read[:, :, None]
        padding = index % 2 * dilation * (TAPS // 2)
        donors = sample[random.integers(len(sample), [THRESHOLDS])]
        responses = conv1d(donors, weight, padding=padding, dilation=dilation).sort().values
        thresholds = responses.gather(2, random.integers(responses.shape[2], [THRESHOLDS, len(kernels), 1]))
        banks.append((weight, padding, dilation, thresholds))

    def features_of(series: Tensor) -> Tensor:
        shares = []
        for weight, padding, dilation, thresholds in banks:
            responses = conv1d(series, weight, padding=padding, dilation=dilation)
            shares += [(responses > threshold).float().mean(dim=2) for threshold in thresholds]
        return torch.cat(shares, dim=1)

    return lambda series: torch.cat([features_of(part) for part in series.split(ROWS_AT_ONCE)])
