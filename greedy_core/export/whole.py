"""The whole graph: a model's preprocessing, its traced network, and its answers."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..anomaly.alarms import Alarms
from ..errors import InputError
from ..features.made_up import made_up_rows
from ..model import Model
from ..readers.raw import listed
from ..task.base import Task
from ..task.multilabel import Multilabel
from . import check
from .arrays import INPUT, array_features
from .graph import STRING, Graph
from .tables import input_name, table_features
from .windows import cut


@dataclass(frozen=True)
class Exported:
    content: bytes  # of the .onnx file
    inputs: list[dict[str, Any]]  # the name, type and shape of each
    outputs: list[dict[str, Any]]
    notes: list[str]


def export(
    model: Model,
    source: str = "",
    *,
    threshold: float | None = None,
    coverage: float | None = None,
    false_alarms: float | None = None,
) -> Exported:
    """Build the model's graph, and check that it answers as the model does. `source` is recorded in the file."""
    _refuse_embeddings(model)
    if false_alarms is not None and not model.raises_alarms:
        raise InputError("Only the graph of a model with the task anomaly raises alarms. Leave out false_alarms.")
    rows = made_up_rows(model.preprocessor, check.ROWS)
    expected = check.answers_of_model(model, rows, threshold, coverage)

    graph = _graph_of(model, threshold, coverage, false_alarms)
    classes = model.target.choices if model.target and model.predicts else ()
    content = graph.finished({"model": source, "classes": json.dumps(classes)}).SerializeToString()
    session = check.open_session(content)
    doubts = check.compare(check.answers_of_graph(session, rows), expected, model.target)
    inputs = [_described(port) for port in session.get_inputs()]
    outputs = [_described(port) for port in session.get_outputs()]
    return Exported(content, inputs, outputs, [*_what_to_feed(model), *doubts])


def _refuse_embeddings(model: Model) -> None:
    embedding = model.stack.embedding
    if embedding is None:
        return
    work = "splits text into pieces" if embedding.layout.texts else "runs a published encoder with its own library"
    raise InputError(
        f"Layer 1 is `{embedding.settings.kind}`, which {work}, and a graph can't hold that.\n"
        "Use `greedy serve`. Or write its codes with `greedy embed --layer 1`, train a model on those, and "
        "export that one: its graph is fed the codes."
    )


def _graph_of(model: Model, threshold: float | None, coverage: float | None, false_alarms: float | None) -> Graph:
    graph = Graph()
    preprocessor = model.preprocessor
    check_units = model.predicts and preprocessor.checks_units and not preprocessor.coding.series
    if preprocessor.coding.kind == "table":
        features = table_features(graph, preprocessor.coding, preprocessor.reading, check_units)
    else:
        features = array_features(graph, preprocessor.coding, check_units)
    of_each_row: slice | Tensor = slice(None)
    if preprocessor.sequence:
        windows = cut(graph, features, preprocessor.sequence, preprocessor.reading)
        features = windows.features
        of_each_row = windows.window_of

    if model.tuned and model.target and model.predicts:
        outputs = model.tuned.predict(features)
        if preprocessor.sequence:
            outputs = outputs[windows.neighbours].mean(dim=1)[of_each_row]
        allowed_miss = None if coverage is None else model.calibrated().allowed_miss(coverage)
        if model.target.classes:
            _add_classes(graph, outputs, model.target, threshold, allowed_miss)
        elif isinstance(model.target, Multilabel):
            _add_tags(graph, outputs, model.target.cut_off(threshold), allowed_miss)
        else:
            _add_values(graph, outputs, model.target, allowed_miss)
    if model.detector and model.raises_alarms:
        _add_alarms(graph, model.detector.score(features)[of_each_row], model.detector.alarms, false_alarms)
    _add(graph, "features", model.network.encode(features)[of_each_row])
    return graph


