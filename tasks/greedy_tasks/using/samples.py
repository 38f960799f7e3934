"""Samples from a registered model."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import field_validator

from greedy_core import generative
from greedy_core.errors import InputError
from greedy_core.generative.source import check_sampling
from greedy_core.model import Model
from greedy_core.readers.write import SUFFIXES, save_raw, write_rows
from greedy_infra.store import Blob, Store, Stored

from ..versions.registered import new_rows

MAX_VALUES = 250_000_000  # samples × features: a gigabyte
MAX_STEPS = 1_000_000
PICTURED = 1024


class Request(Stored, frozen=True):
    model: str
    n: int
    label: str | None = None
    seed: int = 0
    steps: int | None = None
    given: Blob | None = None

    @field_validator("label", mode="before")
    @classmethod
    def _as_written(cls, label: object) -> str | None:
        return None if label is None else str(label)


class Samples(Stored, frozen=True):
    rows: Blob  # .parquet for a table, else .npy
    picture: Blob | None
    notes: tuple[str, ...] = ()  # reasons to doubt the samples


def check(model: Model, request: Request, output: Path | None = None) -> None:
    """Refuse what can't be done, before any work starts."""
    check_sampling([layer.settings for layer in model.stack.layers])
    layout = model.preprocessor.layout
    most = MAX_VALUES // layout.width
    if not 1 <= request.n <= most:
        raise InputError(f"{request.n:,} samples can't be drawn at once.\nAsk for 1 to {most:,}.")
    if request.steps is not None and not 1 <= request.steps <= MAX_STEPS:
        raise InputError(f"A chain can't take {request.steps:,} steps.\nAsk for 1 to {MAX_STEPS:,}.")
    _class_index(model, request.label)
    if output is None:
        return
    suffixes = (*SUFFIXES, ".png") if layout.image else SUFFIXES
    if output.suffix.lower() not in suffixes or output.is_dir():
        raise InputError(f"{output}: this model's samples can't be written there.\nName a file: {', '.join(suffixes)}.")
    if output.suffix.lower() == ".png" and request.n > PICTURED:
        raise InputError(f"A picture holds up to {PICTURED:,} samples.\nAsk for fewer, or write .npy.")


def store_given(store: Store, model: Model, data: Any, n: int) -> Blob:
    """Incomplete rows, as the features to clamp and their mask."""
    parts = [model.preprocessor.given(raw) for raw, _ in new_rows(store, model, data)]
    features, known = (torch.tensor(np.concatenate(arrays)) for arrays in zip(*parts, strict=True))
    if len(features) not in (1, n):
        raise InputError(
            f"There are {len(features):,} given rows for {n:,} samples.\nGive one row, or set -n to match."
        )
    return store.put(safetensors.torch.save({"features": features, "known": known}), ".safetensors")


def draw(store: Store, model: Model, request: Request) -> Samples:
    given = None
    if request.given:
        tensors = safetensors.torch.load(store.get(request.given))
        given = tensors["features"], tensors["known"]
    label = _class_index(model, request.label)
    notes: list[str] = []
    features = generative.sample(
        model, request.n, seed=request.seed, label=label, given=given, steps=request.steps, notes=notes
    )
    rows = model.preprocessor.inverse(features.numpy())
    picture = None
    if image := model.preprocessor.layout.image:
        from greedy_core.drawing.images import image_grid

        picture = store.put(image_grid(features[:PICTURED].reshape(-1, *image).numpy()), ".png")
        if not model.preprocessor.layout.gaussian:  # a pixel is a byte or a float in [0, 1], and these aren't whole
            rows = features.numpy().reshape(rows.shape)
    with store.scratch() as scratch:
        path = save_raw(rows, scratch, "samples")
        return Samples(rows=store.put(path.read_bytes(), path.suffix), picture=picture, notes=tuple(notes))


def write(store: Store, stored: Blob, output: Path) -> None:
    content = store.get(stored)
    if stored.suffix == ".png":
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(content)
        except OSError as error:
            raise InputError(f"{output} can't be written: {error.strerror}.\nChoose another place.") from None
    else:
        read = pd.read_parquet if stored.suffix == ".parquet" else np.load
        write_rows([read(io.BytesIO(content))], output)


def _class_index(model: Model, label: str | None) -> int | None:
    if label is None:
        return None
    if model.target is None:
        raise InputError("This model has no classes to sample for.\nLeave the label out, or fine-tune it on classes.")
    return model.target.index(label)
