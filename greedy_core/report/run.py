"""The report of one run. Its pictures come from small samples, so that it takes seconds whatever the data's size."""

from collections.abc import Mapping, Sequence

import torch
import yaml

from ..datasets.prepare import Prepared
from ..drawing import charts
from ..drawing.parts import Picture, Section, number
from ..evaluation.cross_validation import OutOfFold
from ..features.layout import Layout
from ..model import Model
from ..spec import Spec
from ..task.base import Task
from ..task.labels import Labels
from ..training.session import Epoch
from .alarms import alarm_figures, alarm_sections
from .codes import examples_section, map_section, reconstruction_section
from .disputes import disputed_section
from .generation import generation_sections
from .page import Page
from .predictions import prediction_section
from .recordings import recording_section
from .rows import subsample
from .units import unit_sections

SHOWN_ROWS = 500
FEW_TEST_ROWS = 100  # with fewer, the pictures show training rows
OTHER_METRICS = {
    "test_balanced_accuracy": "Balanced accuracy",
    "test_micro_f1": "Micro-F1",
    "test_macro_f1": "Macro-F1",
    "test_auc": "AUC",
    "test_log_loss": "Log loss",
    "test_r2": "R²",
    "test_reconstruction_error": "Reconstruction error",
}
SHARED_AXES = ("loss", "swap rate")  # curves whose names end alike share a chart; any other has its own scale
PERCENT_AXES = ("validation error", "swap rate")
ADVICE = {"swap rate": " If the lowest falls under 10%, few states cross the ladder: raise `temperatures`."}


@torch.no_grad()
def run_report(
    spec: Spec,
    model: Model,
    prepared: Prepared,
    histories: Mapping[str, Sequence[Epoch]],
    metrics: Mapping[str, float],
    notes: Sequence[str],
    folds: OutOfFold | None = None,
) -> str:
    """Write the run as one self-contained HTML page. `histories` holds each stage's epochs."""
    if prepared.test is not None and prepared.test.rows >= FEW_TEST_ROWS:
        kind = "test"
        features, values = subsample(prepared.test, prepared.test_labels, SHOWN_ROWS)
    else:
        kind = "training"
        features, values = subsample(prepared.train, prepared.labels, SHOWN_ROWS)
    detector = model.detector if model.raises_alarms else None
    sections = [
        *(alarm_sections(detector, prepared) if detector else []),
        prediction_section(model, prepared, folds),
        disputed_section(model, prepared, folds),
        recording_section(model, prepared, folds),
        examples_section(
            model, features, Labels(values, prepared.target) if prepared.target and values is not None else None
        ),
        _curves(histories),
        *unit_sections(model.stack, prepared),
        reconstruction_section(model, features, kind) if model.stack.reconstructs else None,
        None if detector else map_section(model, prepared.target, features, values, kind),
        *generation_sections(model, features),
        _settings(spec, model),
    ]
    return Page(
        title=spec.name,
        subtitle=_subtitle(model, prepared),
        figures=alarm_figures(metrics) if detector else _figures(metrics, prepared.target),
        notes=notes,
        sections=[section for section in sections if section],
    ).html()


def _figures(metrics: Mapping[str, float], task: Task | None) -> dict[str, str]:
    """The headline. A run is cross-validated when its test rows are too few, so their figures are then left out."""
    figures = {}
    if task and (name := f"cv_{task.metric}") in metrics:
        ends = ("low", "high", "rival", "constant")
        low, high, rival, constant = (task.written(metrics[f"{name}_{end}"]) for end in ends)
        return {
            f"Cross-validated {task.metric_title}": task.written(metrics[name]),
            "Its 95% interval": f"{low} to {high}",
            "The best plain rival": rival,
            "A constant guess": constant,
            **({"Micro-F1": number(metrics["cv_micro_f1"])} if "cv_micro_f1" in metrics else {}),
        }
    if task and (name := f"test_{task.metric}") in metrics:
        figures[f"Test {task.metric_title}"] = task.written(metrics[name])
    for name, title in OTHER_METRICS.items():
        if name in metrics:
            figures[title] = f"{metrics[name]:.2%}" if name.endswith("accuracy") else number(metrics[name])
    return figures


def _subtitle(model: Model, prepared: Prepared) -> str:
    steps = [prepared.train.layout.in_words]
    steps += [f"{layer.settings.kind} {_size(layer.output_layout)}" for layer in model.stack.layers]
    noun = "windows" if prepared.preprocessor.sequence else "rows"
    rows = f"{prepared.train.rows:,} training {noun}"
    if prepared.labels is not None:
        rows += f", {len(prepared.labels.known):,} labelled"
    if prepared.test is not None:
        rows += f"; {prepared.test.rows:,} test {noun}"
    tuning = f", fine-tuned by {model.tuned.settings.kind}" if model.tuned else ""
    return f"{' → '.join(steps)}{tuning}. {rows}."


def _size(layout: Layout) -> str:
    return " × ".join(f"{side:,}" for side in layout.shape or [layout.width])


def _curves(histories: Mapping[str, Sequence[Epoch]]) -> Section | None:
    pictures = []
    for stage, epochs in histories.items():
        groups: dict[str, dict[str, charts.Curve]] = {}
        for name in dict.fromkeys(name for epoch in epochs for name in epoch.metrics):
            points = {epoch.epoch: epoch.metrics[name] for epoch in epochs if name in epoch.metrics}
            title = name.replace("_", " ")
            axis = next((shared for shared in SHARED_AXES if title.endswith(shared)), title)
            groups.setdefault(axis, {})[title] = (list(points), list(points.values()))
        caption = f"{stage}: {len(epochs):,} epochs in {sum(epoch.seconds for epoch in epochs):,.1f} s."
        for axis, curves in groups.items():
            chart = charts.lines(curves, "epoch", axis, percent=axis in PERCENT_AXES, small=True)
            legend = charts.legend(list(curves)) if len(curves) > 1 else ()
            pictures.append(Picture(chart, caption + ADVICE.get(axis, ""), legend))
    return Section("Training curves", parts=pictures, dense=True) if pictures else None


def _settings(spec: Spec, model: Model) -> Section:
    # The data's location stays out: an address can hold a secret, and reports get passed around.
    settings = {
        "seed": spec.seed,
        "layers": [layer.settings.model_dump(mode="json") for layer in model.stack.layers],
        "finetune": model.tuned and model.tuned.settings.model_dump(mode="json"),
    }
    return Section("Settings", code=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, width=110))
