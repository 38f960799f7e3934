"""Where a model's predictions are right and wrong."""

import numpy as np
import torch

from ..datasets.prepare import Prepared
from ..evaluation.cross_validation import MODEL, OutOfFold
from ..evaluation.metrics import in_units
from ..model import Model
from . import charts
from .page import Picture, Section, Table, shorten

MOST_ROWS = 10_000
MOST_DOTS = 2000
TABLE_CLASSES = 20
LISTED_MISTAKES = 10


def prediction_section(model: Model, prepared: Prepared, folds: OutOfFold | None) -> Section | None:
    """Set the predictions beside labels that they didn't learn from: those of the folds, or else of the test rows."""
    labels = prepared.labels if folds else prepared.test_labels
    if not (model.tuned and model.predicts and model.target and labels):
        return None
    scored = folds.rows if folds else labels.known.numpy()
    count = min(len(scored), MOST_ROWS if labels.classes else MOST_DOTS)
    chosen = np.sort(np.random.default_rng(0).choice(len(scored), count, replace=False))
    truth = labels.values.numpy()[scored[chosen]]
    if folds:
        outputs = folds.outputs[MODEL][chosen]
        text = f"On {count:,} labelled rows, each predicted out of fold: by a model that never saw its label."
    else:
        assert prepared.test is not None
        outputs = prepared.test.outputs(model.tuned.predict, torch.from_numpy(scored[chosen])).numpy()
        text = f"On {count:,} test rows."
    if not labels.classes:
        chart = charts.against_truth(in_units(model.target, truth), in_units(model.target, outputs))
        return Section("Predictions", text, [Picture(chart, "A perfect model would lie on the line.")])

    counts = _confusion(truth, outputs.argmax(axis=1), labels.classes)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    names = [*(shorten(name, 24) for name in model.target.classes), "(not in training)"]
    if labels.classes <= TABLE_CLASSES:
        return Section("Confusion matrix", text, tables=[_confusion_table(counts, shares, names)])
    picture = Picture(charts.heatmap(shares, "predicted class", "true class"), "The share of each true class's rows.")
    mistakes = _commonest_mistakes(counts, names)
    tables = [Table(["true", "predicted", "rows"], mistakes, "The commonest mistakes.")] if mistakes else []
    return Section("Confusion matrix", text, [picture], tables)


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
