"""The task of finding rows that are unlike the training rows. It needs no labels. A value is 1 for a bad row."""

import re
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..features.layout import Layout
from ..readers.raw import listed
from ..readers.tables.cells import Cells, label_cells
from .base import Task
from .classification import auc
from .labels import Labels

_NORMAL = re.compile(
    r"0|good|ok|okay|fine|normal|nominal|healthy|pass|passed|benign|clean|intact|inlier|legit|legitimate|none|free"
    r"|(no|non|not) ?(anomal|defect|fault|fraud|damage|crack)\w*|(anomaly|defect|fault) ?free"
)
_UNITS = Layout(bernoulli=1)


class Anomaly(Task):
    """Its outputs are two columns: each row's score, and 1 if it is an alarm."""

    name: ClassVar[str] = "anomaly"
    metric: ClassVar[str] = "alarm_error"
    metric_title: ClassVar[str] = "share of wrong alarms and misses"
    is_share: ClassVar[bool] = True
    raises_alarms: ClassVar[bool] = True

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        return cls(reading=cells.reading)

    def encode(self, labels: Any, notes: list[str] | None = None, strict: bool = True) -> Labels:
        """Every label is a kind of fault, but for the usual words for none."""
        cells = label_cells(labels, self.reading)
        if "-1" in cells.keys:
            raise InputError(
                f"{cells.place()}: -1 could mean a bad row or a normal one. Write 1 for bad, and 0 for normal."
            )
        is_normal = np.array([bool(_NORMAL.fullmatch(re.sub("[_-]", " ", key))) for key in cells.keys])[cells.codes]
        values = np.where(cells.present, ~is_normal, np.nan).astype(np.float32)
        return Labels(torch.from_numpy(values), self)

    def check_labels(self, labels: Labels, names: Cells) -> None:
        if (labels.values == 1).float().mean() > 0.5:
            raise InputError(
                f"{names.place()}: most training rows have labels such as {listed(filter(None, names.texts), 3)}, "
                'which are read as faults. Label normal rows "good", "ok", "normal" or 0, or give them no label.'
            )

    @property
    def units(self) -> Layout:
        return _UNITS

    def strata(self, values: Tensor) -> Tensor:
        return values.nan_to_num().long()

    def losses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (outputs[:, 1] != truth).astype(float)

    def metrics(self, outputs: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """Where no row is labelled as normal, those with no label are taken to be."""
        is_bad = truth == 1
        is_normal = truth == 0 if (truth == 0).any() else ~is_bad
        scores, alarms = outputs.T
        metrics = {}
        if is_bad.any() and is_normal.any():
            metrics["auc"] = auc(scores[is_bad | is_normal], is_bad[is_bad | is_normal])
        if is_bad.any():
            metrics["recall"] = alarms[is_bad].mean()
        if is_normal.any():
            metrics["false_alarms"] = alarms[is_normal].mean()
        return {name: float(value) for name, value in metrics.items()}
