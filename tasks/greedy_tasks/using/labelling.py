"""Choosing, from rows of any number, those that are most worth labelling."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from greedy_core.datasets.spec import DataSpec
from greedy_core.datasets.spent import SpentLabels
from greedy_core.errors import InputError
from greedy_core.evaluation.worth_labelling import choose, importance, narrowed
from greedy_core.labelling.cards import cards_of
from greedy_core.labelling.lines import lines_of_rows, lines_of_stretches
from greedy_core.labelling.question import Question
from greedy_core.model import Model
from greedy_core.readers.files import data_files
from greedy_core.readers.folders import common_folder
from greedy_core.readers.labels.keys import KEY, file_hash, written_keys
from greedy_core.readers.labels.label_columns import ROW, SUGGESTED
from greedy_core.readers.labels.label_tables import LABEL, NORMAL_OR_BAD
from greedy_core.readers.notes import Notes
from greedy_core.readers.raw import Raw
from greedy_core.readers.tables.cells import label_cells
from greedy_core.readers.tables.frames import empty_rows
from greedy_core.task import task_named
from greedy_infra.registry import Version
from greedy_infra.services import Services

from ..stored.data import fetching
from ..versions.registered import data_settings, is_location, load_model, new_rows, spent_labels
from .label_sheets import MOST_SHOWN, write_sheet

MOST_ROWS = 10_000  # that one call chooses
CANDIDATES = 5000  # encoding a row may take milliseconds, so the choice is among a random sample
LABELLED_SAMPLE = 2000
SAMPLE_CELLS = 150_000_000
ENCODED_AT_ONCE = 256


@dataclass(frozen=True)
class Choice:
    table: pd.DataFrame  # the rows to label, the most useful first
    beside: dict[str, str]  # the `page`, or Label Studio's `configuration`, that was written beside them
    notes: list[str]


def rows_to_label(
    services: Services, version: Version, data: Any, labels: Any, count: int, output: Path | None
) -> Choice:
    """Choose `count` rows of the data. Those that have a label, or whose label trained the model, are passed over."""
    if not 1 <= count <= MOST_ROWS:
        raise InputError(f"n is {count:,}. Ask for 1 to {MOST_ROWS:,} rows.")
    model = load_model(services, version)
    settings = data_settings(services, version)
    spent = None if model.raises_alarms else spent_labels(services, version)
    survey = _Survey(model, spent, settings.ignored if settings else [], count)
    if labels is None and settings:
        labels = _labels_of_spec(settings, data)
    for raw, written in new_rows(services.store, model, data, labels, survey.notes):
        survey.add(raw, written)
    candidates = survey.candidates.drawn()
    if not candidates.seen:
        raise InputError("Every row of the data has a label already.\nGive rows that have none.")

    chosen, suggested = _chosen(model, survey, count)
    table = candidates.table.iloc[chosen].reset_index(drop=True).assign(**{SUGGESTED: suggested, LABEL: None})
    notes = survey.notes
    notes.tally("Rows that have a label were passed over", survey.labelled.seen)
    if len(table) < count:
        notes.append(f"Only {len(table):,} rows have no label, so all of them are listed.")
    if candidates.seen > candidates.size:
        notes.append(f"The choice was among {candidates.size:,} of the {candidates.seen:,} unlabelled rows, at random.")

    with _files_of(services, model, data, table) as files:
        if all(files) and not model.preprocessor.sequence:
            table.insert(1, KEY, written_keys(np.array([file_hash(file) for file in files if file], np.uint64)))
        if output is None:
            return Choice(table, {}, list(notes))
        shown = slice(None if output.suffix.lower() == ".json" else MOST_SHOWN)
        if len(table[shown]) < len(table):
            notes.append(f"The page shows the first {MOST_SHOWN:,} rows.")
        cards = cards_of(table[shown], candidates.features[chosen[shown]], files[shown], model.preprocessor, notes)
    question = Question.of(model.target or (task_named(settings.task) if settings and settings.task else None))
    return Choice(table, write_sheet(output, version.uri, table, cards, question), list(notes))


def _labels_of_spec(settings: DataSpec, data: Any) -> str | None:
    """The spec's own labels, if these are the rows that it trains on."""
    if not (settings.labels and is_location(data)):
        return None
    root = settings.root.rstrip("/")
    train, labels = (
        place if "://" in place or Path(place).is_absolute() else f"{root}/{place}"
        for place in (settings.train, settings.labels)
    )
    is_same = os.path.realpath(data) == os.path.realpath(train)
    return labels if is_same and ("://" in labels or Path(labels).exists()) else None


