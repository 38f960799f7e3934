"""What the numbers of tables and of arrays share in a graph: their precision, their gaps and their scales."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..readers.tables.spelling import LARGEST_NUMBER
from .tracing import unless

MOST_ROUNDING = 3e-5  # in standard deviations: how far float32 may move a feature
_FLOAT = np.finfo(np.float32)


class Scale(Protocol):
    """A piecewise linear scale, which has a score at each knot."""

    @property
    def knots(self) -> Sequence[float]: ...

    @property
    def scores(self) -> Sequence[float]: ...


def slopes(scale: Scale) -> np.ndarray:
    """The slope from each knot to the next."""
    widths = np.diff(scale.knots)
    return np.diff(scale.scores) / np.where(widths > 0, widths, np.inf)


def fits_float32(sizes: np.ndarray, slopes: np.ndarray) -> bool:
    """Whether numbers of these sizes, whose features have these slopes, keep their detail in float32."""
    rounding = np.maximum(sizes * float(_FLOAT.eps) / 2, float(_FLOAT.tiny))
    return bool((sizes < float(_FLOAT.max)).all() and (rounding * slopes <= MOST_ROUNDING).all())


def scale_fits_float32(scale: Scale) -> bool:
    sizes = np.abs(scale.knots)
    return fits_float32(np.maximum(sizes[:-1], sizes[1:]), slopes(scale))


def without_gaps(series: Tensor, missing: Sequence[float]) -> Tensor:
    """The values of series, but the graph fails at a gap, which only `predict` can bridge."""
    return unless(gaps_among(series, missing), series, "A series has a gap or ends early. Fill it in.")


def gaps_among(values: Tensor, missing: Sequence[float]) -> Tensor:
    """Mark NaN, infinity and the `missing` numbers, which are rounded as the values were."""
    gaps = ~(values.abs() <= min(float(LARGEST_NUMBER), torch.finfo(values.dtype).max))
    for number in missing:
        gaps = gaps | (values == number)
    return gaps


def interpolated(values: Tensor, scales: Sequence[Scale]) -> Tensor:
    """`numpy.interp` for each column of [rows, scales] doubles, with one binary search for them all."""
    rounds = math.ceil(math.log2(max(len(scale.knots) - 1 for scale in scales)))
    segments = np.zeros((3, len(scales), 2**rounds))
    segments[0] = np.inf  # no value reaches the segments that only pad a scale
    for column, scale in enumerate(scales):
        segments[:, column, : len(scale.knots) - 1] = scale.knots[:-1], scale.scores[:-1], slopes(scale)
    starts, scores, steepness = torch.from_numpy(segments).flatten(1)

    ends = torch.tensor([[scale.knots[0], scale.knots[-1]] for scale in scales], dtype=torch.float64)
    values = values.clamp(ends[:, 0], ends[:, 1])
    segment = torch.arange(len(scales)) * 2**rounds
    for power in reversed(range(rounds)):
        further = segment + 2**power
        segment = torch.where(values >= starts[further], further, segment)
    return scores[segment] + steepness[segment] * (values - starts[segment])
