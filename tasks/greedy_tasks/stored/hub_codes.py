"""What each published encoder has made of the texts and photos that it has met. A later run encodes only new ones."""

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from greedy_core.learners.base import Layer
from greedy_core.learners.hub import Hub
from greedy_core.learners.hub.memory import Memory
from greedy_core.modalities import modality_of
from greedy_core.model import Model
from greedy_core.stack import Stack
from greedy_core.training.device import choose_device, within_gpu_memory
from greedy_infra.store import Damaged, Store, digest_of

from .data import open_prepared
from .records import Data, DatasetRecord

FILE = "codes.sqlite"
log = logging.getLogger("greedy")


def with_stored_codes(store: Store, layer: Layer) -> Layer:
    """The layer, made to look up any codes that the store has for it."""
    if isinstance(layer, Hub) and (stored := _stored(store, layer)):
        return replace(layer, memory=Memory(stored))
    return layer


def model_with_stored_codes(store: Store, model: Model) -> Model:
    """A registered model, made to look up any codes that the store has for its first layer."""
    if not isinstance(model.stack.embedding, Hub):
        return model
    stack = Stack(tuple(with_stored_codes(store, layer) for layer in model.stack.layers))
    return replace(model, stack=stack, tuned=model.tuned and replace(model.tuned, stack=stack))


def store_new_codes(store: Store, layer: Layer, data: Data) -> Layer:
    """Encode the rows that the layer has never met, test rows included, and give the layer that looks them up."""
    if not isinstance(layer, Hub):
        return layer
    prepared = open_prepared(store, data)
    with store.bucket.lock(_key(layer)), store.scratch() as scratch:
        folder = scratch / "codes"
        folder.mkdir()
        if stored := _stored(store, layer):
            shutil.copyfile(stored, folder / FILE)
        memory = Memory.create(folder / FILE)
        known = memory.count()
        learner = replace(layer, memory=memory, device=choose_device())
        with within_gpu_memory("layer 1", "Choose a smaller model."):
            for rows in filter(None, [prepared.train, prepared.test]):
                for chunk in rows.chunks():
                    learner.encode(chunk)
        new = memory.count() - known
        log.info("layer 1: encoded %s new %s", f"{new:,}", modality_of(layer.layout).noun)
        if new:
            store.replace(_key(layer), DatasetRecord(files=store.put_tree(folder)))
    return with_stored_codes(store, layer)


def _key(layer: Hub) -> str:
    return digest_of({"codes of": " ".join(layer.identity), "version": layer.settings.version})


def _stored(store: Store, layer: Hub) -> Path | None:
    record = store.find(DatasetRecord, _key(layer))
    if record:
        with suppress(Damaged):
            return store.get_tree(record.files) / FILE
    return None
