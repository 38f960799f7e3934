"""Where a piece of heavy work runs."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from prefect import Task

T = TypeVar("T")
R = TypeVar("R")


def on_gpu(task: Task[..., R], **arguments: Any) -> R:
    """Run a module-level task whose arguments and result are JSON. Large things pass through the store."""
    return task(**arguments)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call a function that uses `on_gpu` on every item, as many at once as there is room for."""
    return [function(item) for item in items]
