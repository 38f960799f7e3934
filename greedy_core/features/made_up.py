"""Random rows to try a model on, since it keeps none of its real ones."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from ..randomness import Random
from ..readers.raw import Raw
from .preprocess import Preprocessor
from .sequence import Sequence


def made_up_rows(preprocessor: Preprocessor, count: int) -> Raw:
    """That many rows in the user's own columns and units, or a recording that the model takes. Texts are empty."""
    coding = preprocessor.coding
    sequence = preprocessor.sequence
    if sequence:
        count = sequence.window if sequence.whole else count + sequence.window
    units = coding.layout.model_copy(update={"texts": ()})
    features = np.zeros((count, coding.layout.width), np.float32)
    features[:, : units.width] = units.sample(torch.zeros(count, units.width), Random()).numpy()
    if coding.kind == "table":
        table = coding.inverse(features)
        return table.assign(**_one_recording(sequence, count)) if sequence else table
    values = coding.inverse(features).clip(*coding.span)
    return values.astype(np.uint8) if coding.scaling == "bytes" else values


def _one_recording(sequence: Sequence, count: int) -> dict[str, Any]:
    """The columns that make the rows one recording, at the rate of the training data."""
    columns: dict[str, Any] = {name: "1" for name in (sequence.group, sequence.by) if name}
    if sequence.time:
        seconds = np.arange(count) * sequence.known_paces[0]
        as_typed = {"date": pd.to_datetime, "time": pd.to_timedelta}.get(sequence.time_type)
        columns[sequence.time] = as_typed(seconds, unit="s") if as_typed else seconds
    return columns
