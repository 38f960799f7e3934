"""Disturbances don't depend on the precision of training."""

import torch

from greedy_core.features.layout import Layout
from greedy_core.modalities import modality_of
from greedy_core.randomness import Random


def test_disturbances_are_the_same_under_bf16():
    layout = Layout(gaussian=512 * 3, shape=(512, 3), axes=[[0, 1, 2]])
    rows = Random(1).normal([8, layout.width])
    usual = modality_of(layout).usual_disturbances(layout)
    expected = usual.apply(rows, layout, Random())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(usual.apply(rows, layout, Random()), expected)
