"""Before a graph is handed over, onnxruntime runs it on made-up rows, and its answers are compared with the model's."""

import numpy as np
import onnxruntime
import pandas as pd

from ..errors import InputError
from ..model import Model
from ..readers.notes import Notes
from ..readers.raw import Raw
from ..task.base import Task
from .tables import input_name

ROWS = 32
CLOSE = 1e-4
WRONG = 1e-2  # more than rounding can explain
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}

Answers = dict[str, np.ndarray]  # by the name of the graph's output


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def answers_of_graph(session: onnxruntime.InferenceSession, rows: Raw) -> Answers:
    """Run the graph on an array, or on a table whose cells are typed."""
    feeds = {}
    for port in session.get_inputs():
        cells = rows.rename(columns=input_name)[port.name] if isinstance(rows, pd.DataFrame) else rows
        if port.type == "tensor(string)":
            feeds[port.name] = np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
        else:
            feeds[port.name] = np.asarray(cells.astype(_TYPES[port.type]))
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def answers_of_model(model: Model, rows: Raw, threshold: float | None, coverage: float | None) -> Answers:
    """Those that are numbers. The model refuses a threshold or a coverage that it can't use."""
    answers = {"features": model.embed(rows, notes=Notes()).filter(regex=r"^f\d+$").to_numpy()}
    if model.raises_alarms:
        answers["anomaly"] = model.score(rows, notes=Notes())["anomaly"].to_numpy()
    if model.predicts or threshold is not None or coverage is not None:
        table = model.predict(rows, threshold=threshold, coverage=coverage, notes=Notes())
        assert model.target is not None
        columns = model.target.output_columns
        if model.target.choices:
            answers["probabilities"] = table[columns].to_numpy()
        else:
            answers["prediction"] = table["prediction"].to_numpy()
    return answers


def compare(found: Answers, expected: Answers, target: Task | None) -> list[str]:
    """Give a note for each output that differs in some rows, and refuse one that is far off in most."""
    notes = []
    for name, values in expected.items():
        size = target.scale if target and name == "prediction" else np.abs(values).clip(min=1)
        differences = np.nan_to_num(np.abs(found[name] - values) / size, nan=np.inf)
        by_row = differences.reshape(len(values), -1).max(axis=1)
        if np.median(by_row) > WRONG:
            raise InputError(
                f"The graph's `{name}` differs from the model's by {np.median(by_row):.2g} on made-up rows, so it was "
                "not written. Use `greedy serve` for this model."
            )
        if by_row.max() > CLOSE:
            notes.append(
                f"On {np.count_nonzero(by_row > CLOSE)} of {len(by_row)} made-up rows, the graph's `{name}` differs "
                f"from the model's by up to {by_row.max():.1g}. Compare the two on your own rows."
            )
    return notes
