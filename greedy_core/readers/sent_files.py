"""Photos and clips that a program sends to a model in memory, one to a row."""

import base64
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from ..errors import InputError
from .raw import Raw, is_sparse


def one_per_row(raw: Raw) -> Sequence | np.ndarray | None:
    """The rows, if each could be a photo or another file."""
    if isinstance(raw, str | bytes | Image.Image):
        return [raw]
    if isinstance(raw, pd.DataFrame):
        return raw.iloc[:, 0].tolist() if raw.shape[1] == 1 else None
    if isinstance(raw, pd.Series):
        return raw.tolist()
    if is_sparse(raw) or not isinstance(raw, list | tuple | np.ndarray):
        return None
    if isinstance(raw, np.ndarray) and raw.dtype.kind == "S":  # whose items lose the zeros that a file may end in
        return [row.tobytes() for row in np.atleast_1d(raw).reshape(-1, 1)]
    if isinstance(raw, np.ndarray) and (raw.ndim == 0 or raw.shape[1:] == (1,)):
        return raw.ravel().tolist()
    return raw


def file_bytes(sent: str | bytes, name: str) -> bytes:
    """The content of a file that was sent as it is, or in base64."""
    if isinstance(sent, bytes) and not sent.isascii():
        return sent
    try:
        text = sent.decode() if isinstance(sent, bytes) else sent
        code = text.rpartition("base64,")[2].rstrip("\0")  # a data: address has its type in front
        return base64.b64decode("".join(code.split()), validate=True)
    except ValueError:
        if isinstance(sent, bytes):
            return sent
        raise InputError(f"{name} is text, but not base64. Send the file's bytes in base64.") from None


def with_index_of(raw: Raw, rows: np.ndarray) -> Raw:
    """The decoded rows, under any index that the `raw` ones had, since the answers keep it."""
    if isinstance(raw, pd.DataFrame | pd.Series):
        return pd.DataFrame(rows.reshape(len(rows), -1), raw.index)
    return rows
