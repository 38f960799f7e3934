"""One look at some data, from which `greedy init` chooses a spec."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from .datasets.groups import read_groups
from .datasets.hidden_groups import hidden_group
from .datasets.rows import Rows, training_rows
from .datasets.spec import DataSpec
from .evaluation import harm
from .features.preprocess import Preprocessor
from .features.schema import infer_type, looks_like_id, looks_like_text
from .features.sequence import LONGEST_WINDOW
from .features.series import FEWEST_STEPS
from .features.steps import are_steps, shape_of_array, step_columns
from .modalities.recipe import Survey
from .readers.files import data_files
from .readers.labels.class_folders import folder_for_testing
from .readers.notes import Notes
from .readers.raw import find
from .readers.reading import Reading
from .readers.tables.cells import Cells, label_cells
from .task.labels import Labels

SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 2_000_000
MAYBE_STEPS = 48  # number columns, from which `init` mentions series
OTHER_COLUMNS = 0.05  # for each step; a table with more is no series
FEWEST_TICKS = 100
EVEN_STEPS = 0.8  # the share of a clock's steps that are the usual one
FEWEST_RECORDINGS = 6  # with a label, to show that each has only one


def survey_of(paths: Sequence[Path], label_paths: Sequence[Path] | None, spec: DataSpec) -> Survey:
    notes: list[str] = []
    held = folder_for_testing(data_files(paths, Notes()))
    rows = training_rows(paths, label_paths, spec, notes, test_paths=[held] if held else [])
    spec = rows.spec
    groups = read_groups(rows.source, label_paths, spec)  # a missing group is better found now than by `run`
    group = hidden_group(rows)
    if group and all(Cells(raw[group], Reading()).present.all() for raw in rows.source):
        spec = spec.model_copy(update={"group": group})
    everything = np.ones(len(rows.hashes), bool)
    ids = []
    texts = []
    others: list[str] = []
    if rows.source.has_columns:
        sample = rows.sample(everything, SAMPLE_ROWS)
        settled = {find(rows.names, name) for name in (spec.target, spec.id, *spec.placing, *spec.types)}
        unsettled = {name: Cells(sample[name], spec.reading) for name in sample if name not in settled}
        steps = [] if spec.sequence else _steps_among(unsettled)
        unsettled = {name: cells for name, cells in unsettled.items() if name not in steps}
        texts = [name for name, cells in unsettled.items() if not spec.sequence and looks_like_text(cells)]
        ids = [name for name, cells in unsettled.items() if name not in texts and looks_like_id(cells)]
        ids.sort(key=lambda name: not name.lower().endswith("id"))
        if steps and not spec.shape and not texts and len(unsettled) - len(ids) <= OTHER_COLUMNS * len(steps):
            spec = spec.model_copy(update={"shape": (len(steps), 1)})
            others = [name for name in unsettled if name not in ids]
        types = spec.types | dict.fromkeys([*ids, *others], "ignore") | dict.fromkeys(texts, "text")
        rows.spec = spec.model_copy(update={"types": types})
    elif not spec.shape and not rows.source.has_a_row_per_file:
        sample = rows.sample(everything, max(100, min(SAMPLE_ROWS, SAMPLE_CELLS // rows.width)))
        rows.spec = spec.model_copy(
            update={"shape": shape_of_array(sample) if isinstance(sample, np.ndarray) else None}
        )
    preprocessor = rows.fit(everything, notes)
    if rows.source.has_columns:
        assert preprocessor.coding.kind == "table"
        for raw in rows.source:
            for column, cells in preprocessor.coding.cells(raw, spec.reading):
                column.bins(cells)  # an odd cell is better found now than by `run`
    coding = preprocessor.coding
    shape = coding.shape if coding.kind == "array" and not preprocessor.photos else ()
    is_all_numbers = preprocessor.layout.gaussian == preprocessor.layout.width >= MAYBE_STEPS
    if is_all_numbers and not preprocessor.layout.grid:
        notes.append("If each row is a series, such as a signal or a spectrum, set data.shape to [steps, channels].")
    survey = Survey(len(everything), preprocessor.layout, ids, texts, notes, rows.spec.shape or shape, others)
    if spec.raises_alarms and spec.sequence:
        window = spec.sequence.window if "window" in spec.sequence.model_fields_set else None
        return replace(survey, window=window)
    if spec.raises_alarms:
        return replace(survey, clock=_clock(rows, preprocessor))
    if not rows.has_labels(everything):
        return survey
    labelled = min(int(label_cells(rows.labels, spec.reading).present.sum()), spec.label_budget or len(everything))
    target = rows.task(rows.labels)
    survey = replace(survey, labelled=labelled, target=target, group=spec.group if group else None)
    labels = target.encode(rows.labels)
    if groups is not None:
        labels = replace(labels, groups=torch.from_numpy(groups.view(np.int64)))
    if preprocessor.sequence:
        return replace(survey, stretches=_stretches(labels), whole=_whole_length(rows, labels))
    read = cache(partial(_labelled_rows, rows, preprocessor, labels))
    return replace(
        survey, labelled_rows=read, harmful_among=lambda usual: list(harm.harmful(usual, *read(), survey.layout))
    )


def _steps_among(columns: dict[str, Cells]) -> list[str]:
    names = [
        name
        for name in step_columns(list(columns))
        if infer_type(columns[name]) == "number" or not columns[name].present.any()
    ]
    values = [columns[name].loose_numbers() for name in names]
    return names if len(names) >= FEWEST_STEPS and are_steps(names, np.column_stack(values)) else []


def _clock(rows: Rows, preprocessor: Preprocessor) -> str | None:
    """The column of timestamps that makes a table of numbers a recording: one that runs on in even steps."""
    if not rows.source.has_columns or preprocessor.layout.texts or preprocessor.layout.grid:
        return None
    raw = rows.source.first_chunk()
    for name in raw:
        if len(raw) > FEWEST_TICKS and infer_type(Cells(raw[name][:FEWEST_TICKS], rows.spec.reading)) == "date":
            cells = Cells(raw[name], rows.spec.reading)
            steps = np.diff(cells.dates(cells.date_order()))
            if (steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.2) > EVEN_STEPS:
                return str(name)
    return None


def _whole_length(rows: Rows, labels: Labels) -> int | None:
    """The readings of the longest recording, if each has one label and is short enough to be read whole."""
    sequence = rows.spec.sequence
    if sequence is None or "window" in sequence.model_fields_set or rows.source.has_a_row_per_frame:
        return None
    recordings = np.concatenate([sequence.recordings(raw) for raw in rows.source])
    by_recording = pd.Series(labels.values.numpy()).groupby(recordings)
    distinct = by_recording.nunique()
    longest = int(by_recording.size().max())
    is_whole = (
        distinct.max() == 1
        and distinct.sum() >= FEWEST_RECORDINGS
        and longest <= LONGEST_WINDOW
        and by_recording.size().min() >= min(FEWEST_STEPS, longest) // 2
    )
    return longest if is_whole else None


def _stretches(labels: Labels) -> int:
    """How many runs of readings have a label. A number may change with every reading, and doesn't end a run."""
    values = labels.strata.where(~labels.values.isnan(), torch.nan)
    assert labels.groups is not None
    recordings, order = labels.groups.sort(stable=True)
    values = values[order]
    starts = torch.cat([torch.tensor([True]), (values.diff() != 0) | (recordings.diff() != 0)])
    return int((starts & ~values.isnan()).sum())


def _labelled_rows(rows: Rows, preprocessor: Preprocessor, labels: Labels) -> tuple[torch.Tensor, Labels]:
    positions = harm.rows_to_check(labels.known.numpy(), preprocessor.layout)
    features = preprocessor.transform(rows.gathered(np.isin(np.arange(len(rows.hashes)), positions)))
    return torch.from_numpy(features), labels.subset(torch.from_numpy(positions))
