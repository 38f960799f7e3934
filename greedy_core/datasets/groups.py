"""Groups: rows, such as one person's, that stay on one side of every split and fold."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..readers.folders import partitions
from ..readers.hashes import id_hashes
from ..readers.labels.label_files import LabelFile
from ..readers.labels.label_folder import label_files_in
from ..readers.labels.label_tables import read_label_table
from ..readers.labels.timed_labels import TimedLabels
from ..readers.notes import Notes
from ..readers.raw import find, no_column
from ..readers.sound.recordings import FILE
from ..readers.source import Source
from .spec import DataSpec


def read_groups(source: Source, label_paths: Sequence[Path] | None, spec: DataSpec) -> np.ndarray | None:
    """A hash of each row's group. With no `data.group`, each of a sequence's recordings is one."""
    if source.has_a_row_per_frame:
        return _of_each_recording(source, label_paths, spec).repeat(source.recordings.lengths)
    if spec.group:
        parts = _tables_with(spec.group, source, label_paths, spec)
        return np.concatenate([id_hashes(part, spec.group, "group", "data.group") for part in parts])
    if spec.sequence is None:
        return None
    return np.concatenate([spec.sequence.recordings(raw) for raw in source])


def read_test_groups(
    trained: np.ndarray, test: Source, label_paths: Sequence[Path] | None, spec: DataSpec, notes: list[str]
) -> np.ndarray | None:
    """The groups of a test file, which the user split off, if it names them. Any that were `trained` on are noted."""
    try:
        groups = read_groups(test, label_paths, spec)
    except InputError:
        notes.append("The test rows don't all name their group, so nothing shows that their groups are new.")
        return None
    assert groups is not None
    tested = np.unique(groups)
    shared = np.isin(tested, trained).sum()
    if shared and spec.group:  # two files may well number their recordings alike
        notes.append(
            f"{shared:,} of the {len(tested):,} groups of the test rows also have training rows, so the test score "
            "may flatter. Remove data.test to have whole groups held out."
        )
    return groups


def _of_each_recording(source: Source, label_paths: Sequence[Path] | None, spec: DataSpec) -> np.ndarray:
    """Each audio file's group: from its folders or its labels, or else its sound, which a renamed copy shares."""
    if spec.group is None or find([FILE], spec.group):
        return source.recordings.digests
    table = _folder_cells(source)
    if find(table.columns, spec.group) is None:
        if not (files := label_files_in(label_paths)):
            raise _no_groups(source, spec.group)
        table = TimedLabels(files, spec.reading, spec.target, source.recordings).by_file(spec.group)
    return id_hashes(table, spec.group, "group", "data.group")


def _tables_with(
    name: str, source: Source, label_paths: Sequence[Path] | None, spec: DataSpec
) -> Iterator[pd.DataFrame]:
    """Chunks, in the order of the rows, that have this column: the rows' own, their folders', or their labels'."""
    first = source.first_chunk()
    if isinstance(first, pd.DataFrame) and find(first.columns, name):
        yield from source
        return
    if source.has_a_row_per_file:
        folders = _folder_cells(source)
        if find(folders.columns, name):
            yield folders
            return
    tables = [read_label_table([path], spec.reading, [name])[0] for path in label_files_in(label_paths)]
    if naming := [table for table in tables if find(table, name)]:
        table = pd.concat(naming)
        table.attrs = naming[0].attrs
        file = LabelFile(table, Notes(), source, spec.id, name)
        yield from (file.of(raw).to_frame() for raw in source)
        return
    if isinstance(first, pd.DataFrame):
        raise no_column(source.name, name, "data.group", first.columns)
    raise _no_groups(source, name)


def _folder_cells(source: Source) -> pd.DataFrame:
    """A row for each file, with the cells that its folders stand for."""
    return pd.DataFrame(partitions(source.locations, source.paths).values(), map(str, source.paths))


def _no_groups(source: Source, name: str) -> InputError:
    return InputError(
        f'{source.name}: nothing gives each row\'s "{name}" (data.group). Add that column to the table in '
        f"data.labels{source.kind.group_fix.format(group=name)}."
    )
