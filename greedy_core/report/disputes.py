"""The labels that a model disputes most. Among few labels, a few wrong ones matter."""

import numpy as np
import pandas as pd
import torch

from ..datasets.prepare import Prepared
from ..datasets.split import draw_labels
from ..drawing.parts import Part, Section, Table, cell, shorten
from ..evaluation.cross_validation import MODEL, OutOfFold
from ..evaluation.scored import Scored
from ..evaluation.worth_labelling import narrowed
from ..modalities import modality_of
from ..model import Model
from ..probe.kernel_ridge import KernelRidge

SHOWN = 20
SHOWN_ROWS = 10
MOST_LABELS = 1500  # that a quick model checks
MOST_COST = 5e10  # multiplications, to encode those
PENALTY = 0.3


def disputed_section(model: Model, prepared: Prepared, folds: OutOfFold | None) -> Section | None:
    labels = prepared.labels
    if not (model.predicts and labels and len(labels.known) > 1):
        return None
    rows, outputs = (folds.rows, folds.outputs[MODEL]) if folds else _by_a_quick_model(model, prepared)
    task = labels.task
    given = labels.subset(torch.tensor(rows))
    found = Scored.of(outputs, given)
    disputes = task.disputes(found.outputs, found.truth)
    order = np.argsort(-disputes, kind="stable")
    order = order[found.losses[order] > 0]
    if prepared.preprocessor.sequence and given.groups is not None:  # a stretch's windows share one label
        order = order[~pd.DataFrame({"group": given.groups[order], "label": found.truth[order]}).duplicated()]
    order = order[:SHOWN]
    if not len(order):
        return None

    written, predicted = (task.decode(values[order])["prediction"] for values in (given.targets.numpy(), outputs))
    columns = (prepared.places(rows[order]), map(_text, written), map(_text, predicted), map(cell, disputes[order]))
    parts: list[Part] = [Table(["row", "label", "predicted", "dispute"], list(zip(*columns, strict=True)), prose=True)]
    first = prepared.train.take(torch.tensor(rows[order[:SHOWN_ROWS]]))
    headings = list(map(_text, written[: len(first)]))
    caption = "The first of them, each with its label."
    parts.append(modality_of(prepared.train.layout).show_rows(first.split(1), headings, caption, prepared.preprocessor))
    judge = "the folds' models" if folds else "a quick model on the pretrained layers"
    text = f"Check these. Of {len(rows):,} labels, they are the least like what {judge} predicted without seeing them."
    return Section("The most disputed labels", text, parts)


def _text(label: object) -> str:
    return cell(label) if isinstance(label, float) else shorten(label, 80)


def _by_a_quick_model(model: Model, prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
    """A run that has test rows fits no folds. So each label is left out of a kernel ridge regression in turn."""
    assert prepared.labels is not None
    affordable = min(MOST_LABELS, int(MOST_COST / max(1, model.stack.cost)))
    labels = draw_labels(prepared.labels, max(affordable, prepared.labels.task.outputs, SHOWN), seed=0)
    codes = prepared.train.outputs(lambda rows: narrowed(model.stack.encode(rows)), labels.known).double()
    distances = torch.cdist(codes, codes)
    targets = labels.given.targets
    ridge = KernelRidge.fit((-distances / (distances.mean() + 1e-9)).exp(), targets, PENALTY)
    outputs = targets - ridge.left_out(labels.given.groups).float()
    return labels.known.numpy(), labels.task.in_range(outputs).numpy()
