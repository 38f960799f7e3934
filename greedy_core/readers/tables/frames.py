"""What the readers of tables share. A chunk is a DataFrame, indexed by its rows in the file, that knows the file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from .. import limits

STRINGS = pd.StringDtype("pyarrow")


def check_names(names: Sequence[str], file: str) -> None:
    limits.check_columns(len(names), file)
    stripped = pd.Index([name.strip() for name in names])
    if not stripped.is_unique:
        raise InputError(f'{file}: two columns have the same name, "{stripped[stripped.duplicated()][0]}". Rename one.')


def frame_of_batch(batch: pa.RecordBatch, path: Path, first_row: int) -> pd.DataFrame:
    frame = batch.to_pandas(ignore_metadata=True, types_mapper={pa.string(): STRINGS, pa.large_string(): STRINGS}.get)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type in exact and column.null_count:  # as floats, long ids would collide
            frame[name] = column.to_pandas(types_mapper=exact.get)
    frame.index += first_row
    frame.attrs["file"] = path.name
    return frame


def empty_rows(frame: pd.DataFrame) -> np.ndarray:
    """Whether each row has nothing in any cell."""
    empty = np.ones(len(frame), bool)
    for _, column in frame.items():
        if isinstance(column.dtype, pd.StringDtype):
            empty &= column.fillna("").eq("").to_numpy(bool)
        else:
            empty &= column.isna().to_numpy()
        if not empty.any():
            break
    return empty
