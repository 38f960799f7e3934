"""What each layer of a stack will output and cost, worked out before any of it trains."""

from collections.abc import Sequence
from typing import TypedDict

from ..features.layout import Layout
from ..learners.base import LayerSettings
from ..learners.convolution import as_applied
from .effort import overhead

MULTIPLICATIONS_A_SECOND = 4e10  # about what two CPU cores keep up, with all that goes around the products
ACTIVATION_COST = 100  # in multiplications: to store, rectify and pool one. It outweighs a narrow filter's products


class Forecast(TypedDict):
    shape: list[int]  # of a row of the layer's output
    bytes: int  # of that output for all training rows, before compression
    seconds: float  # on two CPU cores, to train the layer and compute its output; rough


def forecast(layers: Sequence[LayerSettings], layout: Layout, rows: int, labelled: int) -> list[Forecast]:
    """One forecast for each of these resolved layers, on that many rows of that input."""
    forecasts = []
    cost_below = 0  # of sending one row through the layers so far
    for layer in layers:
        trained = labelled if layer.needs_labels else rows
        size = as_applied(layer).size(layout, trained)
        layout = size.output
        row_cost = size.row_cost + ACTIVATION_COST * size.activations
        epoch_cost = trained * layer.views * (3 * row_cost + cost_below) if layer.views else size.epoch_cost
        cost = (layer.epochs or 0) * (epoch_cost + overhead(trained, layer)) + rows * row_cost
        cost_below += row_cost
        bytes_each = 2 if layer.patch else 4
        forecasts.append(
            Forecast(
                shape=list(layout.shape or [layout.width]),
                bytes=rows * layout.width * bytes_each,
                seconds=round(cost / MULTIPLICATIONS_A_SECOND, 1),
            )
        )
    return forecasts
