"""Choosing, from rows of any number, those that are most worth labelling."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from greedy_core.datasets.spent import SpentLabels
from greedy_core.errors import InputError
from greedy_core.evaluation.labelling import choose, importance, narrowed
from greedy_core.modalities import modality_of
from greedy_core.model import Model
from greedy_core.readers.files import data_files
from greedy_core.readers.labels.class_folders import common_folder
from greedy_core.readers.notes import Notes
from greedy_core.readers.raw import Raw
from greedy_core.readers.tables.cells import label_cells
from greedy_core.readers.tables.frames import empty_rows
from greedy_core.readers.write import check_output, write_rows
from greedy_core.report.labelling import labelling_page
from greedy_infra.registry import Version
from greedy_infra.services import Services

from ..stored.data import fetching
from ..versions.registered import ignored_columns, is_location, load_model, new_rows, refuse_to_overwrite, spent_labels

MOST_ROWS = 10_000  # that one call chooses
CANDIDATES = 5000  # encoding a row may take milliseconds, so the choice is among a random sample
LABELLED_SAMPLE = 2000
ENCODED_AT_ONCE = 256
MOST_SHOWN = 1000
MOST_SOUND_BYTES = 50_000_000  # in one page


@dataclass(frozen=True)
class Choice:
    """The rows to label, the most useful first."""

    table: pd.DataFrame
    page: str | None  # for images and clips
    notes: list[str]

    def write(self, output: Path) -> Path | None:
        """Write the table to `output` and any page beside it, and return the page's path."""
        write_rows([self.table], output)
        if self.page is None:
            return None
        path = output.with_suffix(".html")
        path.write_text(self.page, encoding="utf-8")
        return path


def check_place(output: Path, data: Any, labels: Any) -> None:
    """Refuse a file that the chosen rows can't be written to, before the work of choosing them."""
    check_output(output)
    refuse_to_overwrite(data, output)
    refuse_to_overwrite(labels, output)


def rows_to_label(services: Services, version: Version, data: Any, labels: Any, count: int) -> Choice:
    """Choose `count` rows of the data. Those that have a label, or whose label trained the model, are passed over."""
    if not 1 <= count <= MOST_ROWS:
        raise InputError(f"n is {count:,}. Ask for 1 to {MOST_ROWS:,} rows.")
    model = load_model(services, version)
    survey = _Survey(model, spent_labels(services, version), ignored_columns(services, version), count)
    for raw, written in new_rows(services.store, model, data, labels, survey.notes):
        survey.add(raw, written)
    candidates = survey.candidates
    if not candidates.seen:
        raise InputError("Every row of the data has a label already.\nGive rows that have none.")

    weights = None
    if model.tuned and model.tuned.task:
        outputs = torch.cat([model.tuned.predict(part) for part in candidates.parts()])
        weights = importance(model.tuned.task, outputs, survey.labels)
    chosen = choose(_codes(model, candidates), _codes(model, survey.labelled), count, weights)
    table = candidates.table.iloc[chosen].reset_index(drop=True)

    notes = survey.notes
    notes.tally("Rows that have a label were passed over", survey.labelled.seen)
    if candidates.seen < count:
        notes.append(f"Only {candidates.seen:,} rows have no label, so all of them are listed.")
    if candidates.seen > candidates.size:
        notes.append(f"The choice was among {candidates.size:,} of the {candidates.seen:,} unlabelled rows, at random.")
    preprocessor = model.preprocessor
    if not modality_of(preprocessor.layout).about_images:
        return Choice(table, None, list(notes))
    shown = torch.from_numpy(candidates.features[chosen[:MOST_SHOWN]])
    with fetching(services.store) as fetcher:
        has_sounds = preprocessor.clips and is_location(data)
        paths = data_files(fetcher(os.fspath(data)), Notes(), "audio") if has_sounds else []
        sounds = _playable(table[:MOST_SHOWN], paths, notes)
        page = labelling_page(version.uri, shown, preprocessor, _captions(table, notes), sounds)
    return Choice(table, page, list(notes))


