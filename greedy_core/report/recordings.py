"""A recording, with its predictions over time."""

import numpy as np
import torch

from ..datasets.prepare import Prepared
from ..datasets.windows import Windows
from ..drawing import charts
from ..drawing.parts import Picture, Section
from ..evaluation.cross_validation import MODEL, OutOfFold
from ..modalities import modality_of
from ..model import Model

SHOWN_WINDOWS = 250


def recording_section(model: Model, prepared: Prepared, folds: OutOfFold | None) -> Section | None:
    part = "test" if prepared.test is not None else "train"
    data = prepared.test or prepared.train
    if not (isinstance(data, Windows) and model.tuned and model.predicts and model.target):
        return None
    labels = prepared.written_labels(part)
    truth = np.full(data.readings.rows, np.nan) if labels is None else labels.values.numpy()
    first, stop = _most_labelled_stretch(data, truth)
    rows, windows = data.cut.answered_by(first, stop)
    outputs = data.outputs(model.tuned.predict, torch.arange(first, stop)).numpy()[windows]
    if part == "train":
        outputs, truth = _out_of_fold(outputs, truth, rows, first + windows, folds)
    readings = data.readings.take(torch.from_numpy(rows)).numpy()
    modality = modality_of(data.layout)
    noun = modality.step
    answers = model.target.show_over_time(model.target.in_units(outputs), model.target.in_units(truth[rows]), noun)
    legend = [("prediction", charts.COLOURS[0]), ("label", charts.GREY)]
    pictures = [
        modality.show_recording(readings, prepared.preprocessor),
        Picture(answers, f"The prediction for each {noun}, over its label where it has one.", legend),
    ]
    source = "a test recording" if part == "test" else "a training recording, predicted out of fold at its labels"
    return Section("A recording over time", f"{len(rows):,} {noun}s of {source}.", pictures)


def _out_of_fold(
    outputs: np.ndarray, truth: np.ndarray, rows: np.ndarray, windows: np.ndarray, folds: OutOfFold | None
) -> tuple[np.ndarray, np.ndarray]:
    """These readings' outputs, with their folds' in place of the model's; and the labels that a fold predicted."""
    shown = np.full_like(truth, np.nan)
    if folds:
        in_a_fold = np.isin(windows, folds.rows)
        outputs[in_a_fold] = folds.outputs[MODEL][np.searchsorted(folds.rows, windows[in_a_fold])]
        shown[rows[in_a_fold]] = truth[rows[in_a_fold]]
    return outputs, shown


def _most_labelled_stretch(data: Windows, truth: np.ndarray) -> tuple[int, int]:
    """A range of windows that follow one another with no gap."""
    cut = data.cut
    firsts = cut.stretch_bounds[:-1]
    stops = cut.stretch_bounds[1:]
    is_labelled = ~np.isnan(truth[cut.order])
    best = np.add.reduceat(is_labelled, cut.starts[firsts], dtype=int).argmax()
    first_label = cut.starts[firsts[best]] + is_labelled[cut.starts[firsts[best]] :].argmax()
    latest = max(firsts[best], stops[best] - SHOWN_WINDOWS)
    first = int(np.clip(np.searchsorted(cut.answers_from, first_label) - SHOWN_WINDOWS // 10, firsts[best], latest))
    return first, min(first + SHOWN_WINDOWS, int(stops[best]))
