"""One look at some data, from which `greedy init` chooses a spec."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from .datasets import harm
from .datasets.groups import read_groups
from .datasets.hidden_groups import hidden_group
from .datasets.labels import Labels
from .datasets.rows import Rows, training_rows
from .datasets.spec import DataSpec
from .datasets.target import Target
from .features.disturbances import Disturbances
from .features.layout import Layout
from .features.preprocess import Preprocessor
from .features.schema import looks_like_id, looks_like_text
from .readers.files import data_files
from .readers.labels.class_folders import folder_for_testing
from .readers.notes import Notes
from .readers.raw import find
from .readers.reading import Reading
from .readers.tables.cells import Cells, label_cells

SAMPLE_ROWS = 2_000
SHORTEST_WINDOW = 16  # steps
SMALLEST_PICTURE = 16  # pixels a side; a smaller one has no room for a hierarchy


@dataclass(frozen=True)
class Survey:
    """What one look at the data found."""

    rows: int
    labelled: int
    target: Target | None
    layout: Layout
    ids: list[str]  # columns that look like ids, the likeliest first
    texts: list[str]  # columns that look like free text
    notes: list[str]
    shape: tuple[int, ...] = ()  # of a row, as an array has it
    group: str | None = None  # a column that data.group should name
    harmful: tuple[str, ...] = ()  # the usual disturbances that change these rows' labels
    stretches: int | None = None  # of a sequence, the runs of readings with one label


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
    if rows.source.family == "table":
        sample = rows.sample(everything, SAMPLE_ROWS)
        settled = {find(rows.names, name) for name in (spec.target, spec.id, *spec.placing, *spec.types)}
        unsettled = {name: Cells(sample[name], spec.reading) for name in sample if name not in settled}
        texts = [name for name, cells in unsettled.items() if not spec.sequence and looks_like_text(cells)]
        ids = [name for name, cells in unsettled.items() if name not in texts and looks_like_id(cells)]
        ids.sort(key=lambda name: not name.lower().endswith("id"))
        types = spec.types | dict.fromkeys(ids, "ignore") | dict.fromkeys(texts, "text")
        rows.spec = spec.model_copy(update={"types": types})
    preprocessor = rows.fit(everything, notes)
    if rows.source.family == "table":
        assert preprocessor.coding.kind == "table"
        for raw in rows.source:
            for column, cells in preprocessor.coding.cells(raw, spec.reading):
                column.bins(cells)  # an odd cell is better found now than by `run`
    coding = preprocessor.coding
    shape = coding.shape if coding.kind == "array" and rows.source.family != "images" else ()
    if not rows.has_labels(everything):
        return Survey(len(everything), 0, None, preprocessor.layout, ids, texts, notes, shape)
    labelled = min(int(label_cells(rows.labels, spec.reading).present.sum()), spec.label_budget or len(everything))
    target = Target.fit(rows.labels, rows.task(rows.labels), spec.reading)
    survey = Survey(len(everything), labelled, target, preprocessor.layout, ids, texts, notes, shape)
    labels = target.encode(rows.labels)
    if groups is not None:
        labels = replace(labels, groups=torch.from_numpy(groups.view(np.int64)))
    if preprocessor.sequence:
        return replace(survey, group=spec.group if group else None, stretches=_stretches(labels))
    harmful = _harmful(rows, preprocessor, labels) if picture_of(survey) or is_long_sequence(survey) else {}
    return replace(survey, group=spec.group if group else None, harmful=tuple(harmful))


def _stretches(labels: Labels) -> int:
    """How many runs of readings have a label. A number may change with every reading, and doesn't end a run."""
    values = labels.values if labels.classes else labels.values * 0
    assert labels.groups is not None
    recordings, order = labels.groups.sort(stable=True)
    values = values[order]
    starts = torch.cat([torch.tensor([True]), (values.diff() != 0) | (recordings.diff() != 0)])
    return int((starts & ~values.isnan()).sum())


def _harmful(rows: Rows, preprocessor: Preprocessor, labels: Labels) -> dict[str, str]:
    layout = preprocessor.layout
    positions = harm.rows_to_check(labels.known.numpy(), layout)
    features = preprocessor.transform(rows.gathered(np.isin(np.arange(len(rows.hashes)), positions)))
    return harm.harmful(
        usual_disturbances(layout), torch.from_numpy(features), labels.subset(torch.from_numpy(positions)), layout
    )


def picture_of(survey: Survey) -> tuple[int, int, int] | None:
    """The rows' shape, if convolutional layers suit them. A flat array is left flat, whatever its length."""
    image = survey.layout.image
    if image is None or min(image[:2]) < SMALLEST_PICTURE or len(survey.shape) == 1:
        return None
    return image


def is_long_sequence(survey: Survey) -> bool:
    """Whether the rows are windows of readings, with room for a hierarchy."""
    return survey.layout.is_sequence and survey.layout.shape is not None and survey.layout.shape[0] >= SHORTEST_WINDOW


def usual_disturbances(layout: Layout) -> Disturbances:
    """Colour pictures are mostly photos, which may be mirrored. Grey ones are often writing, which may not."""
    usual = Disturbances.usual(layout)
    return usual.model_copy(update={"flip": bool(usual.colour)})
