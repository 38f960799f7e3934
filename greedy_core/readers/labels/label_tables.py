"""Reading a file of labels: a vector, a list with a label a line, or a table."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError
from ..formats import TEXT, format_of
from ..notes import Notes
from ..raw import find, name_key
from ..reading import Reading
from ..source import Source
from ..tables.decoding import as_utf8, lines_of
from ..tables.header import Expected
from ..tables.spelling import GAPS, to_number
from ..tables.table_files import read_header
from ..write import without_guard
from . import label_studio

NORMAL_OR_BAD = ("normal", "bad")  # the labels that a model with alarms asks for
LABEL = "label"


def read_label_table(paths: Sequence[Path], reading: Reading, names: Sequence[str]) -> tuple[pd.DataFrame, Notes]:
    """The files as a table, in which empty rows keep their places. `names` are columns that it may have.

    A vector or a list is one column, and is marked `is_list`.
    """
    notes = Notes()
    if paths[0].suffix.lower() == ".json":
        table = pd.concat([label_studio.read_export(path, notes) for path in paths])
        table.attrs["file"] = paths[0].name
    else:
        table = _read(paths, reading, names, notes)
    attrs = dict(table.attrs)
    if label_studio.ROW in table:
        table = label_studio.as_label_table(table, attrs["file"])
    if find(table.columns, "suggested"):  # it came from `to-label`
        table = table.rename(columns=without_guard).apply(_without_guards)
    table.attrs = attrs
    return table, notes


def _without_guards(cells: pd.Series) -> pd.Series:
    return cells.map(without_guard, na_action="ignore").astype(cells.dtype) if cells.dtype.kind == "O" else cells


def _read(paths: Sequence[Path], reading: Reading, names: Sequence[str], notes: Notes) -> pd.DataFrame:
    source = Source(paths, reading, Expected(names, family="table", lists={}), keep_empty=True)
    if not source.has_columns:
        table = _from_array(np.concatenate(list(source)), source.name)
    elif _is_list(source):
        table = pd.concat([_from_lines(path, reading, names, notes) for path in source.paths], ignore_index=True)
        table.attrs["is_list"] = True
    else:
        chunks = list(source)
        table = pd.concat(chunks)
        table.attrs = dict(chunks[0].attrs)
    table.attrs["file"] = source.name
    notes += source.notes
    return table


def labels_at(labels: pd.Series, positions: np.ndarray, file: str) -> pd.Series:
    """The labels at these positions, where −1 gives none. Each keeps its row number, for messages."""
    if labels.dtype.kind in "iu":  # beside a gap they would become floats, in which long ones collide
        labels = labels.convert_dtypes()
    chosen = pd.Series(labels.array.take(positions, allow_fill=True), name=labels.name)
    chosen.index = pd.Index(np.append(labels.index, 0)[positions])
    chosen.attrs = {"file": file, "decimal": labels.attrs.get("decimal")}
    return chosen


def _from_array(values: np.ndarray, name: str) -> pd.DataFrame:
    if values[0].size != 1:
        raise InputError(f"{name} has the shape {values.shape}. Save one label a row; for one-hot rows, their argmax.")
    values = values.ravel()
    table = pd.DataFrame({LABEL: values.astype(str) if values.dtype.kind == "S" else values})
    table.index += 1
    table.attrs["is_vector"] = True
    return table


def _is_list(source: Source) -> bool:
    path = source.paths[0]
    return format_of(path) is TEXT and len(read_header(path, source.reading.encoding, source.expected).names) == 1


def _from_lines(path: Path, reading: Reading, names: Sequence[str], notes: Notes) -> pd.DataFrame:
    """A label a line. Here an empty line is a row with no label, which a reader of tables would skip."""
    with as_utf8(path, reading.encoding) as plain:
        cells = [",".join(row).strip() for row in csv.reader(lines_of(plain, "utf-8"))]
    unique_word = cells[0].casefold() not in GAPS and np.isnan(to_number(cells[0])) and cells[0] not in cells[1:]
    named = name_key(cells[0]) in map(name_key, [*names, LABEL])
    if unique_word and not named:
        notes.tally("First lines of labels were taken to be headers", examples=[f'{path.name}, "{cells[0]}"'])
    header = unique_word or named
    name = (find(names, cells[0]) or cells[0]) if header else LABEL
    return pd.DataFrame({name: [cell or None for cell in cells[header:]]}, dtype=pd.StringDtype("pyarrow"))