@dataclass
class _Sample:
    """Up to `size` of the rows that are added, drawn evenly from all of them, and in random order."""

    size: int
    width: int
    seen: int = 0
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __post_init__(self) -> None:
        self.features = np.zeros((0, self.width), np.float32)
        self._keys = np.zeros(0)
        self._random = np.random.default_rng(0)

    def add(self, table: pd.DataFrame, features: np.ndarray) -> None:
        if not len(table):
            return
        keys = np.concatenate([self._keys, self._random.random(len(table))])
        kept = keys.argsort()[: self.size]
        self._keys = keys[kept]
        self.features = np.concatenate([self.features, features])[kept]
        self.table = (pd.concat([self.table, table]) if self.seen else table).iloc[kept]
        self.seen += len(table)

    def parts(self) -> tuple[Tensor, ...]:
        return torch.from_numpy(self.features).split(ENCODED_AT_ONCE)


class _Survey:
    """One pass over the data, which keeps a sample of the rows that have a label and one of those that have none."""

    def __init__(self, model: Model, spent: SpentLabels | None, ignored: list[str], count: int) -> None:
        self.preprocessor = model.preprocessor
        self.spent = spent
        self.ignored = ignored
        self.rows = 0
        self.notes = Notes()
        width = self.preprocessor.layout.width
        self.candidates = _Sample(max(CANDIDATES, 2 * count), width)
        self.labelled = _Sample(LABELLED_SAMPLE, width)

    @property
    def labels(self) -> int:
        """How many labels the model has learned from, as far as can be told."""
        return len(self.spent.rows) if self.spent else self.labelled.seen

    def add(self, raw: Raw, written: pd.Series | None) -> None:
        features = self.preprocessor.own_features(raw, self.notes)
        table = self._as_written(raw)
        self.rows += len(table)

        has_label = np.zeros(len(table), bool)
        if written is not None:
            has_label |= label_cells(written, self.preprocessor.reading).present
        if self.spent:
            has_label |= self.spent.among_new_rows(raw, features, self.preprocessor, self.ignored, Notes())
        wanted = ~has_label
        if isinstance(raw, pd.DataFrame):
            empty = np.asarray(empty_rows(raw))
            self.notes.tally("Empty rows were passed over", empty.sum())
            wanted &= ~empty
        if self.preprocessor.sequence:  # the middle reading stands for its window
            recorded = self.preprocessor.recorded(raw)
            middles = recorded.cut.middles
            features = recorded.windows_of(middles)
            table = table.iloc[middles]
            has_label = has_label[middles]
            wanted = wanted[middles]
        self.labelled.add(table.loc[has_label, ["row"]], features[has_label])
        self.candidates.add(table[wanted], features[wanted])

    def _as_written(self, raw: Raw) -> pd.DataFrame:
        """`row`, and then the row's own columns or its file."""
        table = pd.DataFrame({"row": np.arange(self.rows, self.rows + raw.shape[0])})
        has_columns = isinstance(raw, pd.DataFrame) and not self.preprocessor.clips
        own = raw.reset_index(drop=True) if has_columns else self.preprocessor.ids(raw)
        if own is None:
            return table
        own = pd.DataFrame(own)
        if "row" in own and not self.rows:
            self.notes.append('The data has a column "row" of its own, which is written as "row_in_data".')
        return pd.concat([table, own.rename(columns={"row": "row_in_data"})], axis=1)


def _codes(model: Model, sample: _Sample) -> Tensor:
    if not sample.seen:
        return torch.zeros(0)
    return torch.cat([narrowed(model.network.encode(part)) for part in sample.parts()])


def _captions(table: pd.DataFrame, notes: Notes) -> list[str]:
    if len(table) > MOST_SHOWN:
        notes.append(f"The page shows the first {MOST_SHOWN:,} rows.")
    shown = table[:MOST_SHOWN]
    if "file" not in shown:
        return [f"row {row}" for row in shown["row"]]
    return [f"row {row}: {file}" for row, file in zip(shown["row"], shown["file"], strict=True)]


def _playable(table: pd.DataFrame, paths: list[Path], notes: Notes) -> list[Path | None]:
    """Each chosen clip's file, for as long as the page has room."""
    if not paths or "file" not in table:
        return [None] * len(table)
    root = common_folder(paths)
    files = [root / name for name in table["file"]]
    fits = np.cumsum([file.stat().st_size for file in files]) <= MOST_SOUND_BYTES
    notes.tally(f"The page holds {MOST_SOUND_BYTES // 10**6} MB of sound, so some clips have no player", (~fits).sum())
    return [file if has_room else None for file, has_room in zip(files, fits, strict=True)]
