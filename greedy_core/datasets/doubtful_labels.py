"""Labels that may not be what they seem: a stand-in for "no label", such as −1 or NA, and several tags in one cell.

A wrong guess spoils a model without any sign, so real doubt is refused.
"""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import InputError
from ..readers.labels.tags import look_like_tags
from ..readers.raw import listed, name_key
from ..readers.tables.cells import BadCell, Cells
from ..readers.tables.spelling import spell, to_number, value_key
from ..task.class_names import means_no_label
from ..task.multilabel import Multilabel

_MACHINE_GAPS = {"nan", "NaN", "NaT"}  # as numpy and pandas print them
_MAYBE_NO_LABEL = re.compile(r"unknown|missing|to ?do|--?")  # these are also the names of classes
_FILLER = re.compile(r"9{2,}|255|65535")


def check_labels(cells: Cells, task: str | None, notes: list[str]) -> None:
    """Refuse or note the doubtful labels that neither data.missing nor data.keep_labels has settled."""
    if not cells.present.any():
        return
    counts = pd.Series(np.array(cells.texts, object)[cells.codes[cells.present]]).value_counts()
    kept = {value_key(label.strip()) for label in cells.reading.keep_labels}
    if cells.numberlike()[cells.present].all():
        stand_ins = _odd_numbers(cells.loose_numbers()[cells.present])
    else:
        _check_gap_words(cells, notes)
        stand_ins = _odd_words(counts)
        _refuse_tags(cells, task)
    for label, count in stand_ins.items():
        if value_key(label) not in kept:
            _refuse_stand_in(cells, label, count)


def lone_negative(labels: np.ndarray) -> float | None:
    """The only negative label, if it is a whole number beside two or more others. Labels of ±1 have none."""
    values = np.unique(labels)
    is_lone = len(values) >= 3 and values[0] < 0 <= values[1] and values[0] % 1 == 0
    return values[0] if is_lone else None


def _odd_numbers(labels: np.ndarray) -> dict[str, int]:
    """The count of each number that lies apart from the rest: a lone negative one, or a far −999 or 999."""
    values, counts = np.unique(labels, return_counts=True)
    found = {}
    for end, others in ((0, values[1:]), (-1, values[:-1])):
        is_far = len(others) > 1 and abs(values[end]) > 3 * np.abs(others).max()
        is_piled = values[end] < 0 and counts[end] > max(10, 5 * np.median(counts))
        is_filler = (is_far or is_piled) and _FILLER.fullmatch(spell(abs(values[end])))
        is_a_class = len(values) <= len(labels) / 2  # among measurements, a single −1 is just the lowest
        if is_filler or (values[end] == lone_negative(values) and (counts[end] > 1 or is_a_class)):
            found[spell(values[end])] = int(counts[end])
    return found


def _odd_words(counts: pd.Series) -> dict[str, int]:
    found = {label: count for label, count in counts.items() if means_no_label(label)}
    commonest = counts.index[0]
    if _MAYBE_NO_LABEL.fullmatch(name_key(commonest)) and len(counts) > 2 and "+" not in counts:
        found[commonest] = counts.iloc[0]
    return found


def _refuse_stand_in(cells: Cells, label: str, count: int) -> None:
    labels = cells.present.sum()
    written = label if np.isfinite(to_number(label)) else json.dumps(label)
    message = f"{cells.place()}: {count:,} of {labels:,} labels are {written}. {_fix(written)}"
    # On most rows it is all but sure to mean "no label", and `init` says so.
    is_sure = count > labels / 2 and not _MAYBE_NO_LABEL.fullmatch(name_key(label))
    raise BadCell(message, {"missing": (*cells.reading.missing, label)} if is_sure else None)


def _refuse_tags(cells: Cells, task: str | None) -> None:
    """Tags that the task would take for classes."""
    takes_tags = task == Multilabel.name or (task is None and Multilabel.suits(cells))
    separator = None if takes_tags else look_like_tags(cells, "|;,/+&") or _between_classes(cells)
    if separator:
        examples = [label for label in cells.texts if separator in label][:2]
        raise InputError(
            f"{cells.place()}: labels such as {listed(examples)} hold several tags. Join the tags with |, and set "
            f"data.task to {Multilabel.name}. If each of the {len(cells.texts) - 1:,} combinations is a class, set "
            f"`keep_labels: [{json.dumps(examples[0])}]` under data."
        )


def _between_classes(cells: Cells) -> str | None:
    """The separator in a label that only lists other labels, as someone who can't decide may type."""
    classes = set(cells.keys) - {""}
    kept = set(map(value_key, cells.reading.keep_labels))
    for separator in "|;,":
        joined = [key for key in cells.keys if separator in key]
        lists = [key for key in joined if {value_key(word.strip()) for word in key.split(separator)} <= classes]
        if lists and not kept & set(joined):
            return separator
    return None


def _check_gap_words(cells: Cells, notes: list[str]) -> None:
    declared = {value_key(text.strip()) for text in cells.reading.missing}
    unlabelled = cells.series[~cells.present].astype(object).map(spell, na_action="ignore")
    has_empty_cells = bool(unlabelled.isna().any() or (unlabelled == "").any())
    classes = [text for text in cells.texts if text]
    for word, count in unlabelled.value_counts().items():
        if not word[:1].isalpha() or word in _MACHINE_GAPS or value_key(word) in declared:
            continue
        cause = f'{cells.place()}: {count:,} labels are "{word}"'
        fix = _fix(json.dumps(word))
        if has_empty_cells or _resembles(word, classes, on_most_rows=count > len(cells.series) / 2):
            raise InputError(f"{cause}, which could be a class. {fix}")
        notes.append(f"{cause}, and were taken as no label. {fix}")


def _resembles(word: str, classes: Sequence[str], on_most_rows: bool) -> bool:
    """Whether the word is written as the classes are: NA beside EU and US, but not beside yes and no."""
    if all(value_key(name) in ("0", "1") for name in classes):
        return False
    if on_most_rows and any(len(name) != len(word) for name in classes):
        return False  # that is how few labels look
    return any(style(word) and any(map(style, classes)) for style in (str.isupper, str.islower, str.istitle))


def _fix(label: str) -> str:
    return (
        f'If that means "no label", set `missing: [{label}]` under data. '
        f"If it is a real label, set `keep_labels: [{label}]`."
    )