def _chosen(model: Model, survey: "_Survey", count: int) -> tuple[list[int], Any]:
    """The places of the best candidates, and the model's answer for each, if it has one."""
    candidates = survey.candidates
    if model.detector and model.raises_alarms:  # the most unusual, since a few bad rows are what can judge it
        scores = torch.cat([model.detector.score(part) for part in candidates.parts()])
        worst = scores.topk(min(count, len(scores)))
        is_alarm = worst.values > model.detector.alarms.threshold()
        return worst.indices.tolist(), np.take(NORMAL_OR_BAD, is_alarm.long())
    codes = (_codes(model, candidates), _codes(model, survey.labelled.drawn()))
    if not (model.tuned and model.target and model.predicts):
        return choose(*codes, count), None
    outputs = torch.cat([model.tuned.predict(part) for part in candidates.parts()])
    chosen = choose(*codes, count, importance(model.target, outputs, survey.labels))
    answers = model.target.decode(outputs[chosen].numpy())["prediction"]
    return chosen, answers.map(lambda value: float(f"{value:.5g}")) if answers.dtype.kind == "f" else answers


@contextmanager
def _files_of(services: Services, model: Model, data: Any, table: pd.DataFrame) -> Iterator[list[Path | None]]:
    """The photo or the sound of each chosen row. A downloaded one lasts as long as the block."""
    preprocessor = model.preprocessor
    are_files = preprocessor.clips or preprocessor.layout.image
    if not (are_files and is_location(data) and "file" in table):
        yield [None] * len(table)
        return
    with fetching(services.store) as fetcher:
        paths = data_files(fetcher(os.fspath(data)), Notes(), "audio" if preprocessor.clips else "images")
        root = common_folder(paths)
        yield [root / name for name in table["file"]]


@dataclass
class _Sample:
    """Up to `size` of the rows that are added. Once `drawn`, they are an even sample of them all, in random order."""

    size: int
    width: int
    seen: int = 0
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __post_init__(self) -> None:
        self.features = np.zeros((0, self.width), np.float32)
        self._keys = np.zeros(0)
        self._random = np.random.default_rng(0)
        self._waiting: list[tuple[pd.DataFrame, np.ndarray]] = []

    def add(self, table: pd.DataFrame, features: np.ndarray) -> None:
        if len(table):
            self._waiting.append((table, features))
            self.seen += len(table)
        if sum(len(table) for table, _ in self._waiting) > self.size / 2:
            self.drawn()

    def drawn(self) -> "_Sample":
        if self._waiting:
            tables, features = zip(*self._waiting, strict=True)
            keys = np.concatenate([self._keys, self._random.random(sum(map(len, tables)))])
            table = pd.concat([self.table, *tables] if len(self._keys) else tables)
            kept = keys.argsort()
            if KEY in table:  # copies of a row share one label
                names = table[KEY].iloc[kept]
                kept = kept[names.isna() | ~names.duplicated()]
            kept = kept[: self.size]
            self.table = table.iloc[kept]
            self.features = np.concatenate([self.features, *features])[kept]
            self._keys = keys[kept]
            self._waiting = []
        return self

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
        self.candidates = _Sample(max(min(CANDIDATES, SAMPLE_CELLS // width), 2 * count), width)
        self.labelled = _Sample(min(LABELLED_SAMPLE, SAMPLE_CELLS // 2 // width), width)

    @property
    def labels(self) -> int:
        """How many labels the model has learned from, as far as can be told."""
        if self.spent is None:
            return self.labelled.seen
        return len(self.spent.rows) // (self.preprocessor.sequence.window if self.preprocessor.sequence else 1)

    def add(self, raw: Raw, written: pd.Series | None) -> None:
        features = self.preprocessor.own_features(raw, self.notes)
        has_label = np.zeros(len(features), bool)
        if written is not None:
            has_label |= label_cells(written, self.preprocessor.reading).present
        if self.spent:
            has_label |= self.spent.among_new_rows(raw, features, self.preprocessor, self.ignored, Notes())
        is_empty = np.asarray(empty_rows(raw)) if isinstance(raw, pd.DataFrame) else np.zeros_like(has_label)
        self.notes.tally("Empty rows were passed over", is_empty.sum())

        if self.preprocessor.sequence:
            lines = lines_of_stretches(raw, self.preprocessor)
        else:
            lines = lines_of_rows(raw, features, self.preprocessor, self.notes)
        table = lines.table.assign(**{ROW: self.rows + lines.table[ROW]})
        self.rows += len(features)
        is_labelled = has_label[lines.rows].any(axis=1)
        is_wanted = ~is_labelled & ~is_empty[lines.rows].all(axis=1)
        self.labelled.add(table.loc[is_labelled, [ROW]], lines.features[is_labelled])
        self.candidates.add(table[is_wanted], lines.features[is_wanted])


def _codes(model: Model, sample: _Sample) -> Tensor:
    if not sample.seen:
        return torch.zeros(0)
    return torch.cat([narrowed(model.network.encode(part)) for part in sample.parts()])
