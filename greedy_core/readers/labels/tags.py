"""Several tags in one cell, and flag columns, which are read as such a cell."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import InputError
from ..raw import find_all, listed, origin
from ..reading import Reading
from ..tables.cells import Cells

SEPARATOR = "|"
NONE = "none"  # for a row that was looked at, and has no tag
_SEPARATORS = re.compile(r"[|;,\n]")
_WRAPPING = " \r\t[]{}'\""  # as in a printed list
_FLAGS = {"1": True, "x": True, "y": True, "✓": True, "0": False, "n": False, "": False}
# How many words must come in several places to show that a separator parts tags.
_FEWEST_WORDS = {"|": 1, ";": 1, ",": 2, "/": 2, "+": 2, "&": 2}


def tags_in(label: str) -> list[str]:
    words = (word.strip(_WRAPPING) for word in _SEPARATORS.split(label))
    return [word for word in words if word and word.casefold() != NONE]


def look_like_tags(cells: Cells, separators: str) -> str | None:
    """The first of these separators that parts the labels into tags, unless data.keep_labels says that none does.

    In a tree of classes, as in billing|refund, each word keeps to its depth. A tag comes first, and also later.
    """
    is_settled = any(separator in label for label in cells.reading.keep_labels for separator in _FEWEST_WORDS)
    if is_settled or cells.numberlike()[cells.present].all():
        return None
    for separator in separators:
        cut = [[word.strip(_WRAPPING).casefold() for word in label.split(separator)] for label in cells.texts]
        if any(len(set(words)) < len(words) for words in cut):  # as in the genotype 0|0
            continue
        first = {words[0] for words in cut}
        later = {word for words in cut for word in words[1:]}
        if len((first & later) - {"", "other"}) >= _FEWEST_WORDS[separator]:
            return separator
    return None


def name_of_flags(columns: Sequence[str]) -> str:
    """That of the one column which stands for them all."""
    return SEPARATOR.join(columns)


def with_flags_as_tags(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The table, with one column of tags in place of any flag columns. A row with no flag filled in has no label."""
    found = find_all(frame.columns, reading.flag_columns)
    if not found:
        return frame
    if missing := [name for name in reading.flag_columns if name not in found]:
        raise InputError(f"{origin(frame)}: there is no column {listed(missing)}, which data.target lists. Add it.")
    joined = np.full(len(frame), "", object)
    is_labelled = np.zeros(len(frame), bool)
    for tag, column in found.items():
        cells = Cells(frame[column], reading)
        keys = pd.Series(cells.row_keys())
        cells.refuse(~keys.isin(_FLAGS).to_numpy(), "a flag should be 1 or 0, yes or no, or an x.")
        joined[keys.map(_FLAGS).to_numpy(bool)] += SEPARATOR + tag
        is_labelled |= cells.present
    tags = pd.Series(joined, frame.index, "string").str[1:].replace("", NONE).where(is_labelled)
    return frame.drop(columns=list(found.values())).assign(**{name_of_flags(reading.flag_columns): tags})
