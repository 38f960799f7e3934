"""Registered versions: opening one, and using it on new rows."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from greedy_core.datasets.read import read_rows
from greedy_core.datasets.spec import DataSpec
from greedy_core.datasets.spent import SpentLabels
from greedy_core.errors import InputError
from greedy_core.model import Model
from greedy_core.readers.notes import Notes, spread_noting
from greedy_core.readers.raw import Raw, cells_in, in_chunks
from greedy_core.readers.write import save_raw, write_rows
from greedy_core.spread import has_cluster
from greedy_core.training.device import CPU
from greedy_infra.pyfunc import WEIGHTS
from greedy_infra.registry import Version
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_infra.store import Store, digest_of, tree_of

from ..stored.data import fetching

FILES_TAG = "greedy.files"
TRAINED_ROWS = "trained_rows.npy"  # the hashes of every row that shaped a version, among its run's artifacts
SPENT_LABELS = "spent_labels.npz"  # those of the rows whose labels did
log = logging.getLogger("greedy")

Method = Callable[..., pd.DataFrame]  # a model's predict, embed or score


def load_model(services: Services, version: Version) -> Model:
    if FILES_TAG not in version.tags:
        raise InputError(f"{version.uri} was not registered by Greedy.\n`greedy models` lists those that were.")
    with services.store.scratch() as scratch:
        folder = services.registry.download(version, WEIGHTS, scratch)
        if folder is None or digest_of(tree_of(folder).files) != version.tags[FILES_TAG]:
            raise ServiceError(
                f"The files of {version.uri} in MLflow are missing or damaged.\n"
                "Restore them from a backup, or run its spec again."
            )
        return Model.load(folder)


def trained_rows(services: Services, version: Version) -> np.ndarray:
    with services.store.scratch() as scratch:
        path = services.registry.download(version, TRAINED_ROWS, scratch)
        if path is None:
            raise ServiceError(f"{TRAINED_ROWS} of {version.uri} is missing from MLflow.\nRestore it from a backup.")
        return np.load(path)


def spent_labels(services: Services, version: Version) -> SpentLabels | None:
    """The rows whose labels trained the version; None if it had no labels, or is older than this record."""
    with services.store.scratch() as scratch:
        path = services.registry.download(version, SPENT_LABELS, scratch)
        return None if path is None else SpentLabels.load(path)


def data_settings(services: Services, version: Version) -> DataSpec | None:
    """The `data` of the version's spec, if MLflow still has it."""
    with services.store.scratch() as scratch:
        path = services.registry.download(version, "spec.json", scratch)
        return None if path is None else DataSpec.model_validate(json.loads(path.read_bytes())["data"])


def ignored_columns(services: Services, version: Version) -> list[str]:
    """The columns that the version's spec ignored. They are no part of the hashes of its rows."""
    data = data_settings(services, version)
    return data.ignored if data else []


def is_location(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def new_rows(
    store: Store, model: Model, data: Any, labels: Any = None, notes: Notes | None = None, every_row: bool = True
) -> Iterator[tuple[Raw, pd.Series | None]]:
    """Chunks of raw rows with their labels, each from a location or from memory."""
    preprocessor = model.preprocessor
    if not is_location(data):
        data = preprocessor.rows(data, notes)
        if preprocessor.coding.kind == "table":
            data = preprocessor.coding.frame(data)
    with fetching(store) as fetcher:

        def paths(given: Any, name: str) -> list[Path]:
            if is_location(given):
                return fetcher(os.fspath(given))
            return [save_raw(given, fetcher.folder, name, preprocessor.id)]

        label_paths = None if labels is None else paths(labels, "labels")
        yield from read_rows(paths(data, "data"), preprocessor, label_paths, model.target, notes, every_row)


def outputs(
    store: Store, model: Model, method: Method, data: Any, ids: bool = True, in_turn: bool = False
) -> Iterator[pd.DataFrame]:
    """One of the model's methods, applied to the data a chunk at a time. Its notes are logged at the end.

    Chunks are spread over the workers, unless the method must see them `in_turn`, or one GPU does the work.
    """
    notes = Notes()
    chunks: Iterator[Raw]
    if is_location(data):
        chunks = (raw for raw, _ in new_rows(store, model, data, notes=notes))
    else:
        chunks = _in_memory(model, data, notes)
    answer = method if ids else partial(_without_names, model, method)
    takes_every_core = model.stack.is_heavy and not has_cluster()
    if in_turn or takes_every_core or model.stack.runs_on != CPU:
        yield from (answer(raw, notes=notes) for raw in chunks)
    else:
        yield from spread_noting("answer", answer, chunks, notes, cells_in)
    for note in notes:
        log.warning("%s", note)


def _without_names(model: Model, method: Method, raw: Raw, notes: Notes) -> pd.DataFrame:
    frame = method(raw, notes=notes)
    names = model.preprocessor.names_of(raw)
    return frame if names is None else frame.drop(columns=pd.DataFrame(names).columns, errors="ignore")


def write_outputs(store: Store, model: Model, method: Method, data: str, output: Path) -> int:
    """Write `outputs` to a file, and count the rows. A .npy file holds numbers alone, so it gets no ids."""
    refuse_to_overwrite(data, output)
    ids = output.suffix.lower() != ".npy"
    return write_rows(outputs(store, model, method, data, ids), output)


def refuse_to_overwrite(data: Any, output: Path) -> None:
    if is_location(data) and output.exists() and Path(data).exists() and output.samefile(data):
        raise InputError(f"{output} is the input too, and would be overwritten.\nGive -o another name.")


def _in_memory(model: Model, data: Any, notes: Notes) -> Iterator[Raw]:
    raw = model.preprocessor.rows(data, notes)
    if not raw.ndim or not raw.shape[0]:
        raise InputError("The data has no rows.")
    if model.preprocessor.sequence:  # a reading's neighbours may lie anywhere in the table
        yield raw
        return
    is_one_column = raw.ndim == 1 and raw.dtype.kind in "biuf"  # as a file of it would be read
    yield from in_chunks(raw[:, None] if is_one_column else raw)
