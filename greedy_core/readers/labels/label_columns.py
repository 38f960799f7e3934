"""Telling the columns of a table of labels apart: which holds the labels, and which names their rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..raw import find, listed, name_key, origin
from ..source import Source
from ..tables.cells import written_cells
from .file_names import FileNames
from .keys import KEY
from .label_tables import LABEL

ROW = "row"  # the column in which `to-label` writes each row's position, from 0
SUGGESTED = "suggested"  # and the model's own answer, which is never a label
IN_DATA = "_in_data"  # ends the name of a column of the data that is called as one of ours
_INDEX = re.compile(r"column 1|unnamed: 0")  # as pandas saves one
_TRIED_NAMES = 200  # of a column, to see whether it names files


def with_false_header_as_row(table: pd.DataFrame, files: FileNames, target: str | None) -> pd.DataFrame:
    """The table, with what looked like its header as the first row if that names a file."""
    is_settled = len(table.columns) < 2 or table.attrs.get("headerless") or find(table, target) or find(table, LABEL)
    if is_settled or not any(files.fitting(str(name)) for name in table.columns):
        return table
    first_row = pd.DataFrame([table.columns], [table.index[0] - 1], table.columns, "string")
    whole = pd.concat([first_row, table])
    whole.attrs = {"file": origin(table), "headerless": True}
    return whole


def file_column(table: pd.DataFrame, files: FileNames, id_column: str | None, target: str | None) -> Any:
    """The id column, or else the column that names the most files, if any names one."""
    if len(table.columns) < 2:
        return None
    if key := find(table, id_column):
        return key
    others = [name for name in table if name not in {find(table, own) for own in (target, LABEL, ROW, KEY, SUGGESTED)}]
    named = [name for name in others if not _is_index(name) or table.attrs.get("headerless")]
    counts = {name: _files_named(table[name], files) for name in named}
    most = max(counts.values(), default=0)
    if not most:
        return None

    def files_of(name: Any) -> list[list[int]]:
        return [files.fitting(str(cell)) for cell in table[name][:_TRIED_NAMES]]

    best, *rivals = [name for name in named if counts[name] == most]
    for rival in rivals:
        if files_of(rival) != files_of(best):
            raise InputError(f'{origin(table)}: both "{best}" and "{rival}" name files. Remove one, or set data.id.')
    return best


def label_column(table: pd.DataFrame, target: str | None, key: Any, data_columns: list[Any]) -> Any:
    """The column that is named as the labels are, or else the only one that could hold them."""
    ours = {find(table, name) for name in (KEY, SUGGESTED)} - {find(table, target)}
    others = [name for name in table if name != key and name not in ours]
    if not others:
        raise InputError(f'{origin(table)} has only the ids, in "{key}". Add a column with their labels.')
    if len(others) > 1:
        others = [name for name in others if name != find(table, ROW) and not _is_index(name)]
    not_in_data = [name for name in others if find(data_columns, str(name)) is None]
    filled = [name for name in not_in_data if table[name].notna().any()]
    only = next((names[0] for names in (others, not_in_data, filled) if len(names) == 1), None)
    named = list(dict.fromkeys(filter(None, [find(others, target), find(others, LABEL)])))
    if find(table, SUGGESTED) and not named:
        raise InputError(f'{origin(table)} has no column "{LABEL}". Add it; the suggestions are not read as labels.')
    column = next((name for name in named if table[name].notna().any()), next(iter(named), only))
    if column is None:
        raise InputError(
            f"{origin(table)} has the columns {listed(table.columns)}, and any of them could hold the labels. "
            f'Name that one "{target or LABEL}".'
        )
    return column


def refuse_unused_keys(table: pd.DataFrame, columns: list[Any], source: Source) -> None:
    """A column that names the rows shows that their order can't be relied on, unless it just counts them."""
    rows_have_names = source.has_columns or source.has_a_row_per_file
    for name in columns:
        cells = written_cells(table[name].dropna())
        if len(cells.texts) <= len(cells.series) or len(cells.series) < 3:
            continue
        numbers = cells.loose_numbers()
        is_count = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
        is_measure = bool((numbers % 1 > 0).any())
        is_aside = not rows_have_names or _is_index(name)
        if is_measure or (is_aside and not is_count) or (is_count and (np.diff(numbers) == 1).all()):
            continue
        fix = source.kind.key_fix.format(file=source.paths[0].name)
        raise InputError(
            f'{origin(table)}: the column "{name}", which holds {listed(cells.texts[:3])}, seems to name rows, but '
            f"nothing in {source.name} fits it. {fix}; or remove it, if the labels are in the rows' order."
        )


def _files_named(column: pd.Series, files: FileNames) -> float:
    """How many files a sample of the cells names. Bare numbers count for less, since they may only number the lines."""
    texts = written_cells(column).texts[:-1]
    tried = texts[:: len(texts) // _TRIED_NAMES + 1]
    named = {*map(tuple, map(files.fitting, tried))} - {()}
    return len(named) / (2 if all(text.isdecimal() for text in tried) else 1)


def _is_index(name: Any) -> bool:
    return bool(_INDEX.fullmatch(name_key(name)))
