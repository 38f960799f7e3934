"""From labels as written to class indices or standardised values, and back."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from pydantic import StrictBool, StrictInt

from ..config import Config
from ..errors import InputError
from ..features.schema import infer_type
from ..readers import limits
from ..readers.raw import listed, origin
from ..readers.reading import Reading
from ..readers.tables.cells import Cells, label_cells
from ..readers.tables.spelling import EXACT_IN_FLOATS, digits_key, to_number
from .doubtful_labels import means_no_label
from .labels import Labels
from .spec import Task


class Target(Config):
    version: Literal[1] = 1
    task: Task
    classes: tuple[StrictBool, ...] | tuple[StrictInt, ...] | tuple[str, ...] = ()
    mean: float = 0
    scale: float = 1
    reading: Reading = Reading()

    @classmethod
    def fit(cls, labels: Any, task: Task | None = None, reading: Reading | None = None) -> Self:
        reading = reading or Reading()
        cells = label_cells(labels, reading)
        if not cells.present.any():
            raise InputError(f"{cells.place()}: no training row has a label. Add labels, or remove the target.")
        if (task or infer_task(cells)) == "regression":
            values = cells.numbers()
            return cls(task="regression", mean=np.nanmean(values), scale=np.nanstd(values) or 1, reading=reading)
        classes = class_names(cells)
        if len(classes) > limits.CLASSES:
            raise InputError(
                f"{cells.place()}: there are {len(classes):,} classes, and the limit is {limits.CLASSES:,}. "
                "Check the target, or set data.task to regression."
            )
        if len(classes) < 2:
            raise InputError(
                f"{cells.place()}: every training label is {listed(classes)}, and one class leaves nothing to learn. "
                "Label rows of another class."
            )
        return cls(task="classification", classes=_typed(classes), reading=reading)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {_class_key(str(name)): index for index, name in enumerate(self.classes)}

    @cached_property
    def _indices_by_number(self) -> dict[float, list[int]]:
        indices: dict[float, list[int]] = {}
        for index, name in enumerate(self.classes):
            indices.setdefault(to_number(str(name)), []).append(index)
        return indices

    def _match_text(self, text: str) -> int | None:
        # The labels of some public test files end in a full stop that their training files lack.
        for spelling in (text, text.removesuffix("."), text + ".", text.swapcase()):
            if _class_key(spelling) in self._indices:
                return self._indices[_class_key(spelling)]
        return None

    def _match(self, text: str) -> int | None:
        """The class with this name, or else the only one that is the same number: other readers make 7 of 007."""
        index = self._match_text(text)
        number = to_number(text)
        if index is not None or not abs(number) < EXACT_IN_FLOATS:
            return index
        same_number = self._indices_by_number.get(number, [])
        return same_number[0] if len(same_number) == 1 else None

    def index(self, label: object) -> int:
        """The index of the class with this name."""
        index = self._match(str(label).strip())
        if index is None:
            raise InputError(f'"{label}" is not one of the model\'s classes, which are {listed(self.classes)}.')
        return index

    def encode(self, labels: Any, notes: list[str] | None = None, strict: bool = True) -> Labels:
        """A class that training never saw is −1, which no prediction matches. `strict` refuses it if most are such."""
        cells = label_cells(labels, self.reading)
        if self.task == "regression":
            return Labels(torch.tensor((cells.numbers() - self.mean) / self.scale, dtype=torch.float32), 0)
        notes = [] if notes is None else notes
        matches = {text: self._match(text) for text in cells.texts if text}
        indices = [-1 if matches.get(text) is None else matches[text] for text in cells.texts]
        values = np.where(cells.present, np.array(indices)[cells.codes], np.nan).astype(np.float32)

        unknown = np.count_nonzero(values == -1)
        if unknown:
            names = [text for text, index in matches.items() if index is None]
            cause = f"{origin(cells.series)}: {unknown:,} labels are {listed(names, 5)}, which training never saw"
            if strict and (stand_ins := list(filter(means_no_label, names))):
                raise InputError(f'{cause}. If {listed(stand_ins[:1])} means "no label", leave those cells empty.')
            if strict and unknown > cells.present.sum() / 2:
                raise InputError(
                    f"{cause}. Write them as the classes are, {listed(self.classes)}, or leave them empty."
                )
            notes.append(f"{cause}. They count as errors.")
        respelled = [text for text, index in matches.items() if index is not None and self._match_text(text) is None]
        if respelled:
            notes.append(
                f"{origin(cells.series)}: the labels {listed(respelled, 5)} were taken as the classes that are the "
                "same numbers, though their digits differ."
            )
        return Labels(torch.from_numpy(values), len(self.classes))

    def decode(self, outputs: np.ndarray) -> pd.DataFrame:
        """`prediction`, and a `p_<class>` column for each class."""
        return pd.DataFrame(self.columns(outputs))

    def columns(self, outputs: np.ndarray) -> dict[str, Any]:
        """The columns of `decode`, by name."""
        outputs = np.asarray(outputs)
        if self.task == "regression":
            return {"prediction": outputs[:, 0].astype(np.float64) * self.scale + self.mean}
        probabilities = {f"p_{name}": column for name, column in zip(self.classes, outputs.T, strict=True)}
        return {"prediction": self.names_of(outputs.argmax(1))} | probabilities

    def names_of(self, indices: np.ndarray) -> ExtensionArray:
        """Those classes, as a column. A slice is several times as quick as `take`, which counts for one row."""
        names = _as_column(*self.classes)
        return names[indices[0] : indices[0] + 1].copy() if len(indices) == 1 else names.take(indices)


@lru_cache(maxsize=16, typed=True)
def _as_column(*classes: Any) -> ExtensionArray:
    return pd.Series(np.array(classes)).array


def infer_task(cells: Cells) -> Task:
    """Classes for text, flags and a few whole numbers."""
    if not cells.present.any() or infer_type(cells) != "number":
        return "classification"
    numbers = cells.numbers()
    values, counts = np.unique(numbers[cells.present & ~np.isnan(numbers)], return_counts=True)
    if (values % 1 != 0).any():
        return "regression"
    indices = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    few = len(values) <= 2 or (len(values) <= 20 and (indices or counts.mean() >= 2))
    evenly_indexed = indices and len(values) <= limits.CLASSES and counts.min() >= max(2, counts.mean() / 2)
    return "classification" if few or evenly_indexed else "regression"


def class_names(cells: Cells) -> list[str]:
    """The commonest spelling of each class, numbers in their own order."""
    counts = Counter[str]()
    for text, count in zip(cells.texts, np.bincount(cells.codes, minlength=len(cells.texts)), strict=True):
        counts[text] += count
    spellings: dict[str, str] = {}
    for text in sorted(counts.keys() - {""}, key=lambda text: (-counts[text], text)):
        spellings.setdefault(_class_key(text), text)

    def numbers_first(key: str) -> tuple[float, str]:
        return np.nan_to_num(to_number(key), nan=np.inf), key

    return [spellings[key] for key in sorted(spellings, key=numbers_first)]


def _class_key(text: str) -> str:
    """Yes and YES are one class, as are 1 and 1.0. The letters a and A are two, as are 1.1 and 1.10."""
    return text if len(text) == 1 else digits_key(text)


def _typed(classes: list[str]) -> tuple[Any, ...]:
    if classes == ["False", "True"]:
        return False, True
    return tuple(map(int, classes) if all(map(_is_plain_integer, classes)) else classes)


def _is_plain_integer(name: str) -> bool:
    """Whether an int64 would be written just so."""
    return len(name) < 19 and name.removeprefix("-").isdecimal() and str(int(name)) == name
