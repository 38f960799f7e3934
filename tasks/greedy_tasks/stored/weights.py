"""Layers and fine-tuned weights, to the store and back."""

import safetensors.torch
import torch
from pydantic import TypeAdapter

from greedy_core.finetune import TunerSpec, restore
from greedy_core.finetune.base import Tuned, TunerSettings
from greedy_core.learners import load_layer
from greedy_core.learners.base import Layer
from greedy_core.stack import Stack
from greedy_core.task.base import Task
from greedy_infra.store import Blob, Store

from .hub_codes import with_stored_codes
from .records import LayerRecord, TunedRecord

_CLASSES = "greedy.classes"  # the tensor that holds the number of classes
_NO_CLASSES = -1


def adopt(store: Store, layer: Layer) -> LayerRecord:
    """Put a registered model's layer in the store, which may be another than the one that it was trained in."""
    weights = store.put(layer.to_bytes(), ".safetensors")
    return LayerRecord(weights=weights, inputs={}, history=[], warnings=[])


def load_stack(store: Store, encoders: tuple[str, ...]) -> Stack:
    """The stack of the encoders that have these digests."""
    blobs = [Blob(digest=digest, suffix=".safetensors") for digest in encoders]
    return Stack(tuple(with_stored_codes(store, load_layer(store.get(blob))) for blob in blobs))


def load_tuned(store: Store, settings: TunerSettings, stack: Stack, weights: Blob, task: Task | None) -> Tuned:
    tensors = safetensors.torch.load(store.get(weights))
    classes = int(tensors.pop(_CLASSES))
    return restore(settings, stack, None if classes == _NO_CLASSES else task, tensors)


def tuned_bytes(tuned: Tuned) -> bytes:
    tensors = {name: tensor.contiguous().clone() for name, tensor in tuned.tensors().items()}
    tensors[_CLASSES] = torch.tensor(_NO_CLASSES if tuned.task is None else len(tuned.task.classes))
    return safetensors.torch.save(tensors)


def tuner_of(record: TunedRecord) -> TunerSettings:
    """The settings that it was fine-tuned with, which may lack some of the spec's disturbances."""
    return TypeAdapter(TunerSpec).validate_python(record.inputs["settings"])
