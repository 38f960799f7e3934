"""What a version trained on and was scored on. It is kept so that the next version can be held to it."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...datasets.prepared import Prepared
from ...datasets.sample import Sample
from ...datasets.windows import Windows
from ...errors import InputError
from ...task.base import Task
from ..cross_validation import MODEL, OutOfFold

FORMAT = 1


@dataclass(frozen=True)
class Evidence:
    """Samples of the training rows and of any test rows. Its arrays run over the first and then the second."""

    samples: tuple[Sample, ...]
    rows: int  # how many trained the model, of which the sample may hold few
    labelled: int
    out_of_fold: np.ndarray  # [rows, outputs], with NaN for a row that no fold predicted

    @classmethod
    def of(cls, prepared: Prepared, folds: OutOfFold | None, samples: tuple[Sample, ...] = ()) -> Self:
        """The evidence of a model of this data. `samples` take the place of the data's own."""
        parts = ("train", "test") if prepared.test else ("train",)
        samples = samples or tuple(map(prepared.sample, parts))
        labels = prepared.written_labels("train")
        if labels:
            samples = tuple(_without_unknown_classes(sample, labels.task) for sample in samples)

        outputs = np.full((sum(map(len, samples)), labels.task.outputs if labels else 1), np.nan, np.float32)
        if folds:
            positions = samples[0].positions
            if isinstance(prepared.train, Windows):  # a reading gets its window's prediction
                positions = prepared.train.cut.window_of[positions]
            predicted = np.flatnonzero(np.isin(positions, folds.rows))
            outputs[predicted] = folds.outputs[MODEL][np.searchsorted(folds.rows, positions[predicted])]
        return cls(samples, len(prepared.train_hashes()), len(labels.known) if labels else 0, outputs)

    def __len__(self) -> int:
        return len(self.out_of_fold)

    @cached_property
    def hashes(self) -> np.ndarray:
        return np.concatenate([sample.hashes for sample in self.samples])

    @cached_property
    def groups(self) -> np.ndarray:
        return np.concatenate([sample.groups for sample in self.samples])

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([sample.labels for sample in self.samples])

    @property
    def is_labelled(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def is_test(self) -> np.ndarray:
        return np.arange(len(self)) >= len(self.samples[0])

    @property
    def is_in_a_fold(self) -> np.ndarray:
        return ~np.isnan(self.out_of_fold[:, 0])

    @property
    def is_scored(self) -> np.ndarray:
        """Whether the row has a label, and a prediction that didn't learn from it."""
        return self.is_labelled & (self.is_in_a_fold | self.is_test)

    def by_sample(self, rows: np.ndarray) -> Iterator[tuple[Sample, np.ndarray]]:
        """Each sample that holds some of these rows, with their places in it."""
        first = 0
        for sample in self.samples:
            wanted = rows[(rows >= first) & (rows < first + len(sample))] - first
            first += len(sample)
            if len(wanted):
                yield sample, wanted

    def to_bytes(self) -> bytes:
        samples = [np.frombuffer(sample.to_bytes(), np.uint8) for sample in self.samples]
        arrays = dict(zip(("train", "test"), samples, strict=False))
        arrays |= {"format": np.array(FORMAT), "counts": np.array([self.rows, self.labelled])}
        archive = io.BytesIO()
        np.savez_compressed(archive, allow_pickle=False, out_of_fold=self.out_of_fold, **arrays)
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as stored:
            if stored["format"] > FORMAT:
                raise InputError("Its evidence is from a newer release. Upgrade Greedy.")
            samples = tuple(Sample.from_bytes(stored[part].tobytes()) for part in ("train", "test") if part in stored)
            rows, labelled = stored["counts"].tolist()
            return cls(samples, rows, labelled, stored["out_of_fold"])


def _without_unknown_classes(sample: Sample, task: Task) -> Sample:
    """A test label that training never saw is −1. Its name is lost, so no other model can be scored on it."""
    return replace(sample, labels=np.where(task.knows(sample.labels), sample.labels, np.nan))
