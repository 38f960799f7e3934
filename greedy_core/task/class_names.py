"""The names of classes, and the spellings that count as one class."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..readers.raw import name_key
from ..readers.tables.cells import Cells
from ..readers.tables.spelling import EXACT_IN_FLOATS, digits_key, to_number

_NO_LABEL = re.compile(r"(un|not |no )label(l?ed)?|unassigned|tb[dc]|\?\?+|-(1|9+|100)")


class ClassNames:
    """Finds a class by any spelling of its name."""

    def __init__(self, classes: Sequence[object]) -> None:
        self._by_key = {_class_key(str(name)): index for index, name in enumerate(classes)}
        self._by_number: dict[float, list[int]] = {}
        for index, name in enumerate(classes):
            self._by_number.setdefault(to_number(str(name)), []).append(index)

    def spelled(self, text: str) -> int | None:
        # The labels of some public test files end in a full stop that their training files lack.
        for spelling in (text, text.removesuffix("."), text + ".", text.swapcase()):
            if _class_key(spelling) in self._by_key:
                return self._by_key[_class_key(spelling)]
        return None

    def find(self, text: str) -> int | None:
        """The class with this name, or else the only one that is the same number: other readers make 7 of 007."""
        index = self.spelled(text)
        number = to_number(text)
        if index is not None or not abs(number) < EXACT_IN_FLOATS:
            return index
        same_number = self._by_number.get(number, [])
        return same_number[0] if len(same_number) == 1 else None


def means_no_label(text: str) -> bool:
    """Whether this is how people and programs mark a row that has no label."""
    return bool(_NO_LABEL.fullmatch(name_key(text)))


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


def typed(classes: list[str]) -> tuple[Any, ...]:
    """The names as flags or as whole numbers, if they all are."""
    if classes == ["False", "True"]:
        return False, True
    return tuple(map(int, classes) if all(map(_is_plain_integer, classes)) else classes)


def _is_plain_integer(name: str) -> bool:
    """Whether an int64 would be written just so."""
    return len(name) < 19 and name.removeprefix("-").isdecimal() and str(int(name)) == name
