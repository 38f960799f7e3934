"""The top layer's codes: what they keep of a row, and how they lie."""

import numpy as np
import torch
from torch import Tensor

from ..datasets.target import Target
from ..evaluation.metrics import in_units
from ..model import Model
from . import charts
from .page import Picture, Section
from .rows import row_picture, row_table

TSNE_ROWS = 100  # with fewer, its clusters are mostly chance
NAMED_CLASSES = len(charts.COLOURS) - 1


def reconstruction_section(model: Model, features: Tensor, kind: str) -> Section:
    preprocessor = model.preprocessor
    rows = features[: 20 if preprocessor.layout.image else 4]
    rebuilt = model.network.reconstruct(rows)
    text = f"{kind.capitalize()} rows, up through every layer and back down."
    if preprocessor.layout.image:
        caption = "Above, the input; below, its reconstruction."
        picture = row_picture(preprocessor, torch.cat([rows, rebuilt]), caption, len(rows), 50 * len(rows))
        return Section("Reconstructions", text, [picture])
    pairs = torch.stack([rows, rebuilt], dim=1).flatten(0, 1)
    headings = ["input", "↳ rebuilt"] * len(rows)
    table = row_table(preprocessor, pairs, headings, "Inputs are shown as the model sees them.")
    return Section("Reconstructions", text, tables=[table])


def map_section(model: Model, target: Target | None, features: Tensor, values: Tensor | None, kind: str) -> Section:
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
    elif target.task == "regression":
        picture = Picture(charts.code_map(points, in_units(target, values.numpy()), "target"), caption)
    else:
        classes = values.nan_to_num(-1).long().numpy()
        counts = np.bincount(classes[classes >= 0], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:NAMED_CLASSES]
        named = sorted(k for k in commonest if counts[k])
        colour_of = dict(zip(named, charts.COLOURS, strict=False))
        colours = [colour_of.get(k, charts.GREY) for k in classes]
        legend = charts.legend([str(target.classes[k]) for k in named])
        if charts.GREY in colours:
            legend.append(("other, or no label", charts.GREY))
        picture = Picture(charts.code_map(points, colours), caption, legend)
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