def _add_classes(
    graph: Graph, probabilities: Tensor, target: Task, threshold: float | None, allowed_miss: float | None
) -> None:
    chosen = probabilities.argmax(dim=1) if threshold is None else (probabilities[:, 1] >= threshold).long()
    classes = np.array(target.classes)
    graph.output(
        "prediction", graph.add("Gather", classes, chosen), STRING if classes.dtype.kind == "U" else classes.dtype
    )
    _add(graph, "probabilities", probabilities)
    if allowed_miss is not None:
        _add(graph, "prediction_set", 1 - probabilities.double() <= allowed_miss)


def _add_tags(graph: Graph, probabilities: Tensor, cut_off: float, allowed_miss: float | None) -> None:
    _add(graph, "prediction", probabilities >= cut_off)
    _add(graph, "probabilities", probabilities)
    if allowed_miss is not None:
        _add(graph, "prediction_set", 1 - probabilities.double() <= allowed_miss)


def _add_values(graph: Graph, outputs: Tensor, target: Task, allowed_miss: float | None) -> None:
    values = outputs[:, 0].double() * target.scale + target.mean
    _add(graph, "prediction", values)
    if allowed_miss is not None:
        _add(graph, "lower", values - allowed_miss)
        _add(graph, "upper", values + allowed_miss)


def _add_alarms(graph: Graph, scores: Tensor, alarms: Alarms, rate: float | None) -> None:
    as_high = (scores[:, None] <= alarms.normal).float().sum(dim=1)
    _add(graph, "anomaly", scores)
    _add(graph, "p_value", (as_high + 1) / (len(alarms.normal) + 1))
    _add(graph, "alarm", scores > alarms.threshold(rate))


def _add(graph: Graph, name: str, values: Tensor) -> None:
    graph.output(name, values, values.dtype, values.shape[1:])


def _described(port: Any) -> dict[str, Any]:
    return {"name": port.name, "type": port.type.removeprefix("tensor(").removesuffix(")"), "shape": port.shape}


def _what_to_feed(model: Model) -> list[str]:
    """Name each part of reading rows that the graph leaves to its caller."""
    preprocessor = model.preprocessor
    coding = preprocessor.coding
    notes = []
    if model.raises_alarms and coding.kind == "table" and not preprocessor.sequence:
        notes.append("A graph scores a new category, or a gap where training had none, as an ordinary value.")
    if coding.series:
        notes.append("A graph refuses a series that has a gap or ends early, and doesn't check its units.")
    if preprocessor.clips and preprocessor.sequence:
        notes.append(
            "A graph can't decode or resample audio. Feed it the columns of the table of frames that "
            "`greedy.load(MODEL).preprocessor.rows([the file's bytes])` gives."
        )
    elif coding.kind == "table":
        dates = [column.name for column in coding.columns if column.type == "date"]
        times = [column.name for column in coding.columns if column.type in ("time", "duration")]
        renamed = [name for name in preprocessor.columns if input_name(name) != name]
        if dates:
            notes.append(f"A graph can't read the names of months. Write {listed(dates)} as 2024-01-31 13:45:00.")
        if times:
            notes.append(f'A graph can\'t read "pm" or "1h 30m". Write {listed(times)} as 13:45:00 or 2 days 13:45:00.')
        notes += [f'An output is named "{name}", so that column\'s input is "{input_name(name)}".' for name in renamed]
    elif preprocessor.photos:
        colours = "RGB" if len(coding.shape) == 3 else "grey"
        notes.append(
            f"A graph can't decode or resize a photo. Feed `{INPUT}` its {colours} pixels from 0 to 255, upright, and "
            f"resized to a height of {coding.shape[0]} and a width of {coding.shape[1]} by Pillow's `resize`. "
            "`greedy.load(MODEL).preprocessor.rows([the file's bytes])` gives exactly those that `predict` uses."
        )
    elif preprocessor.clips:
        notes.append(
            f"A graph can't decode or resample a clip. Feed `{INPUT}` its log-mel frames, which "
            "`greedy.load(MODEL).preprocessor.rows([the file's bytes])` gives."
        )
    return notes
