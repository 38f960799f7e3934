"""Finding columns that give the target away."""

import numpy as np

from ..features.table import TableCoding
from ..task.base import Task
from ..task.labels import Labels

GIVES_AWAY = 0.98  # the share of the target that a column explains
_FEWEST = 40  # labelled rows
_MOST = 2_000


def rows_to_check(labels: Labels) -> np.ndarray:
    """Some labelled rows, in random order."""
    return labels.known.numpy()[np.random.default_rng(0).permutation(len(labels.known))[:_MOST]]


def leak_notes(coding: TableCoding, features: np.ndarray, labels: Labels) -> list[str]:
    """`features` are those of the `rows_to_check`."""
    values = labels.values.numpy()[rows_to_check(labels)]
    return [
        f'Column "{column.name}" gives the target away: it predicts it almost perfectly by itself. If it is not '
        "known at the time of prediction, give it the type ignore in data.types."
        for column, positions in zip(coding.columns, coding.positions, strict=True)
        if column.type != "text" and explained_share(features[:, positions], values, labels.task) > GIVES_AWAY
    ]


def explained_share(features: np.ndarray, labels: np.ndarray, task: Task) -> float:
    """About how much of the labels' variation these few features explain, like an R². Give the rows in random order.

    Sorted by features that explain it all, neighbouring rows have the same label. Too few rows show nothing.
    """
    if len(labels) < _FEWEST:
        return 0
    by_chance = roughness(labels, task)
    if by_chance * len(labels) < _FEWEST / 4:  # nearly every label is the same
        return 0
    steps_between_classes = max(1, task.outputs - 1) / len(labels)
    in_order = roughness(labels[np.lexsort(features.T)], task)
    return 1 - (in_order - steps_between_classes) / by_chance


def roughness(values: np.ndarray, task: Task) -> float:
    """How much each label differs from the next, on average."""
    return float(task.distances(values[1:], values[:-1]).mean())
