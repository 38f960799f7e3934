"""Data that is ready to train on, as it is kept in a folder."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch

from ..config import Config
from ..features.preprocess import Preprocessor
from ..features.windows import Cut
from ..readers.raw import Raw
from ..task import StoredTask
from ..task.base import Task
from ..task.labels import Labels
from .dataset import Dataset
from .places import places_in
from .sample import Sample
from .spent import SpentLabels, feature_hashes
from .windows import CUT, Windows

FEWEST_GROUPS = 5  # with fewer, an interval over groups is too wide to say anything


class Manifest(Config):
    version: Literal[1] = 1
    preprocessor: Preprocessor
    target: StoredTask | None
    digest: str
    test_digest: str | None
    notes: list[str]


@dataclass
class Prepared:
    """The folder holds:

    prepared.json                    the manifest
    train/, test/                    features, as Parquet shards
    train.labels.npy, test.…         encoded labels
    train.hashes.npy                 the hash of each training row
    train.places.parquet             the file and the row that it came from
    train.groups.npy, test.…         the hash of its group, if rows have groups
    spent.npz                        the hashes of those whose labels are used
    train.sample.npz, test.…         some rows as they were written

    A sequence is stored by reading, with its cut beside the shards, and one window's readings as example.parquet.
    Its `train` and `test` rows, and their labels, are windows.
    """

    folder: Path
    preprocessor: Preprocessor
    target: Task | None
    digest: str  # of the training features alone: no labels, no test rows, no paths
    test_digest: str | None
    notes: list[str]

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = Manifest.model_validate_json((folder / "prepared.json").read_bytes())
        return cls(folder, **{name: value for name, value in manifest if name != "version"})

    @cached_property
    def train(self) -> Dataset:
        return self._features("train")

    @cached_property
    def test(self) -> Dataset | None:
        return self._features("test") if self.test_digest else None

    @cached_property
    def labels(self) -> Labels | None:
        """The training labels within the budget."""
        labels = self._labels("train", self.train)
        spent = self.spent_labels()
        if labels is None or spent is None:
            return None
        return replace(labels, groups=self.groups).with_copies_grouped(spent.rows)

    @cached_property
    def groups(self) -> torch.Tensor | None:
        """The group of each training row, if they have groups."""
        return self._groups("train", self.train)

    @cached_property
    def test_labels(self) -> Labels | None:
        """Their groups are what intervals take to be independent: in a few long recordings, stretches of time."""
        labels = self._labels("test", self.test)
        groups = self._groups("test", self.test)
        if isinstance(self.test, Windows) and (groups is None or len(groups.unique()) < FEWEST_GROUPS):
            groups = self.test.blocks()
        return labels and replace(labels, groups=groups)

    @cached_property
    def labels_digest(self) -> str | None:
        if self.labels is None or self.target is None:
            return None
        digest = hashlib.sha256(self.target.model_dump_json().encode() + self.labels.values.numpy().tobytes())
        if self.preprocessor.sequence:  # folds are scored on smoothed predictions
            digest.update(bytes([self.preprocessor.sequence.smooth]))
        return digest.hexdigest()

    def train_hashes(self) -> np.ndarray:
        """Sorted, to tell whether a row of other data was trained on."""
        return np.load(self.folder / "train.hashes.npy")

    def places(self, rows: np.ndarray) -> list[str]:
        """Where these training rows are in the user's files. A window is known by its middle reading."""
        return places_in(self.folder, self.train.cut.middles[rows] if isinstance(self.train, Windows) else rows)

    def spent_labels(self) -> SpentLabels | None:
        """The training rows whose labels are used, if there are any."""
        path = self.folder / "spent.npz"
        return SpentLabels.load(path) if path.exists() else None

    def as_normal(self) -> SpentLabels:
        """All the training rows. Finding anomalies takes each to be normal, which is a label of a kind."""
        coding = self.preprocessor.coding
        own = Dataset.open(self.folder / "train", coding.layout)
        return SpentLabels(
            self.train_hashes(), feature_hashes(own) if coding.kind == "table" or coding.series else None
        )

    def sample(self, part: str = "train") -> Sample:
        """Some of the "train" or "test" rows as they were written."""
        return Sample.from_bytes((self.folder / f"{part}.sample.npz").read_bytes())

    def example(self) -> Raw:
        """A few raw rows that a model can answer for."""
        if self.preprocessor.sequence:
            return pd.read_parquet(self.folder / "example.parquet")
        return self.sample().raw[:10]

    def _features(self, part: str) -> Dataset:
        rows = Dataset.open(self.folder / part, self.preprocessor.coding.layout)
        if sequence := self.preprocessor.sequence:
            return Windows(rows, Cut.load(self.folder / part / CUT), self.preprocessor.layout, sequence.smooth)
        return rows

    def _labels(self, part: str, data: Dataset | None) -> Labels | None:
        labels = self.written_labels(part)
        return data.labels_of(labels) if labels and isinstance(data, Windows) else labels

    def _groups(self, part: str, data: Dataset | None) -> torch.Tensor | None:
        path = self.folder / f"{part}.groups.npy"
        if not path.exists():
            return None
        groups = torch.from_numpy(np.load(path))
        return data.groups_of(groups) if isinstance(data, Windows) else groups

    def written_labels(self, part: str) -> Labels | None:
        """The label of each "train" or "test" row of the files: for a sequence, of each reading."""
        path = self.folder / f"{part}.labels.npy"
        if self.target is None or not path.exists():
            return None
        return Labels(torch.from_numpy(np.load(path)), self.target)
