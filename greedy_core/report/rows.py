"""Rows of features, shown as the user knows them: as images, or in the table's own columns and units."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.labels import Labels
from ..features.preprocess import Preprocessor
from .images import GRID_PIXELS, image_grid
from .page import Picture, Table, number, shorten

MAX_COLUMNS = 24
SAMPLE_CELLS = 4_000_000
MAX_SIDE = 96  # larger images are thinned out, to keep the page small


def subsample(data: Dataset, labels: Labels | None, rows: int) -> tuple[Tensor, Tensor | None]:
    """Draw the features and labels of up to that many rows. Half have labels, if there are enough."""
    rows = min(rows, max(50, SAMPLE_CELLS // data.layout.width))
    random = np.random.default_rng(0)
    chosen = torch.from_numpy(random.choice(data.rows, min(rows, data.rows), replace=False))
    if labels is not None:
        unlabelled = labels.some_unknown(max(rows // 2, rows - len(labels.known)), seed=0)
        labelled = labels.known[random.permutation(len(labels.known))[: rows - len(unlabelled)]]
        chosen = torch.cat([labelled, unlabelled])
    return data.take(chosen), None if labels is None else labels.values[chosen]


def as_images(preprocessor: Preprocessor, features: Tensor, thin: bool = True) -> np.ndarray:
    image = preprocessor.layout.image
    assert image is not None
    values = np.asarray(preprocessor.inverse(features.numpy())) if preprocessor.layout.gaussian else features.numpy()
    images = values.reshape(-1, *image)
    return thinned(images) if thin else images


def thinned(images: np.ndarray) -> np.ndarray:
    stride = math.ceil(max(images.shape[1:3]) / MAX_SIDE)
    return images[:, ::stride, ::stride]


def row_picture(
    preprocessor: Preprocessor, features: Tensor, caption: str, columns: int, width: int = GRID_PIXELS
) -> Picture:
    return Picture(image_grid(as_images(preprocessor, features), columns, width), caption, pixels=True)


def row_table(preprocessor: Preprocessor, features: Tensor, headings: Sequence[str], caption: str) -> Table:
    raw = preprocessor.inverse(features.numpy())
    frame = raw if isinstance(raw, pd.DataFrame) else pd.DataFrame(np.reshape(raw, (len(features), -1)))
    if frame.shape[1] > MAX_COLUMNS:
        caption += f" These are the first {MAX_COLUMNS} of {frame.shape[1]:,} columns."
    frame = frame.iloc[:, :MAX_COLUMNS]
    rows = [[heading, *map(cell, row)] for heading, row in zip(headings, frame.itertuples(index=False), strict=True)]
    return Table(["", *map(shorten, frame.columns)], rows, caption)


def cell(value: object) -> str:
    if pd.isna(value):
        return "missing"
    return number(float(value)) if isinstance(value, float | np.floating) else shorten(value, 24)
