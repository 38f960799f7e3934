"""A sequence's windows as rows to train on. Each reading is stored once, however many windows hold it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..features.layout import Layout
from ..features.windows import Cut
from ..task.labels import Labels
from .dataset import Dataset

CUT = "cut.npz"  # its name among the shards of the readings
BLOCK = 8  # window lengths; few of the windows in such a block overlap another block


class Windows(Dataset):
    def __init__(self, readings: Dataset, cut: Cut, layout: Layout, smooth: int = 0) -> None:
        self.readings = readings
        self.cut = cut
        self.layout = layout
        self.smooth = smooth
        self.rows = len(cut)

    @property
    def resident(self) -> bool:
        return False  # all the windows at once would be several copies of the readings

    def take(self, rows: Tensor) -> Tensor:
        readings = torch.from_numpy(self.cut.rows_in(np.asarray(rows)))
        return self.readings.take(readings.flatten()).reshape(len(readings), self.layout.width)

    def outputs(self, predict: Callable[[Tensor], Tensor], rows: Tensor | None = None) -> Tensor:
        """Each window's prediction is averaged with its neighbours', as a model's is."""
        windows = np.arange(self.rows) if rows is None else np.asarray(rows)
        neighbours = torch.from_numpy(self.cut.neighbours(windows, self.smooth))
        needed, positions = neighbours.unique(return_inverse=True)
        return super().outputs(predict, needed)[positions].mean(dim=1)

    def groups_of(self, by_reading: Tensor) -> Tensor:
        return by_reading[self.cut.order[self.cut.starts]]

    def blocks(self) -> Tensor:
        """The block of time that each window lies in."""
        return torch.from_numpy(self.cut.answers_from // (BLOCK * self.cut.window))

    def labels_of(self, by_reading: Labels) -> Labels:
        """Each window takes the label of the middle one of the labelled readings that it answers for."""
        rows, windows = self.cut.answered_by(0, self.rows)
        values = by_reading.values.numpy()[rows]
        known = np.flatnonzero(~np.isnan(values))
        labelled, firsts, counts = np.unique(windows[known], return_index=True, return_counts=True)
        chosen = np.full(self.rows, np.nan, np.float32)
        chosen[labelled] = values[known[firsts + counts // 2]]
        return Labels(torch.from_numpy(chosen), by_reading.task)

    def batches(self, by_reading: Labels | None) -> Iterator[tuple[Tensor, Labels | None]]:
        """Chunks of windows, each with the labels of all the readings that it answers for."""
        first = 0
        for chunk in self.chunks():
            rows, windows = self.cut.answered_by(first, first + len(chunk))
            if by_reading is None:
                yield chunk, None
            else:
                values = by_reading.values[rows]
                yield (
                    chunk,
                    ReadingLabels(values, by_reading.task, data=self, windows=torch.from_numpy(first + windows)),
                )
            first += len(chunk)


@dataclass(frozen=True)
class ReadingLabels(Labels):
    """The labels of readings, several of which share each window."""

    data: Windows = field(kw_only=True)
    windows: Tensor = field(kw_only=True)  # the one that answers for each reading

    def predicted(self, predict: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        return self.data.outputs(predict, self.windows[self.known])  # a window's neighbours may lie in another chunk
