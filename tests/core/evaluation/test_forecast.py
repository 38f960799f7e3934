"""benchmarks/forecast.py times the layers. Here the forecast is held to the products that training really does."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from greedy_core.datasets.dataset import Dataset
from greedy_core.evaluation import forecast
from greedy_core.features.layout import Layout
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain, resolve


def test_a_contrastive_layers_forecast_counts_both_views_and_the_layers_below(monkeypatch):
    layout = Layout(gaussian=64 * 8, shape=(64, 8))
    data = Dataset.of(torch.randn(200, layout.width, generator=torch.Generator().manual_seed(0)), layout)
    wide, narrow = ({"kind": "contrastive", "units": units, "patch": 5, "epochs": 8} for units in (64, 4))
    spec = parse_spec({"name": "x", "data": {"train": "unused"}, "layers": [wide, wide, narrow]})
    layers = resolve(spec.layers, None, layout, data.rows)
    with FlopCounterMode(display=False) as counter:
        pretrain(layers, data, seed=0)

    monkeypatch.setattr(forecast, "MULTIPLICATIONS_A_SECOND", 1)
    monkeypatch.setattr(forecast, "ACTIVATION_COST", 0)
    expected = sum(layer["seconds"] for layer in forecast.forecast(layers, layout, data.rows, labelled=0))
    assert 0.7 < expected / (counter.get_total_flops() / 2) < 1.5
