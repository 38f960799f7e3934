"""A fixed camera's photos are nearly the same, which rounding must not turn into a crash."""

import torch

from greedy_core.disturbances.named import Disturbances
from greedy_core.evaluation.harm import harmful
from greedy_core.features.layout import Layout
from greedy_core.finetune.semi_supervised.label_spreading import Fallback
from greedy_core.randomness import Random
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

LAYOUT = Layout(bernoulli=32 * 32 * 3, image=(32, 32, 3))
ROWS = Random(0).uniform([1, LAYOUT.width]) * 0.9 + 0.001 * Random(1).uniform([200, LAYOUT.width])
NOISE = Labels(torch.arange(200.0) % 2, numbered(2))


def test_the_check_for_harm_finds_none_in_labels_that_are_noise():
    assert harmful(Disturbances(flip=True), ROWS, NOISE, LAYOUT) == {}


def test_the_fallback_guesses_no_better_than_chance():
    assert Fallback.fit(ROWS, NOISE).error > 0.35
