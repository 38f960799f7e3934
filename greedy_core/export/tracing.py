"""Tracing: the model's own code runs on one row, and each thing that it does to that row becomes a node.

Whatever depends on the weights alone is simply computed, and enters the graph as a constant. So the code may look at
its weights, split its rows into parts and call `len`, all of which would stop `torch.export` or fix its batch size.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .graph import Graph
from .operators import OPERATORS

_DESCRIPTIONS = {"device", "dim", "dtype", "len", "ndim", "requires_grad", "shape", "size"}  # none reads the values


class Traced(Tensor):
    """A tensor that stands for a value of a graph. Its first dimension is the one that varies."""

    graph: Graph
    node: str

    @staticmethod
    def of(graph: Graph, node: str, example: Tensor) -> "Traced":
        """`example` is what the value might be for one row."""
        traced = example.as_subclass(Traced)
        traced.graph = graph
        traced.node = node
        return traced

    @staticmethod
    def input(graph: Graph, name: str, dtype: torch.dtype, shape: Sequence[int] = ()) -> "Traced":
        return Traced.of(graph, graph.input(name, dtype, shape), torch.zeros(1, *shape, dtype=dtype))

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = _name_of(function)
        if name not in OPERATORS and name not in _DESCRIPTIONS:
            raise InputError(f"This model uses torch's `{name}`, which can't be exported. Use `greedy serve` instead.")
        result = super().__torch_function__(function, types, args, kwargs)
        if name in _DESCRIPTIONS:
            return result
        graph = _graph_among([*args, *kwargs.values()])
        found = OPERATORS[name](graph, result, *args, **kwargs)
        pairs = [(result, found)] if isinstance(result, Traced) else zip(result, found, strict=True)
        for tensor, value in pairs:
            tensor.node = graph.name_of(value)
            tensor.graph = graph
        return result


def graph_of(value: Tensor) -> Graph:
    assert isinstance(value, Traced)
    return value.graph


def unless(refused: Tensor, values: Tensor, message: str) -> Tensor:
    """The values, but running the graph fails with the message if any of `refused` is true.

    ONNX can't raise an error. A runtime does name the node whose index is out of bounds, so the message is its name.
    """
    graph = graph_of(refused)
    zero = torch.zeros(1, dtype=values.dtype)
    return values + Traced.of(graph, graph.add("Gather", zero, refused.any().long(), name=message), zero[0])


def _name_of(function: Any) -> str:
    """One name for a function, its method, its operator and its in-place form."""
    is_property = function.__name__ == "__get__"
    return (function.__self__ if is_property else function).__name__.strip("_")


def _graph_among(arguments: Iterable[Any]) -> Graph:
    members = (member for group in arguments for member in (group if isinstance(group, list | tuple) else [group]))
    return next(member.graph for member in members if hasattr(member, "graph"))
