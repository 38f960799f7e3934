"""Chunks that have been read once, kept so that a later pass needn't parse or decode them again."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from .raw import Raw, is_sparse

MEMORY_BYTES = 64 << 20


class Kept:
    """The first chunks stay in memory. The rest go to a nameless file in `folder`; with no folder, all are let go."""

    def __init__(self, folder: Path | None) -> None:
        self.is_whole = True
        self._folder = folder
        self._in_memory: list[Raw] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []

    def add(self, raw: Raw) -> None:
        if self._bytes <= MEMORY_BYTES:
            self._bytes += _bytes(raw)
        if self._bytes <= MEMORY_BYTES:
            self._in_memory.append(raw)
        elif self._folder is None:
            self._in_memory.clear()
            self.is_whole = False
        else:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._starts.append(self._file.tell())
            pickle.dump(raw, self._file, protocol=5)

    def __iter__(self) -> Iterator[Raw]:
        yield from self._in_memory
        for start in self._starts:
            assert self._file is not None
            self._file.seek(start)
            yield pickle.load(self._file)  # only this process can have written it


def _bytes(raw: Raw) -> int:
    if isinstance(raw, pd.DataFrame):
        return int(raw.memory_usage().sum())
    return 3 * raw.data.nbytes if is_sparse(raw) else np.asarray(raw).nbytes
