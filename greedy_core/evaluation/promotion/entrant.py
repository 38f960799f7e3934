"""A champion or a challenger, and what it makes of either one's rows.

Each has its own preprocessing and its own order of the classes, so rows and labels pass between them as written.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ...datasets.spent import SpentLabels
from ...features.columns import Date
from ...model import Model
from ...readers.hashes import array_hashes
from ...readers.notes import Notes
from ...readers.raw import Raw, find_all, take
from ...readers.tables.cells import Cells
from ...task.base import Task
from ..scored import Scored
from .evidence import Evidence

MOST_SCORED = 5000  # more would hardly move a ruling, and a row may take milliseconds


@dataclass(frozen=True)
class Entrant:
    """A model, and what it has seen."""

    model: Model
    trained_on: np.ndarray  # the hashes of all the rows
    spent: SpentLabels  # and of those whose labels it learned from
    kept: Evidence | None  # None for a version whose evidence has been lost
    error: float | None  # as its own run reported it

    @property
    def evidence(self) -> Evidence:
        assert self.kept is not None
        return self.kept

    @property
    def target(self) -> Task:
        assert self.model.target is not None
        return self.model.target

    @cached_property
    def scored_rows(self) -> np.ndarray:
        """The rows of its evidence that score it."""
        return thinned(np.flatnonzero(self.evidence.is_scored))

    @cached_property
    def scores(self) -> Scored:
        """Its predictions for those rows, none of which learned from the row's label."""
        return self.beside_labels(self.honest_outputs(self.scored_rows), self.scored_rows)

    def honest_outputs(self, rows: np.ndarray) -> np.ndarray:
        """For scored rows of its own evidence: their folds' predictions, or else the model's."""
        outputs = self.target.in_units(self.evidence.out_of_fold[rows])
        is_test = self.evidence.is_test[rows]
        outputs[is_test] = self.outputs(self.evidence, rows[is_test])
        return outputs

    def beside_labels(self, outputs: np.ndarray, rows: np.ndarray) -> Scored:
        """Any model's outputs for these rows of its evidence, with the classes in its own order."""
        return Scored(
            self.target, outputs, self.target.in_units(self.evidence.labels[rows]), self.evidence.groups[rows]
        )

    def outputs(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """Its probabilities, or values in the user's units, for these rows of anyone's evidence."""
        names = self.target.output_columns
        outputs = np.empty((len(rows), len(names)))
        for sample, wanted in evidence.by_sample(rows):
            raw = self._within_its_time(self.readable(sample.raw))
            if self.model.preprocessor.sequence:  # a reading needs its neighbours
                answers = self.model.predict(raw, notes=Notes()).iloc[wanted]
            else:
                answers = self.model.predict(take(raw, wanted), check_units=False, notes=Notes())
            is_test = sample is not evidence.samples[0]
            outputs[evidence.is_test[rows] == is_test] = answers[names].to_numpy(float)
        return outputs

    def features(self, evidence: Evidence) -> np.ndarray:
        """The rows of anyone's evidence, as its preprocessing has them. Those of a sequence are single readings."""
        own_features = self.model.preprocessor.own_features
        return np.concatenate([own_features(self.readable(sample.raw)) for sample in evidence.samples])

    def _cells(self, evidence: Evidence) -> dict[str, list[Cells]]:
        """Each column of its table, in each sample of anyone's evidence. An array has none."""
        preprocessor = self.model.preprocessor
        found = defaultdict(list)
        if preprocessor.coding.kind == "table":
            for sample in evidence.samples:
                for column, cells in preprocessor.coding.cells(self.readable(sample.raw), preprocessor.reading):
                    found[column.name].append(cells)
        return found

    def has_values(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """For each column of its table, a mask of the rows of anyone's evidence that have no gap there."""
        return {name: np.concatenate([part.present for part in parts]) for name, parts in self._cells(evidence).items()}

    def sizes(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """The absolute values in each of its columns of numbers, less the gaps."""
        coding = self.model.preprocessor.coding
        names = [column.name for column in coding.columns if column.type == "number"] if coding.kind == "table" else []
        cells = self._cells(evidence)
        values = {name: np.concatenate([part.numbers() for part in cells[name]]) for name in names}
        return {name: np.abs(numbers[~np.isnan(numbers)]) for name, numbers in values.items()}

    def readable(self, raw: Raw) -> Raw:
        """The rows, with gaps for any of its columns that they lack. Photos get its own size and colours."""
        if self.model.preprocessor.photos:
            return self.model.preprocessor.rows(raw)
        if not isinstance(raw, pd.DataFrame):
            return raw
        return raw.reindex(columns=[*raw.columns, *self.columns_missing_from(raw)])

    def columns_missing_from(self, raw: Raw) -> list[str]:
        columns = self.model.preprocessor.columns
        found = find_all(raw.columns, columns) if columns else {}
        return [name for name in columns if name not in found]

    def learned_from(self, evidence: Evidence) -> np.ndarray:
        """A mask of the rows of another's evidence whose labels trained it, as far as their hashes show."""
        by_id = self.model.preprocessor.id is not None
        features = array_hashes(self.features(evidence)) if by_id else None
        return self.spent.among(evidence.hashes, features, Notes())

    def labels_of(self, other: "Entrant") -> np.ndarray:
        """The labels of the other's evidence, as its own target encodes them. A class that it lacks is −1."""
        return self.target.translated(other.evidence.labels, other.target)

    @torch.no_grad()
    def rebuilt(self, raw: Raw) -> Raw:
        """Its reconstruction of the rows, in their own columns and units."""
        preprocessor = self.model.preprocessor
        features = torch.tensor(preprocessor.transform(self.readable(raw)))
        return preprocessor.inverse(self.model.network.reconstruct(features).numpy())

    def _within_its_time(self, raw: Raw) -> Raw:
        """The rows, with gaps for dates outside those of its training. Each version has a time of its own."""
        preprocessor = self.model.preprocessor
        if preprocessor.coding.kind == "array":
            return raw
        timely = raw.copy()
        for column, cells in preprocessor.coding.cells(raw, preprocessor.reading):
            if isinstance(column, Date):
                first, last = column.time.span
                seconds = column.seconds(cells)
                timely[cells.series.name] = cells.series.where((seconds >= first) & (seconds <= last))
        return timely


def thinned(rows: np.ndarray) -> np.ndarray:
    """As many of the rows as are worth predicting, evenly spaced."""
    return rows[:: math.ceil(len(rows) / MOST_SCORED) or 1]
