import pytest
import torch
from torch.testing import assert_close

from greedy_core.features.layout import Layout
from greedy_core.randomness import Random
from greedy_core.stack import resolve
from tests.support.toy import layer_settings, random_layer, random_rows


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "linear"])
def test_the_contractive_penalty_is_the_jacobians_norm(activation):
    layer = random_layer("autoencoder", 5, Layout(gaussian=4), activation=activation)
    rows = random_rows(layer.layout, 6)
    expected = torch.stack([torch.autograd.functional.jacobian(layer.encode, row).square().sum() for row in rows])
    assert_close(layer.jacobian_norm(layer.encode(rows)), expected)


def test_swap_noise_moves_whole_source_columns():
    layout = Layout(gaussian=1, bernoulli=1, softmax=(4,), sources=(0, 0, 1, 1, 1, 1))
    rows = random_rows(layout, 2000)
    rows[:, 1] = rows[:, 0] > 0
    noisy = random_layer("autoencoder", 2, layout).corrupt(rows, Random(0))
    assert torch.equal(noisy[:, 1], (noisy[:, 0] > 0).float())
    assert torch.equal(noisy[:, 2:].sum(dim=1), torch.ones(2000))
    assert (noisy[:, 0] != rows[:, 0]).float().mean() == pytest.approx(0.3, abs=0.04)


def test_the_loss_fits_each_kind_of_feature():
    layout = Layout(gaussian=2, bernoulli=2, softmax=(3,))
    rows, logits = random_rows(layout, 5), Random(0).normal((5, 7))
    expected = (
        (logits[:, :2] - rows[:, :2]).square().sum() / 2
        + torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 2:4], rows[:, 2:4], reduction="sum")
        + torch.nn.functional.cross_entropy(logits[:, 4:], rows[:, 4:], reduction="sum")
    )
    assert_close(layout.loss(logits, rows).sum(), expected)


def test_it_starts_gently_above_rectified_units_unless_it_is_told_otherwise():
    def start_above(activation, **options):
        layers = [layer_settings("autoencoder", 8, activation=activation), layer_settings("autoencoder", 8, **options)]
        _, upper = resolve(layers, None, Layout(gaussian=4), 100)
        return upper.initial_scale, upper.learning_rate

    assert start_above("relu") == (0.1, 0.001)
    assert start_above("relu", initial_scale=1, learning_rate=0.02) == (1, 0.02)
    scale, rate = start_above("sigmoid")
    assert scale is None
    assert rate > 0.001
