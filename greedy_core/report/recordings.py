"""Pictures of a sequence: the first layer's filters, and a recording with its predictions over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..datasets.prepare import Prepared
from ..datasets.windows import Windows
from ..evaluation.cross_validation import MODEL, OutOfFold
from ..evaluation.metrics import in_units
from ..learners.convolution import Convolution
from ..model import Model
from ..stack import Stack
from . import charts
from .page import Picture, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FILTER_GRID = (4, 8)
MOST_CURVES = 9  # more channels than this are shown as shades
SHOWN_WINDOWS = 250
MOST_NAMES = 40


def filter_pictures(stack: Stack, prepared: Prepared) -> list[Picture]:
    """What the first layer's units look for, in each channel over a few steps."""
    layer = stack.layers[0]
    layout = prepared.preprocessor.layout
    if not (isinstance(layer, Convolution) or layout.centred):
        return []
    assert layout.shape is not None
    down, across = FILTER_GRID
    units = torch.linspace(0, len(layer.weight) - 1, min(len(layer.weight), down * across)).long()
    filters = layer.weight[units].reshape(len(units), -1, layout.shape[1]).numpy()  # [units, steps, channels]
    filters = filters / np.abs(filters).max(axis=(1, 2), keepdims=True).clip(1e-12)
    as_curves = filters.shape[2] <= MOST_CURVES

    axes = charts.new_axes("", "", (8, 4))
    for place, weights in enumerate(filters):
        row, column = divmod(place, across)
        if as_curves:
            steps = column + np.linspace(0.08, 0.92, len(weights))
            for channel, colour in zip(weights.T, charts.COLOURS, strict=False):
                axes.plot(steps, 0.42 * channel - row, color=colour, linewidth=1)
        else:
            extent = (column + 0.05, column + 0.95, -row - 0.45, -row + 0.45)
            axes.imshow(weights.T, cmap="RdBu_r", vmin=-1, vmax=1, extent=extent, origin="lower", aspect="auto")
    axes.set(xlim=(0, across), ylim=(0.5 - down, 0.5))
    axes.set_axis_off()
    seen = "whitened input" if layer.settings.patch else "the input"
    caption = (
        f"Layer 1: the weights of {len(units)} of {len(layer.weight):,} units, over {filters.shape[1]} steps of "
        f"{seen}. {'Each curve is a channel.' if as_curves else 'Time runs across, and the channels up.'}"
    )
    return [Picture(charts.png(axes), caption, _channel_legend(prepared) if as_curves else ())]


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
    noun = "frame" if data.layout.spectrum else "reading"

    answers = charts.new_axes(noun, "", (8, 2.4))
    if model.target.classes:
        _plot_classes(answers, outputs.argmax(axis=1), truth[rows], model.target.classes)
    else:
        _plot_answers(answers, in_units(model.target, outputs), in_units(model.target, truth[rows]))
    legend = [("prediction", charts.COLOURS[0]), ("label", charts.GREY)]
    pictures = [
        _spectrogram(readings, prepared) if data.layout.spectrum else _curves(readings, prepared),
        Picture(charts.png(answers), f"The prediction for each {noun}, over its label where it has one.", legend),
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


def _curves(readings: np.ndarray, prepared: Prepared) -> Picture:
    axes = charts.new_axes("reading", "scaled value", (8, 2.4))
    for channel, colour in zip(readings.T[:MOST_CURVES], charts.COLOURS, strict=False):
        axes.plot(channel, color=colour, linewidth=0.5)
    axes.margins(x=0)
    return Picture(charts.png(axes), "The readings.", _channel_legend(prepared))


def _spectrogram(frames: np.ndarray, prepared: Prepared) -> Picture:
    decibels = np.asarray(prepared.preprocessor.coding.inverse(frames), float)
    axes = charts.new_axes("frame", "band of pitch", (8, 2.4))
    axes.imshow(decibels.T, cmap="Greys", origin="lower", aspect="auto")
    return Picture(charts.png(axes), "The sound, with a frame every 10 ms. Darker is louder.")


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


def _plot_classes(axes: "Axes", predicted: np.ndarray, truth: np.ndarray, classes: Sequence[object]) -> None:
    """Only the classes that occur get a line, in the order in which the labels and then the predictions name them."""
    is_known = truth >= 0
    shown = list(dict.fromkeys([*truth[is_known].astype(int), *predicted]))
    line_of = np.zeros(len(classes))
    line_of[shown] = np.arange(len(shown))
    true_lines = np.full(len(truth), np.nan)
    true_lines[is_known] = line_of[truth[is_known].astype(int)]
    _plot_answers(axes, line_of[predicted], true_lines)
    if len(shown) <= MOST_NAMES:
        axes.set_yticks(range(len(shown)), [str(classes[index])[:24] for index in shown], parse_math=False)
        axes.figure.set_figheight(max(2.4, 0.8 + 0.13 * len(shown)))  # type: ignore[union-attr]


def _plot_answers(axes: "Axes", predicted: np.ndarray, truth: np.ndarray) -> None:
    axes.plot(truth, color=charts.GREY, linestyle="", marker="s", markersize=6)
    axes.plot(predicted, color=charts.COLOURS[0], linewidth=1, drawstyle="steps-mid")
    axes.margins(x=0)


def _channel_legend(prepared: Prepared) -> list[tuple[str, str]]:
    if prepared.preprocessor.sequence is None:
        return []
    return charts.legend(prepared.preprocessor.coding.feature_names[:MOST_CURVES])
