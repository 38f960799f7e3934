"""The store as a build cache: what a job's key is, whether it is done, and how it is done only once."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import safetensors.torch
import torch

from greedy_core.errors import Diverged, InputError
from greedy_core.finetune.base import Tuned, TunerSettings
from greedy_core.learners import load_layer
from greedy_core.learners.base import Layer, LayerSettings
from greedy_core.model import Model
from greedy_core.spec import Spec
from greedy_core.stack import Stack, resolve
from greedy_core.training.session import Epoch, Session, best_device
from greedy_infra.bucket import Bucket
from greedy_infra.settings import load_settings
from greedy_infra.store import Blob, Tree, digest_of, open_store
from greedy_infra.tracking import live_curves

from .data import prepare_data, training_rows
from .records import Data, DatasetRecord, Job, LayerRecord, Trained, dataset_key, encoder_blob

T = TypeVar("T", bound=Trained)
log = logging.getLogger("greedy")


def resolved_layers(spec: Spec, data: Data) -> list[LayerSettings]:
    """Every layer's settings, defaults filled in. This is where a spec that doesn't suit its data is refused."""
    rows = training_rows(data)
    layers = resolve(spec.layers, spec.finetune, rows.features.layout, rows.features.rows)
    for number, layer in enumerate(layers, start=1):
        if layer.needs_labels and not (rows.labels and len(rows.labels.known)):
            raise InputError(f"layer {number} is `{layer.kind}`, which needs labels.\nSet data.target or data.labels.")
    if spec.finetune:
        spec.finetune.check(rows.labels)
    return layers


def tuning_data(spec: Spec, base: Model) -> Data:
    """Prepare the spec's data for fine-tuning a registered model, refusing a spec that doesn't suit it."""
    if spec.finetune is None:
        raise InputError("The spec has no `finetune`.\nAdd one, such as `finetune: {kind: backprop}`.")
    spec.finetune.adapt([layer.settings for layer in base.stack.layers])
    data = prepare_data(spec, base.preprocessor)
    spec.finetune.check(training_rows(data).labels)
    return data


def job_for(settings: LayerSettings | TunerSettings, data: Data, below: tuple[str, ...], seed: int) -> Job:
    return Job(
        data=data,
        below=below,
        settings=settings.model_dump(mode="json"),
        seed=seed,
        version=settings.version,
        # A fine-tuner that doesn't need labels may still use those that there are.
        uses_labels=settings.needs_labels or isinstance(settings, TunerSettings),
    )


def finished(kind: type[T], job: Job) -> T | None:
    """The job's record, if it is done and its weights are whole."""
    store = open_store()
    record = store.find(kind, job.key)
    return record if record and record.inputs == job.inputs and store.has(record.weights) else None


def stored_dataset(data: Data, encoders: tuple[str, ...], seed: int) -> Tree | None:
    store = open_store()
    record = store.find(DatasetRecord, dataset_key(data, encoders, seed))
    return record.files if record and store.has(record.files) else None


def train_once(kind: type[Trained], job: Job, train: Callable[[Session], bytes], run_id: str | None) -> bool:
    """Do the job and store its weights, unless that has been done. Says whether this call did it."""
    store = open_store()
    with store.bucket.lock(job.key):
        if finished(kind, job):
            return False
        if store.find(kind, job.key):
            log.warning("The stored weights are missing or damaged; training them again")
            store.forget(kind, job.key)
        checkpoints = StoredCheckpoints(store.bucket, job.key)
        with live_curves(run_id) as send:
            session = new_session(checkpoints, send)
            try:
                weights = store.put(train(session), ".safetensors")
            except Diverged:
                checkpoints.clear()
                raise
        history = [epoch.model_dump(mode="json") for epoch in session.history]
        # The lock saves work. It is this put-if-absent that keeps one result, should a lease have been lost.
        store.commit(job.key, kind(weights=weights, inputs=job.inputs, history=history, warnings=session.warnings))
        checkpoints.clear()
    return True


def device() -> torch.device:
    wanted = load_settings().device
    if wanted.startswith("cuda") and (torch.device(wanted).index or 0) >= torch.cuda.device_count():
        raise InputError(f"GREEDY_DEVICE is {wanted}, and PyTorch sees no such GPU.\nUnset it, or set it to cpu.")
    return best_device() if wanted == "auto" else torch.device(wanted)


def new_session(checkpoints: "StoredCheckpoints", send: Callable[[Epoch], None]) -> Session:
    def on_epoch(epoch: Epoch) -> None:
        send(epoch)
        figures = "".join(f", {name} {value:.4g}" for name, value in epoch.metrics.items())
        line = f"{epoch.stage}: epoch {epoch.epoch}/{epoch.epochs}{figures} ({epoch.seconds:.2f} s)"
        log.info("%s", line, extra={"epoch": epoch})

    seconds = load_settings().checkpoint_seconds
    return Session(device=device(), checkpoints=checkpoints, checkpoint_seconds=seconds, on_epoch=on_epoch)


@dataclass(frozen=True)
class StoredCheckpoints:
    """One job's checkpoints. Each begins with its SHA-256, and a damaged one counts as none."""

    bucket: Bucket
    job_key: str

    def load(self, stage: str) -> bytes | None:
        with suppress(FileNotFoundError):
            stored = self.bucket.read(self._key(stage))
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return stored[32:]
            log.warning("%s: its checkpoint is damaged; starting again", stage)
        return None

    def save(self, stage: str, content: bytes) -> None:
        self.bucket.write(self._key(stage), hashlib.sha256(content).digest() + content)

    def keys(self) -> list[str]:
        return [entry.key for entry in self.bucket.entries(f"checkpoints/{self.job_key}")]

    def clear(self) -> None:
        for key in self.keys():
            self.bucket.delete(key)

    def _key(self, stage: str) -> str:
        return f"checkpoints/{self.job_key}/{digest_of(stage)[:16]}"


def adopt(layer: Layer) -> LayerRecord:
    """Put a registered model's layer in the store, which may be another than the one that it was trained in."""
    return LayerRecord(weights=open_store().put(layer.to_bytes(), ".safetensors"), inputs={}, history=[], warnings=[])


def load_stack(encoders: tuple[str, ...]) -> Stack:
    return Stack(tuple(load_layer(open_store().get(encoder_blob(digest))) for digest in encoders))


def load_tuned(settings: TunerSettings, stack: Stack, weights: Blob) -> Tuned:
    tensors = safetensors.torch.load(open_store().get(weights))
    classes = int(tensors.pop(_CLASSES))
    return settings.restore(stack, None if classes < 0 else classes, tensors)


def tuned_bytes(tuned: Tuned) -> bytes:
    tensors = {name: tensor.contiguous().clone() for name, tensor in tuned.tensors().items()}
    return safetensors.torch.save(tensors | {_CLASSES: torch.tensor(-1 if tuned.classes is None else tuned.classes)})


_CLASSES = "greedy.classes"
