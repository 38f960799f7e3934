"""One look at some data, from which `greedy init` chooses a spec."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from .datasets.groups import read_groups
from .datasets.hidden_groups import hidden_group
from .datasets.rows import Rows, training_rows
from .datasets.spec import DataSpec
from .disturbances.named import Disturbances
from .evaluation import harm
from .features.preprocess import Preprocessor
from .features.schema import looks_like_id, looks_like_text
from .modalities.recipe import Survey
from .readers.files import data_files
from .readers.labels.class_folders import folder_for_testing
from .readers.notes import Notes
from .readers.raw import find
from .readers.reading import Reading
from .readers.tables.cells import Cells, label_cells
from .task.labels import Labels

SAMPLE_ROWS = 2_000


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
    if rows.source.has_columns:
        sample = rows.sample(everything, SAMPLE_ROWS)
        settled = {find(rows.names, name) for name in (spec.target, spec.id, *spec.placing, *spec.types)}
        unsettled = {name: Cells(sample[name], spec.reading) for name in sample if name not in settled}
        texts = [name for name, cells in unsettled.items() if not spec.sequence and looks_like_text(cells)]
        ids = [name for name, cells in unsettled.items() if name not in texts and looks_like_id(cells)]
        ids.sort(key=lambda name: not name.lower().endswith("id"))
        types = spec.types | dict.fromkeys(ids, "ignore") | dict.fromkeys(texts, "text")
        rows.spec = spec.model_copy(update={"types": types})
    preprocessor = rows.fit(everything, notes)
    if rows.source.has_columns:
        assert preprocessor.coding.kind == "table"
        for raw in rows.source:
            for column, cells in preprocessor.coding.cells(raw, spec.reading):
                column.bins(cells)  # an odd cell is better found now than by `run`
    coding = preprocessor.coding
    shape = coding.shape if coding.kind == "array" and not preprocessor.photos else ()
    survey = Survey(len(everything), preprocessor.layout, ids, texts, notes, shape)
    if not rows.has_labels(everything):
        return survey
    labelled = min(int(label_cells(rows.labels, spec.reading).present.sum()), spec.label_budget or len(everything))
    target = rows.task(rows.labels)
    survey = replace(survey, labelled=labelled, target=target, group=spec.group if group else None)
    labels = target.encode(rows.labels)
    if groups is not None:
        labels = replace(labels, groups=torch.from_numpy(groups.view(np.int64)))
    if preprocessor.sequence:
        return replace(survey, stretches=_stretches(labels))
    return replace(survey, harmful_among=partial(_harmful, rows, preprocessor, labels))


def _stretches(labels: Labels) -> int:
    """How many runs of readings have a label. A number may change with every reading, and doesn't end a run."""
    values = labels.strata.where(~labels.values.isnan(), torch.nan)
    assert labels.groups is not None
    recordings, order = labels.groups.sort(stable=True)
    values = values[order]
    starts = torch.cat([torch.tensor([True]), (values.diff() != 0) | (recordings.diff() != 0)])
    return int((starts & ~values.isnan()).sum())


def _harmful(rows: Rows, preprocessor: Preprocessor, labels: Labels, disturbances: Disturbances) -> list[str]:
    layout = preprocessor.layout
    positions = harm.rows_to_check(labels.known.numpy(), layout)
    features = preprocessor.transform(rows.gathered(np.isin(np.arange(len(rows.hashes)), positions)))
    checked = labels.subset(torch.from_numpy(positions))
    return list(harm.harmful(disturbances, torch.from_numpy(features), checked, layout))
