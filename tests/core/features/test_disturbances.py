"""Disturbances don't depend on the precision of training."""

import torch

from greedy_core.disturbances.settings import Disturbances
from greedy_core.features.layout import Layout
from greedy_core.randomness import Random


def test_disturbances_are_the_same_under_bf16():
    layout = Layout(gaussian=512 * 3, shape=(512, 3), axes=[[0, 1, 2]])
    rows = Random(1).normal([8, layout.width])
    expected = Disturbances.usual(layout).apply(rows, layout, Random())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(Disturbances.usual(layout).apply(rows, layout, Random()), expected)
