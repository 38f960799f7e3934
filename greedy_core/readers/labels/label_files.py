"""Joining a file of labels to the rows that they belong to."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..folders import as_people_sort
from ..hashes import id_hashes, row_hashes
from ..notes import Notes
from ..raw import Raw, find, find_all, listed
from ..reading import Reading
from ..source import Source
from ..tables.cells import Cells, label_cells, written_cells
from .file_names import NONE, FileNames, file_numbers
from .keys import KEY, file_hash, read_keys
from .label_columns import (
    IN_DATA,
    ROW,
    SUGGESTED,
    file_column,
    label_column,
    refuse_unused_keys,
    with_false_header_as_row,
)
from .label_tables import LABEL, labels_at

Keys = Callable[[Raw, np.ndarray], np.ndarray]  # from rows and their positions to what their labels know them by


class LabelFile:
    """Gives each chunk of a source's rows its labels.

    They go by the file's name, by the key that `to-label` wrote, by the id, by the columns that both tables have, or by
    `row`. They go in order only where nothing in the file says otherwise.
    """

    def __init__(
        self, table: pd.DataFrame, notes: Notes, source: Source, id_column: str | None, target: str | None
    ) -> None:
        self.source = source
        self.notes = notes
        self._table = table
        self.name = self._table.attrs["file"]
        self._keys: Keys | None = None
        self._rows = 0
        self._data_columns = list(source.first_chunk().columns) if source.has_columns else []

        self._written_keys = find(table.columns, KEY)
        files = FileNames(source.paths) if source.has_a_row_per_file else None
        if files:
            self._table = with_false_header_as_row(self._table, files, target)
        key = file_column(self._table, files, id_column, target) if files else find(self._table, id_column)
        self.column = label_column(self._table, target, key, self._data_columns)
        self.labels = self._table[self.column]
        if not files and self._joined_by_written_keys(key):
            return
        if key is None:
            self._join_without_a_key()
        elif files:
            self._join_by_file(key, files)
        elif source.has_columns:
            self._join([key], lambda table: id_hashes(table, key), lambda raw, _: id_hashes(raw, str(id_column)))
        else:
            raise InputError(f"{self.name} labels rows by id, but arrays have none. Give one label a row, in order.")

    @property
    def in_order(self) -> bool:
        return self._keys is None

    @property
    def is_lost(self) -> bool:
        """Whether it has labels, and none has found its row."""
        return not self.in_order and len(self._found) > 0 and not self._found.any()

    @property
    def column_in_data(self) -> str | None:
        """The data's column of the same name as the labels, if it has one. That holds labels too."""
        is_unnamed = self._table.attrs.get("headerless") or self._table.attrs.get("is_vector")
        is_a_feature = find(self._table.columns, f"{self.column}{IN_DATA}")
        return None if is_unnamed or is_a_feature else find(self._data_columns, str(self.column))

    def of(self, raw: Raw) -> pd.Series:
        """The labels of the next chunk."""
        rows = np.arange(self._rows, self._rows + raw.shape[0])
        self._rows += len(rows)
        return self._of(raw, rows)

    def of_files(self) -> pd.Series:
        """The labels of all the photos or clips, for which none need be read."""
        return self._of(None, np.arange(len(self.source.paths)))

    def _of(self, raw: Raw, rows: np.ndarray) -> pd.Series:
        if self._keys is None:
            return labels_at(self.labels, np.where(rows < len(self.labels), rows, -1), self.name)
        positions = self._index.get_indexer(self._keys(raw, rows))
        self._found[positions[positions >= 0]] = True
        return labels_at(self.labels, positions, self.name)

    def finish(self, others_fit: bool) -> list[str]:
        """Check that the labels fitted the rows, and return notes. Where other files fit, its rows may have gone."""
        if self._keys is None:
            self._check_order()
        elif not self._found.all():
            lost = self._names[~self._found]
            noun = "names" if self.source.has_a_row_per_file else "ids"
            cause = f"{self.name}: {len(lost):,} {noun}, such as {listed(lost[:3])}, match no row of "
            cause += f"{self.source.name}."
            if self.is_lost and not others_fit:
                raise InputError(f"{cause} Name the rows the same way in both, leading zeros included.")
            self.notes.append(cause)
        return list(self.notes)

    def _joined_by_written_keys(self, id_column: Any) -> bool:
        """Join by the keys that `to-label` wrote, if they fit. Unlike a row's cells, they outlive any spreadsheet."""
        if self._written_keys is None:
            return False
        table = self._table
        reading = self.source.reading
        others = [str(name) for name in table if name not in (self.column, self._written_keys)]
        shared = find_all(self._data_columns, [name for name in others if not find([ROW, SUGGESTED], name)])

        def of_rows(raw: Raw, _: object) -> np.ndarray:
            own = raw[[name for name in shared.values() if name in raw]] if self.source.has_columns else raw
            return row_hashes(own, reading, id_column, (), exact=True)

        def of_lines(lines: pd.DataFrame) -> np.ndarray:
            """A line that was added by hand has no key, and goes by its cells."""
            hashes, is_key = read_keys(lines[self._written_keys])
            if not is_key.all():
                keys = Cells(lines[self._written_keys], reading)
                keys.refuse(~is_key & (not shared), "this is no key that `to-label` wrote. Restore it.")
                hashes[~is_key] = row_hashes(lines[list(shared)][~is_key], reading, id_column, (), exact=True)
            return hashes

        written, is_key = read_keys(table[self._written_keys])
        if shared and not any(np.isin(written[is_key], of_rows(raw, None)).any() for raw in self.source):
            return False
        self._join([*dict.fromkeys([*filter(None, [id_column]), self._written_keys, *shared])], of_lines, of_rows)
        return True

    def _with_ties_broken(self, names: pd.Series, files: FileNames) -> pd.Series:
        """A name that fits several files becomes the path of the one whose content has the line's key."""
        if self._written_keys is None:
            return names
        names = names.astype(object)
        for line, (name, wanted) in enumerate(zip(names, read_keys(self._table[self._written_keys])[0], strict=True)):
            fitting = files.fitting(str(name))
            same = [
                files.paths[number]
                for number in fitting
                if len(fitting) > 1 and file_hash(files.paths[number]) == wanted
            ]
            if same:
                names.iloc[line] = str(same[0])
        return names

    def _join_by_file(self, key: Any, files: FileNames) -> None:
        self._table[key] = self._with_ties_broken(self._table[key], files)

        def numbers(table: pd.DataFrame) -> np.ndarray:
            """Each line that names no file gets a negative number of its own."""
            found = file_numbers(written_cells(table[key]), files)
            return np.where(found == NONE, -1 - np.arange(len(table)), found)

        self._join([key], numbers, lambda _, rows: rows)

    def _join_without_a_key(self) -> None:
        table = self._table
        others = [name for name in table if name != self.column and not find([KEY, SUGGESTED], str(name))]
        shared = {} if table.attrs.get("headerless") else find_all(self._data_columns, [*map(str, others)])
        row = find(others, ROW)
        if row and row not in shared:
            self.source.restore_empty_rows()  # which `to-label` counts too
        if shared and not self._are_in_place(shared, row):
            self._join(list(shared), self._cell_hashes, lambda raw, _: self._cell_hashes(raw[list(shared.values())]))
        elif row and row not in shared:
            self._join([row], lambda table: _positions(table[row]), lambda _, rows: rows)
        elif not shared:
            refuse_unused_keys(table, others, self.source)

    def _are_in_place(self, shared: dict[str, Any], row: Any) -> bool:
        """Whether each line of the file has the cells of the row that its place, or its `row`, leads to."""
        in_data = np.concatenate([self._cell_hashes(raw[list(shared.values())]) for raw in self.source])
        in_file = self._cell_hashes(self._table[list(shared)])
        if row is None or row in shared:
            return np.array_equal(in_data, in_file)
        has_row = self._table[row].notna().to_numpy()
        positions = _positions(self._table[row][has_row])
        return bool((positions < len(in_data)).all()) and np.array_equal(in_data[positions], in_file[has_row])

    def _cell_hashes(self, table: pd.DataFrame) -> np.ndarray:
        if table.shape[1] == 1 and table.notna().all(axis=None):  # long numbers differ only as text
            return id_hashes(table, table.columns[0])
        return row_hashes(table, self.source.reading, None, (), exact=True)

    def _join(self, columns: list[Any], keys_of: Callable[[pd.DataFrame], np.ndarray], row_keys: Keys) -> None:
        """Index the labels by the keys that these columns give them."""
        table = self._table[columns]
        cells = label_cells(self.labels, self.source.reading)
        is_named = table.notna().any(axis=1).to_numpy()
        # A word such as NA may be a class, so it is kept for whoever decides that, unless its row has a real label.
        kept = np.flatnonzero(cells.present | (self.labels.notna().to_numpy() & is_named))
        pairs = pd.DataFrame({"key": keys_of(table.iloc[kept]), "label": cells.row_keys()[kept]}, kept)
        is_word = ~cells.present[kept]
        pairs = pairs[~(is_word & pairs["key"].isin(pairs["key"][~is_word]))].drop_duplicates()
        names = table.iloc[pairs.index, 0]
        twice = pairs["key"].duplicated().to_numpy()
        if twice.any():
            place = f'{self.name}, row {names.index[twice][0]}: the {columns[0]} "{names[twice].iloc[0]}"'
            raise InputError(f"{place} has two labels. Keep one.")
        self.labels = self.labels.iloc[pairs.index]
        self._index = pd.Index(pairs["key"])
        self._names = names
        self._found = np.zeros(len(pairs), bool)
        self._keys = row_keys

    def _check_order(self) -> None:
        count = len(self.labels)
        blank_end = self._table.attrs.get("is_list") and self._rows < count and self.labels[self._rows :].isna().all()
        fix = f"a table with the columns {self.source.kind.key_column} and {LABEL}"
        if count != self._rows and not blank_end:
            raise InputError(
                f"{self.name} has {count:,} labels, but {self.source.name} has {self._rows:,} rows. Give one label a "
                f"row, NaN or an empty cell for none; or give {fix}."
            )
        for first, second in pairwise(self.source.paths):
            if as_people_sort(first) > as_people_sort(second):
                raise InputError(
                    f"{self.name} goes by the order of the files, in which {first.name} could come before "
                    f"{second.name} or after it. Give {fix}, or give the files' numbers leading zeros."
                )


def _positions(column: pd.Series) -> np.ndarray:
    cells = Cells(column, Reading())
    numbers = cells.numbers()
    is_position = (numbers >= 0) & (numbers % 1 == 0)
    cells.refuse(~is_position, "this should be a row's position, counted from 0.")
    return numbers.astype(int)
