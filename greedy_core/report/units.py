"""What each layer's units have learned."""

import numpy as np
import torch
from torch import Tensor

from ..datasets.prepare import Prepared
from ..drawing.parts import Part, Picture, Section, Table, cell, shorten
from ..features.preprocess import Preprocessor
from ..modalities import modality_of
from ..stack import Stack
from .hierarchy import hierarchy_pictures
from .projections import projection_pictures
from .rows import subsample

SAMPLE_ROWS = 1000
TOP_SHARE = 0.05  # of the rows, whose mean shows what a unit responds to
MAX_UNITS = 96
DESCRIBED_UNITS = 6
FAVOURITE_UNITS = 10  # of each layer
FAVOURITE_ROWS = 8  # for each unit
TITLE = "What the units respond to"


def layer_pictures(stack: Stack, prepared: Prepared) -> dict[str, bytes]:
    """PNGs of the stack's top layer, by name."""
    if stack.embedding:
        return {}
    depth = len(stack.layers)
    if stack.shaped:
        pictures = _shaped_pictures(stack, prepared, lowest=depth)
        return {"patches": pictures[0].png} if pictures else {}
    features, _ = subsample(prepared.train, None, SAMPLE_ROWS)
    if depth == 1:
        return {"filters": _filters(stack, features, prepared.preprocessor).png}
    units, shifts = _preferences(features, stack.encode(features))
    return {"responses": _responses(depth, len(units), shifts, prepared.preprocessor).png}


def unit_sections(stack: Stack, prepared: Prepared) -> list[Section]:
    if not stack.layers:
        return []
    if stack.shaped:
        text = "As pretrained, with no labels unless a layer is `supervised`. Each layer sees more of the input."
        patches = _shaped_pictures(stack, prepared)
        return [Section(TITLE, text, patches)] if patches else []
    preprocessor = prepared.preprocessor
    features, _ = subsample(prepared.train, None, SAMPLE_ROWS)
    if stack.embedding:
        return [_favourites(stack, features, preprocessor)]
    parts: list[Part] = []
    described = []
    codes = features
    for depth, layer in enumerate(stack.layers, start=1):
        codes = layer.encode(codes)
        units, shifts = _preferences(features, codes)
        if depth > 1:
            parts.append(_responses(depth, len(units), shifts, preprocessor))
        described += _described(depth, units, shifts, features, preprocessor)
    if described:
        caption = "The columns in which those rows stand out most, and their typical values there."
        parts.append(Table(["unit", "responds to"], described, caption, prose=True))
    first = stack.layers[0].settings.weights_title
    sections = [Section(first, "As pretrained, before any fine-tuning.", [_filters(stack, features, preprocessor)])]
    text = f"For each pretrained unit, how the {TOP_SHARE:.0%} of rows that excite it most differ from the rest."
    return [*sections, Section(TITLE, text, parts)] if parts else sections


def _shaped_pictures(stack: Stack, prepared: Prepared, lowest: int = 1) -> list[Picture]:
    return projection_pictures(stack, prepared.preprocessor, lowest) + hierarchy_pictures(stack, prepared, lowest)


def _favourites(stack: Stack, features: Tensor, preprocessor: Preprocessor) -> Section:
    """The whole rows that excite some units most, for a stack whose first layer reads texts or photos."""
    modality = modality_of(preprocessor.layout)
    parts = []
    codes = features
    for depth, layer in enumerate(stack.layers, start=1):
        codes = layer.encode(codes)
        # A table's other columns pass through the first layer, after the units of each text column.
        own = codes[:, : layer.settings.units * max(1, len(layer.layout.texts))]
        units = own.std(dim=0, correction=0).argsort(descending=True, stable=True)[:FAVOURITE_UNITS]
        rankings = own[:, units].argsort(dim=0, descending=True, stable=True)[:FAVOURITE_ROWS]
        headings = [f"f{unit}" for unit in units.tolist()]
        parts.append(modality.show_rows(list(features[rankings.T]), headings, f"Layer {depth}.", preprocessor))
    text = f"For the units that vary most, the {modality.noun} that excite them most, among {len(features):,}."
    return Section(TITLE, text, parts)


def _filters(stack: Stack, features: Tensor, preprocessor: Preprocessor) -> Picture:
    modality = modality_of(preprocessor.layout)
    weight = stack.layers[0].weight
    shown = weight[torch.linspace(0, len(weight) - 1, min(len(weight), MAX_UNITS)).long()]
    caption = f"Layer 1: the weights of some of its {len(weight):,} units"
    if modality.is_tabular:  # a rare category has large weights, and seldom uses them
        shown = shown * features.std(dim=0, correction=0)
        caption += ", times each feature's spread"
    return modality.show_patterns(shown, caption, preprocessor)


def _responses(depth: int, units: int, shifts: Tensor, preprocessor: Preprocessor) -> Picture:
    caption = f"Layer {depth}: the responses of some of its {units:,} units"
    return modality_of(preprocessor.layout).show_patterns(shifts, caption, preprocessor)


def _preferences(features: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """Rank the units, the most varied first. For the first few, say how their favourite rows differ from the mean."""
    units = codes.std(dim=0, correction=0).argsort(descending=True, stable=True)
    count = max(1, int(TOP_SHARE * len(codes)))
    favourites = codes[:, units[:MAX_UNITS]].topk(count, dim=0).indices  # [count, units]
    means = torch.stack([features[rows].mean(dim=0) for rows in favourites.T])
    return units, means - features.mean(dim=0)


def _described(
    depth: int, units: Tensor, shifts: Tensor, features: Tensor, preprocessor: Preprocessor
) -> list[list[str]]:
    """Describe each of the first units in a line, in terms of the table's own columns."""
    coding = preprocessor.coding
    if coding.kind != "table" or preprocessor.sequence:
        return []
    mean = features.mean(dim=0)
    shifts = shifts[:DESCRIBED_UNITS]
    typical = coding.inverse(torch.cat([mean + shifts, mean[None]]).numpy())
    sizes = (shifts.abs() / features.std(dim=0, correction=0).clamp(min=0.25)).numpy()
    lines = []
    for row, unit in enumerate(units[:DESCRIBED_UNITS]):
        by_column = np.array([sizes[row, positions].max() for positions in coding.positions])
        parts = []
        for column in np.argsort(-by_column)[:12]:
            value = cell(typical.iat[row, column])
            usual = cell(typical.iat[-1, column])
            if value != usual:
                parts.append(f"{shorten(typical.columns[column])}: {value} (usually {usual})")
        lines.append([f"layer {depth}, f{int(unit)}", ";  ".join(parts[:3]) or "nothing in particular"])
    return lines
