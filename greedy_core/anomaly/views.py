"""The ways in which a detector looks at a row: as it came, and as each layer has it."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import CHUNK_CELLS, Dataset
from ..features.layout import Layout
from ..learners.base import Layer
from ..learners.hub import Hub
from ..modalities import modality_of
from ..stack import SHAPED_CELLS, Stack
from ..training.device import CPU

INPUT = "input"

# By name, [rows, features] for a view of whole rows, and [rows, down, across, features] for one of their places.
Views = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Viewer:
    stack: Stack
    layout: Layout  # of the rows
    by_place: bool  # whether pictures are also looked at place by place
    device: torch.device = CPU  # where the layers run

    @cached_property
    def layers(self) -> list[Layer]:
        """On the device. An embedding's tensors are its files, which stay where they are."""
        if self.device == CPU:
            return list(self.stack.layers)
        return [layer.running_on(self.device) for layer in self.stack.layers]

    @property
    def rows_at_once(self) -> int:
        widths = [self.layout.width, *(layer.output_layout.width for layer in self.stack.layers)]
        if self.by_place and self.stack.embedding:
            return 1  # its patches' codes are far wider than its output
        return max(1, SHAPED_CELLS // 4 // max(widths))

    def __call__(self, rows: Tensor) -> Views:
        measures = modality_of(self.layout).measures(rows, self.layout)
        views = {} if measures is None else {INPUT: measures}
        codes = rows.to(self.device)
        for depth, layer in enumerate(self.layers, start=1):
            if self.by_place and isinstance(layer, Hub):
                grids = layer.patch_codes(codes)
                views |= {f"places {depth}-{block}": grid for block, grid in enumerate(grids, start=1)}
                views[f"layer {depth}"] = grids[-1].mean(dim=(1, 2))
                if depth == len(self.layers):
                    break
            codes = layer.encode(codes)
            shape = layer.output_layout.shape
            if shape is None:
                views[f"layer {depth}"] = codes
                continue
            by_position = codes.reshape(len(codes), -1, shape[-1])
            views[f"layer {depth}"] = torch.cat([by_position.mean(dim=1), by_position.amax(dim=1)], dim=1)
            if self.by_place:
                views[f"places {depth}"] = codes.reshape(len(codes), *shape)
        return {name: view.to(CPU) for name, view in views.items()}


class StoredViews:
    """All the views of some rows. They are worked out once, and kept in a folder, since those of photos are large."""

    def __init__(self, data: Dataset, viewer: Viewer, heeded: Tensor, folder: Path) -> None:
        self.folder = folder
        self.dtype = torch.float16 if viewer.by_place else torch.float32
        self.shapes: dict[str, tuple[int, ...]] = {}
        for chunk in data.chunks():
            for part in chunk.split(viewer.rows_at_once):
                for name, view in viewer(part * heeded).items():
                    self.shapes[name] = tuple(view.shape[1:])
                    with (folder / name).open("ab") as file:
                        view.to(self.dtype).numpy().tofile(file)
        self.width = sum(map(math.prod, self.shapes.values()))

    def chunks(self, rows: Tensor, names: Collection[str]) -> Iterator[Views]:
        for part in rows.split(max(1, CHUNK_CELLS // self.width)):
            yield {name: self._read(name, part) for name in names}

    def _read(self, name: str, rows: Tensor) -> Tensor:
        stored = np.memmap(self.folder / name, f"f{self.dtype.itemsize}", "r").reshape(-1, *self.shapes[name])
        return torch.from_numpy(stored[rows.numpy()]).float()


def has_places(name: str) -> bool:
    return name.startswith("places")
