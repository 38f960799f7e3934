"""An array's preprocessing in a graph. `ArrayCoding.transform` is what it must equal."""

import numpy as np
import torch
from torch import Tensor

from ..features.array import ArrayCoding
from ..features.ranges import Range
from ..features.scale import CLIP
from ..features.units import OTHER_UNITS, in_other_units
from .graph import Graph
from .numbers import fits_float32, gaps_among, interpolated, scale_fits_float32, without_gaps
from .tracing import Traced, unless

INPUT = "inputs"


def array_features(graph: Graph, coding: ArrayCoding, check_units: bool) -> Tensor:
    """Declare the one input, and give its features as [rows, width]."""
    sent = Traced.input(graph, INPUT, _precision(coding), coding.shape).flatten(1)
    if coding.series:
        sent = without_gaps(sent, coding.missing)
    gaps = gaps_among(sent, coding.missing)
    values = torch.where(gaps, 0, sent)
    if coding.expected_range:
        values = _in_training_range(values, coding.expected_range)
    if check_units:
        values = unless(in_other_units(values, coding.sizes), values, f"In a column, {OTHER_UNITS}")
    mean = torch.tensor(coding.means, dtype=torch.float64)
    divisor = torch.as_tensor(coding.divisor(), dtype=torch.float64)
    if coding.scaling != "standard":
        return (torch.where(gaps, mean.float(), values) / divisor.float()).clamp(0, 1)

    features = (values.double() - mean) / divisor
    if coding.ranked:
        positions = torch.tensor([column.position for column in coding.ranked])
        scores = interpolated(values[:, positions].double(), coding.ranked)
        sources = torch.arange(len(mean))
        sources[positions] = len(mean) + torch.arange(len(positions))
        features = torch.cat([features, scores], dim=1)[:, sources]
    return torch.where(gaps, 0, features.clamp(-coding.clip, coding.clip).float())


def _precision(coding: ArrayCoding) -> torch.dtype:
    """float32, unless that would lose what tells a column's values apart."""
    if coding.scaling != "standard":
        return torch.float32
    varies = np.array(coding.spread) > 0
    divisor = np.asarray(coding.divisor())[varies]
    fits = fits_float32(np.abs(coding.mean)[varies] + CLIP * divisor, 1 / divisor)
    return torch.float32 if fits and all(map(scale_fits_float32, coding.ranked)) else torch.float64


def _in_training_range(values: Tensor, expected: Range) -> Tensor:
    """Turn bytes into fractions, or fractions into bytes, and stop at rows on any other scale."""
    convertible = expected.convertible(values)
    converted = torch.where(convertible, expected.rescaled(values), values)
    is_refused = (expected.on_another_scale(values) & ~convertible) | expected.mostly_far(converted)
    trained = f"The model was trained on values from {expected.low:g} to {expected.high:g}."
    return unless(is_refused, converted, f"{trained} Scale these as the training rows were.")
