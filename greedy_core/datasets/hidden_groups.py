"""Finding a column, such as a patient's number, that data.group should name.

Where a patient's rows are alike and share a label, a model can recognise the patient instead of learning anything.
A test split that ignored this would show no errors, and new patients would get a coin's toss.
"""

import re

import numpy as np
import pandas as pd

from ..readers.hashes import row_hashes
from ..readers.raw import find, name_key
from ..readers.source import Source
from ..readers.tables.cells import Cells, label_cells
from ..task.base import Task
from .leaks import roughness
from .rows import Rows

FEWEST_GROUPS = 8
FEWEST_NAMED_GROUPS = 4
FEWEST_REPEATS = 10  # labelled rows whose group has another
SAME_LABEL = 0.6  # the share of the labels' variation that lies between the groups
MOST_COMPARED = 1000
MOST_CELLS = 300_000
RUNS = 40  # of neighbouring rows, in which a large file is sampled
_NUMBERED = r" ?(id|no|nr|num|number|code|key)"
_PEOPLE = "patient|subject|subj|person|participant|speaker|user|customer|client|student|donor|household|session|pid"
# A bare "device" or "animal" may be a kind of thing, and so a feature.
_SUBJECT = re.compile(rf"({_PEOPLE})({_NUMBERED}| ?name)?|(animal|device|machine){_NUMBERED}")


def hidden_group(data: Rows) -> str | None:
    """The column that groups a table's labelled rows, if any does and the spec names none."""
    spec = data.spec
    if spec.group or not data.source.has_columns or not data.has_labels(np.ones(len(data.hashes), bool)):
        return None
    rows, labels = _some_labelled_rows(data)
    settled = {find(rows.columns, name) for name in (spec.target, spec.id, *spec.placing)}
    columns = {name: Cells(rows[name], spec.reading) for name in rows if name not in settled and _is_flat(rows[name])}
    task = data.task(data.labels)
    values = task.encode(labels).values.numpy()
    classes = len(task.choices)
    declared = {find(rows.columns, name) for name, kind in spec.types.items() if kind != "ignore"}
    found = []
    for name, cells in columns.items():
        is_named = bool(_SUBJECT.fullmatch(name_key(name)))
        fewest = max(FEWEST_NAMED_GROUPS, classes + 1) if is_named else max(FEWEST_GROUPS, 2 * classes)
        has_fractions = (cells.loose_numbers() % 1 > 0).any()
        if has_fractions or len(cells.texts) - 1 < fewest or not _shares_labels(cells, values, task):
            continue
        others = [other for other in columns.values() if other is not cells]
        if is_named or (name not in declared and _is_arbitrary(cells, values, task) and _are_alike(cells, others)):
            found.append((is_named, len(cells.texts), name))
    return max(found)[-1] if found else None


def values_of(name: str, source: Source) -> np.ndarray | None:
    """A hash of each row's cell in that column, or None if some rows lack the column."""
    parts = []
    for raw in source:
        if (column := find(raw.columns, name)) is None:
            return None
        parts.append(row_hashes(raw[[column]], source.reading, None, ()))
    return np.concatenate(parts)


def _some_labelled_rows(data: Rows) -> tuple[pd.DataFrame, pd.Series]:
    """Runs of labelled rows, less any copies, in random order. Single rows from all over might hold no group twice."""
    assert data.labels is not None
    labelled = np.flatnonzero(label_cells(data.labels, data.spec.reading).present)
    if data.spec.sequence:  # a window's readings say no more than one does
        labelled = labelled[:: data.spec.sequence.window]
    firsts = np.sort(np.unique(data.hashes[labelled], return_index=True)[1])
    length = max(MOST_COMPARED, MOST_CELLS // data.width) // RUNS
    positions = np.concatenate([run[:length] for run in np.array_split(labelled[firsts], RUNS)])
    rows = data.gathered(np.isin(np.arange(len(data.hashes)), positions))
    order = np.random.default_rng(0).permutation(len(positions))
    return rows.iloc[order], data.labels.iloc[positions[order]]


def _is_flat(column: pd.Series) -> bool:
    """Lists and records can be neither a group nor a feature."""
    return column.dtype != object or not column.map(pd.api.types.is_list_like).any()


def _shares_labels(cells: Cells, labels: np.ndarray, task: Task) -> bool:
    """Whether the values repeat, each with much the same label."""
    if cells.present.mean() < 0.9:
        return False
    if len(labels) - len(cells.texts) < max(FEWEST_REPEATS, len(labels) / 4):
        return False
    order = np.argsort(cells.codes, kind="stable")
    is_within = np.diff(cells.codes[order]) == 0
    distances = task.distances(labels[order][1:], labels[order][:-1])
    return bool(distances[is_within].mean() < (1 - SAME_LABEL) * roughness(labels, task))


def _is_arbitrary(cells: Cells, labels: np.ndarray, task: Task) -> bool:
    """Whether the values are names. An age also repeats with one label, but its neighbours have that label too."""
    numbers = cells.loose_numbers()
    if np.isnan(numbers[cells.present]).any():
        return True
    firsts = np.unique(cells.codes, return_index=True)[1]
    firsts = firsts[cells.present[firsts]]
    is_serial = np.ptp(numbers) == len(firsts) - 1
    in_order = labels[firsts[np.argsort(numbers[firsts])]]
    return bool(is_serial) or roughness(in_order, task) > roughness(labels, task) / 2


def _are_alike(groups: Cells, others: list[Cells]) -> bool:
    """Whether most rows' nearest neighbours, by the other columns, are of their own group."""
    by_group = pd.Series(groups.codes).sort_values(kind="stable")
    in_first_groups = by_group.groupby(by_group).head(MOST_COMPARED // RUNS).index[:MOST_COMPARED].to_numpy()
    codes = groups.codes[in_first_groups]
    distances = np.zeros((len(codes), len(codes)), np.float32)
    for cells in others:
        numbers = cells.loose_numbers()[in_first_groups]
        if np.isnan(numbers).mean() > 0.5:
            distances += cells.codes[in_first_groups, None] != cells.codes[in_first_groups]
        else:
            ranks = pd.Series(numbers).rank(pct=True).fillna(0.5).to_numpy(np.float32)
            distances += 3 * np.abs(ranks[:, None] - ranks)  # two random ranks are a third apart
    np.fill_diagonal(distances, np.inf)
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    return bool(((is_nearest & (codes[:, None] == codes)).sum(axis=1) / is_nearest.sum(axis=1)).mean() > 0.5)
