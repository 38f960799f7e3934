"""The confusion matrix: a table for a few classes, and a picture for many."""

from collections.abc import Sequence

import numpy as np

from . import charts
from .parts import Part, Picture, Table, shorten

TABLE_CLASSES = 20
LISTED_MISTAKES = 10


def parts(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[object]) -> list[Part]:
    counts = _confusion(truth, predicted, len(classes))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    names = [*(shorten(name, 24) for name in classes), "(not in training)"]
    if len(classes) <= TABLE_CLASSES:
        return [_confusion_table(counts, shares, names)]
    picture = Picture(charts.heatmap(shares, "predicted class", "true class"), "The share of each true class's rows.")
    mistakes = Table(["true", "predicted", "rows"], _commonest_mistakes(counts, names), "The commonest mistakes.")
    return [picture, mistakes] if mistakes.rows else [picture]


def _confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the rows of each true class that got each prediction."""
    # A class that training never saw is −1, and lands in the extra last row.
    counts = np.zeros((classes + 1, classes), int)
    np.add.at(counts, (truth.astype(int), predicted), 1)
    return counts if counts[-1].any() else counts[:-1]


def _confusion_table(counts: np.ndarray, shares: np.ndarray, names: list[str]) -> Table:
    lines = []
    for true, row in enumerate(counts):
        right = row[true] if true < len(row) else 0
        recall = f"{right / row.sum():.1%}" if row.any() else "–"
        lines.append([names[true], *(f"{count:,}" for count in row), recall])
    shades = np.pad(shares**0.5, [(0, 0), (0, 1)])  # the recall column has no shade
    return Table(["true ╲ predicted", *names[:-1], "recall"], lines, shades=shades.tolist())


def _commonest_mistakes(counts: np.ndarray, names: list[str]) -> list[list[str]]:
    mistakes = counts.copy()
    np.fill_diagonal(mistakes, 0)
    lines = []
    for place in np.argsort(-mistakes, axis=None, kind="stable")[:LISTED_MISTAKES]:
        true, predicted = np.unravel_index(place, mistakes.shape)
        if mistakes[true, predicted]:
            lines.append([names[true], names[predicted], f"{mistakes[true, predicted]:,}"])
    return lines
