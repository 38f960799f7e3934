"""Labels that are kept apart from their rows, and which row each belongs to."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..folders import common_folder
from ..hashes import id_hashes, row_hashes
from ..notes import Notes
from ..raw import Raw, find, find_all, listed, name_key
from ..reading import Reading
from ..source import Source
from ..tables.cells import Cells, label_cells
from .file_names import FileNames
from .label_tables import LABEL, read_label_table

ROW = "row"  # the column in which `to-label` writes each row's position, from 0
_INDEX = re.compile(r"column 1|unnamed: 0")  # as pandas saves one
_TRIED_NAMES = 200  # of a column, to see whether it names files

Keys = Callable[[Raw, np.ndarray], np.ndarray]  # from rows and their positions to what their labels know them by


class LabelFile:
    """Gives each chunk of a source's rows its labels.

    They go by the id, by the file's name, by the columns that both tables have, or by `row`. They go in order only
    where nothing in the file says otherwise.
    """

    def __init__(self, paths: Sequence[Path], source: Source, id_column: str | None, target: str | None) -> None:
        self.source = source
        self.notes = Notes()
        self._table = read_label_table(paths, source.reading, [*filter(None, [id_column, target])], self.notes)
        self.name = self._table.attrs["file"]
        self._keys: Keys | None = None
        self._rows = 0

        key = self._file_column(id_column, target) if source.has_a_row_per_file else find(self._table, id_column)
        self.column = self._label_column(target, key)
        self.labels = self._table[self.column]
        if self.labels.dtype.kind in "iu":  # beside a gap they would become floats, in which long ones collide
            self.labels = self.labels.convert_dtypes()
        if key is None:
            self._join_without_a_key()
        elif source.has_a_row_per_file:
            self._join_by_file(key)
        elif source.has_columns:
            self._join([key], lambda table: id_hashes(table, key), lambda raw, _: id_hashes(raw, str(id_column)))
        else:
            raise InputError(f"{self.name} labels rows by id, but arrays have none. Give one label a row, in order.")

    @property
    def in_order(self) -> bool:
        return self._keys is None

    @property
    def column_in_data(self) -> str | None:
        """The data's column of the same name as the labels, if it has one. That holds labels too."""
        is_unnamed = self._table.attrs.get("headerless") or self._table.attrs.get("is_vector")
        return None if is_unnamed else find(self._data_columns, str(self.column))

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

    def finish(self) -> list[str]:
        """Check that the labels fitted the rows, and return notes."""
        if self._keys is None:
            self._check_order()
        elif not self._found.all():
            lost = self._names[~self._found]
            noun = "names" if self.source.has_a_row_per_file else "ids"
            cause = f"{self.name}: {len(lost):,} {noun}, such as {listed(lost[:3])}, match no row of "
            cause += f"{self.source.name}."
            if not self._found.any():
                raise InputError(f"{cause} Name the rows the same way in both, leading zeros included.")
            self.notes.append(cause)
        return list(self.notes)

    @cached_property
    def _data_columns(self) -> list[Any]:
        return list(self.source.first_chunk().columns) if self.source.has_columns else []

    def _file_column(self, id_column: str | None, target: str | None) -> Any:
        """The column that names the most files, if any names one."""
        self._files = FileNames(self.source.paths)
        table = self._table
        if len(table.columns) < 2:
            return None
        may_lack_header = not (table.attrs.get("headerless") or find(table, target) or find(table, LABEL))
        if may_lack_header and any(self._files.fitting(str(name)) for name in table.columns):
            first_row = pd.DataFrame([table.columns], [table.index[0] - 1], table.columns, "string")
            self._table = table = pd.concat([first_row, table])  # what looked like a header is a row
            table.attrs = {"file": self.name, "headerless": True}
        if key := find(table, id_column):
            return key

        def files_named(name: Any) -> float:
            """Bare numbers count for less, since they may only number the table's lines."""
            texts = _texts(table[name])
            tried = texts[:: len(texts) // _TRIED_NAMES + 1]
            files = {*map(tuple, map(self._files.fitting, tried))} - {()}
            return len(files) / (2 if all(text.isdecimal() for text in tried) else 1)

        def files_of(name: Any) -> list[list[int]]:
            return [self._files.fitting(str(cell)) for cell in table[name][:_TRIED_NAMES]]

        others = [name for name in table if name not in (find(table, target), find(table, LABEL), find(table, ROW))]
        named = [name for name in others if not _INDEX.fullmatch(name_key(name)) or table.attrs.get("headerless")]
        best = max(named, key=files_named, default=None)
        if best is None or not files_named(best):
            return None
        for other in named:
            if files_named(other) == files_named(best) and files_of(other) != files_of(best):
                raise InputError(f'{self.name}: both "{best}" and "{other}" name files. Remove one, or set data.id.')
        return best

    def _label_column(self, target: str | None, key: Any) -> Any:
        table = self._table
        others = [name for name in table if name != key]
        if not others:
            raise InputError(f'{self.name} has only the ids, in "{key}". Add a column with their labels.')
        if len(others) > 1:
            others = [name for name in others if name != find(table, ROW) and not _INDEX.fullmatch(name_key(name))]
        not_in_data = [name for name in others if find(self._data_columns, str(name)) is None]
        filled = [name for name in not_in_data if table[name].notna().any()]
        only = next((names[0] for names in (others, not_in_data, filled) if len(names) == 1), None)
        column = find(others, target) or find(others, LABEL) or only
        if column is None:
            raise InputError(
                f"{self.name} has the columns {listed(table.columns)}, and any of them could hold the labels. "
                f'Name that one "{target or LABEL}".'
            )
        return column

    def _join_by_file(self, key: Any) -> None:
        root = common_folder(self.source.paths)

        def numbers(table: pd.DataFrame) -> np.ndarray:
            cells = Cells(table[key], Reading(), gaps=frozenset())
            found = np.empty(len(table), int)
            for row, code in enumerate(cells.codes):
                fitting = self._files.fitting(cells.texts[code])
                if len(fitting) > 1:
                    names = listed((self._files.paths[number].relative_to(root) for number in fitting), 3)
                    cause = f'{cells.place(row)}: "{cells.texts[code]}" could be any of {names}'
                    raise InputError(f"{cause}. Write the name as one of those.")
                found[row] = fitting[0] if fitting else -1 - row
            return found

        self._join([key], numbers, lambda _, rows: rows)

    def _join_without_a_key(self) -> None:
        table = self._table
        others = [name for name in table if name != self.column]
        shared = {} if table.attrs.get("headerless") else find_all(self._data_columns, [*map(str, others)])
        row = find(others, ROW)
        if row and row not in shared:
            self.source.restore_empty_rows()  # which `to-label` counts too
        if shared and not self._are_in_place(shared, row):
            self._join(list(shared), self._cell_hashes, lambda raw, _: self._cell_hashes(raw[list(shared.values())]))
        elif row and row not in shared:
            self._join([row], lambda table: _positions(table[row]), lambda _, rows: rows)
        elif not shared:
            self._refuse_unused_keys(others)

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
        return row_hashes(table, self.source.reading, None, ())

    def _join(self, columns: list[Any], keys_of: Callable[[pd.DataFrame], np.ndarray], row_keys: Keys) -> None:
        """Index the labels by the keys that these columns give them."""
        table = self._table[columns]
        cells = label_cells(self.labels, self.source.reading)
        is_named = table.notna().any(axis=1).to_numpy()
        # A word such as NA may be a class, so it is kept for whoever decides that, unless its row has a real label.
        kept = np.flatnonzero(cells.present | (self.labels.notna().to_numpy() & is_named))
        pairs = pd.DataFrame({"key": keys_of(table.iloc[kept]), "label": np.array(cells.keys)[cells.codes[kept]]}, kept)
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

    def _refuse_unused_keys(self, columns: list[Any]) -> None:
        """A column that names the rows shows that their order can't be relied on, unless it just counts them."""
        for name in columns:
            cells = Cells(self._table[name].dropna(), Reading(), gaps=frozenset())
            if len(cells.texts) <= len(cells.series) or len(cells.series) < 3:
                continue
            numbers = cells.loose_numbers()
            is_count = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
            is_measure = bool((numbers % 1 > 0).any())
            is_aside = not (self.source.has_columns or self.source.has_a_row_per_file) or _INDEX.fullmatch(
                name_key(name)
            )
            if is_measure or (is_aside and not is_count) or (is_count and (np.diff(numbers) == 1).all()):
                continue
            fix = self.source.kind.key_fix.format(file=self.source.paths[0].name)
            raise InputError(
                f'{self.name}: the column "{name}", which holds {listed(cells.texts[:3])}, seems to name rows, but '
                f"nothing in {self.source.name} fits it. {fix}; or remove it, if the labels are in the rows' order."
            )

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
            if _as_people_sort(first) > _as_people_sort(second):
                raise InputError(
                    f"{self.name} goes by the order of the files, in which {first.name} could come before "
                    f"{second.name} or after it. Give {fix}, or give the files' numbers leading zeros."
                )


def labels_at(labels: pd.Series, positions: np.ndarray, file: str) -> pd.Series:
    """The labels at these positions, where −1 gives none. Each keeps its row number, for messages."""
    chosen = pd.Series(labels.array.take(positions, allow_fill=True), name=labels.name)
    chosen.index = pd.Index(np.append(labels.index, 0)[positions])
    chosen.attrs = {"file": file, "decimal": labels.attrs.get("decimal")}
    return chosen


def _texts(column: pd.Series) -> list[str]:
    return Cells(column, Reading(), gaps=frozenset()).texts[:-1]


def _positions(column: pd.Series) -> np.ndarray:
    cells = Cells(column, Reading())
    numbers = cells.numbers()
    odd = ~((numbers >= 0) & (numbers % 1 == 0))
    if odd.any():
        raise InputError(f"{cells.place(int(odd.argmax()))}: this should be a row's position, counted from 0.")
    return numbers.astype(int)


def _as_people_sort(path: Path) -> list[list[int | str]]:
    """A key by which 2 comes before 10, and letter case doesn't count."""
    pieces = [re.split(r"(\d+)", part.casefold()) for part in path.parts]
    return [[int(piece) if place % 2 else piece for place, piece in enumerate(part)] for part in pieces]
