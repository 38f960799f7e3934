"""Small pictures whose class is a pattern that may lie anywhere."""

import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.randomness import Random
from greedy_core.task import numbered
from greedy_core.task.labels import Labels


def stripes(rows, side=12, seed=0):
    """Noisy stripes of any phase and colour: lying, standing, or crossed. No single pixel tells the class."""
    random = Random(seed)
    classes = torch.arange(rows) % 3
    places = torch.arange(side) * 1.5
    down = (places[None, :, None] + 7 * random.uniform([rows, 1, 1])).sin() * (classes != 0)[:, None, None]
    across = (places[None, None, :] + 7 * random.uniform([rows, 1, 1])).sin() * (classes != 1)[:, None, None]
    colours = 0.1 + 0.1 * random.uniform([rows, 1, 1, 3])
    pixels = 0.5 + (down + across)[..., None] * colours + 0.015 * random.normal([rows, side, side, 3])
    layout = Layout(bernoulli=side * side * 3, image=(side, side, 3))
    return Dataset.of(pixels.clamp(0, 1).flatten(1), layout), Labels(classes.float(), numbered(3))
