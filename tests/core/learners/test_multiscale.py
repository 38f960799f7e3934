"""The layer for series."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from greedy import GreedyClassifier
from greedy_core.datasets.dataset import Dataset
from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.learners import load_layer
from greedy_core.learners.multiscale.filters import responses_of
from greedy_core.learners.multiscale.summaries import levels_of, spectrum_of
from greedy_core.randomness import Random
from greedy_core.stack import train_layer
from tests.support.series import waves
from tests.support.toy import layer_settings

SETTINGS = layer_settings("multiscale", units=4, scales=3)


def fit(series, seed=0):
    rows = torch.tensor(series).flatten(1)
    return train_layer(
        SETTINGS, Dataset.of(rows, Layout(gaussian=rows.shape[1], shape=series.shape[1:])), seed=seed
    ), rows


def test_the_spectrum_is_numpys():
    series = Random(0).normal([3, 2, 51])
    assert_close(
        spectrum_of(series), torch.tensor(np.abs(np.fft.rfft(series.numpy()))[:, :, 1:] / 51), atol=1e-4, rtol=0
    )


def test_a_response_is_the_product_with_taps_that_lie_a_dilation_apart():
    series, filters = Random(0).normal([1, 2, 60]), Random(1).normal([3, 18])
    assert_close(responses_of(series, filters, 5)[0, :, 30], filters @ series[0, :, 10:51:5].flatten())


def test_the_coarsest_levels_are_those_of_the_whole_series():
    series = Random(0).normal([4, 1, 64])
    mean = series.mean(dim=2)
    assert_close(levels_of(series)[:, -3:], torch.cat([mean, series.amax(dim=2) - mean, series.amin(dim=2) - mean], 1))


@pytest.mark.parametrize("shape", [(16, 1), (37, 3), (1100, 1)])
def test_a_row_has_the_same_features_alone_and_after_saving(shape):
    layer, rows = fit(waves(30, *shape)[0])
    codes = layer.encode(rows)
    assert codes.shape == (30, layer.output_layout.width)
    assert_close(layer.encode(rows[:1]), codes[:1], atol=1e-3, rtol=0)
    assert torch.equal(load_layer(layer.to_bytes()).encode(rows), codes)


def test_the_seed_alone_decides_the_weights():
    series = waves()[0]
    assert fit(series)[0].to_bytes() == fit(series)[0].to_bytes() != fit(series, seed=1)[0].to_bytes()


def test_flat_series_and_a_single_row_give_finite_features():
    for series in (np.zeros((5, 20, 1), np.float32), waves(1)[0]):
        layer, rows = fit(series)
        assert layer.encode(rows + 1).isfinite().all()


def test_noise_is_more_anomalous_than_new_waves():
    layer, _ = fit(waves()[0])
    usual = layer.anomaly(torch.tensor(waves(seed=1)[0]).flatten(1))
    assert layer.anomaly(Random(0).normal([20, 64])).min() > usual.quantile(0.9)


@pytest.mark.parametrize(
    ("layout", "message"), [(Layout(gaussian=64), "data.shape"), (Layout(gaussian=8, shape=(8, 1)), "16 to 20,000")]
)
def test_other_input_is_refused(layout, message):
    with pytest.raises(InputError, match=message):
        SETTINGS.resolve(layout, 100)


@pytest.mark.parametrize("finetune", ["self_training", {"kind": "backprop", "frozen": False, "epochs": 2}])
def test_it_learns_where_a_bump_is_from_two_labels_a_class(finetune):
    random = np.random.default_rng(0)
    is_late = np.arange(100) % 2
    centres = 20 + 60 * is_late[:, None] + random.normal(0, 3, (100, 1))
    series = np.exp(-(((np.arange(100) - centres) / 3) ** 2)) + random.normal(0, 0.05, (100, 100))
    given = np.where(np.arange(100) < 4, is_late, np.nan)
    model = GreedyClassifier([{"kind": "multiscale"}], finetune=finetune, random_state=0).fit(series[:70], given[:70])
    assert model.score(series[70:], is_late[70:]) > 0.9
