"""The top layer's codes: what they keep of a row, and how they lie."""

import numpy as np
import torch
from torch import Tensor

from ..drawing import charts
from ..drawing.parts import Picture, Section
from ..modalities import modality_of
from ..model import Model
from ..task.base import Task
from ..task.labels import Labels

TSNE_ROWS = 100  # with fewer, its clusters are mostly chance
RECONSTRUCTED = 20
EXAMPLES = 3
SHOWN_CLASSES = 12


def examples_section(model: Model, features: Tensor, labels: Labels | None) -> Section | None:
    """A few rows of each class, or of any if there are no classes."""
    modality = modality_of(model.preprocessor.layout)
    if not modality.shows_examples:
        return None
    groups = dict(enumerate(features[: 4 * EXAMPLES].split(EXAMPLES)))
    names = [""] * len(groups)
    if labels is not None and labels.task.classes and len(labels.known):
        shown = labels.given.strata.unique()[-SHOWN_CLASSES:].tolist()
        groups = {index: features[labels.values == index][:EXAMPLES] for index in shown if index >= 0}
        names = [str(labels.task.classes[index]) for index in groups]
    if not groups:
        return None
    shown_rows = modality.show_rows(list(groups.values()), names, "As the model sees them.", model.preprocessor)
    return Section(f"Some {modality.noun}", parts=[shown_rows])


def reconstruction_section(model: Model, features: Tensor, kind: str) -> Section:
    preprocessor = model.preprocessor
    modality = modality_of(preprocessor.layout)
    rows = features[: min(RECONSTRUCTED, modality.rows_shown // 2)]
    pairs = torch.stack([rows, model.network.reconstruct(rows)], dim=1)
    caption = "Each input as the model sees it, and below it its reconstruction."
    shown = modality.show_rows(list(pairs), ["input"] * len(pairs), caption, preprocessor)
    return Section("Reconstructions", f"{kind.capitalize()} rows, up through every layer and back down.", [shown])


def map_section(model: Model, target: Task | None, features: Tensor, values: Tensor | None, kind: str) -> Section:
    """Fine-tuning pulls its own rows' classes apart, so training rows are shown as the pretrained layers have them."""
    points, method = _flatten((model.network if kind == "test" else model.stack).encode(features))
    before = "" if kind == "test" or model.tuned is None else ", before fine-tuning"
    text = f"{len(points):,} {kind} rows, placed by {method}{before}."
    if values is not None:  # rows with no label are drawn first, and so lie beneath
        order = (~values.isnan()).int().argsort(stable=True)
        points, values = points[order], values[order]
    caption = "Rows that lie close together have similar codes."
    if target is None or values is None:
        picture = Picture(charts.code_map(points, [charts.COLOURS[0]]), caption)
    else:
        picture = target.show_map(points, target.in_units(values.numpy()), caption)
    return Section("A map of the codes", text, [picture])


def _flatten(codes: Tensor) -> tuple[np.ndarray, str]:
    """Place the codes on a plane, as [rows, 2], and say how that was done."""
    codes = codes.nan_to_num().double()
    if codes.shape[1] == 1:
        heights = np.random.default_rng(0).random(len(codes))
        return np.column_stack([codes, heights]), "the one unit, and spread upward"
    if codes.shape[1] == 2:
        return codes.numpy(), "the top layer's two units"
    centred = codes - codes.mean(dim=0)
    variances, axes = torch.linalg.eigh(centred @ centred.T)  # there are fewer rows than there may be units
    components = (axes * variances.clamp(min=0).sqrt()).flip(1)[:, :30].float()
    distinct = components.round(decimals=4).unique(dim=0)
    if len(distinct) < TSNE_ROWS:
        return np.pad(components, [(0, 0), (0, 1)])[:, :2], "the top layer's principal components"
    from sklearn.manifold import TSNE  # slow to import, and small runs don't need it

    tsne = TSNE(perplexity=20, max_iter=350, angle=0.8, random_state=0)
    return tsne.fit_transform(components.numpy()), "t-SNE of the top layer"
