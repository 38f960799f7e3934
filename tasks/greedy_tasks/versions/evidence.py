"""Each version's evidence: a sample of its rows, and its out-of-fold predictions. It is in the store, not the model."""

import json
from contextlib import suppress

import numpy as np
import torch

from greedy_core.datasets.prepared import Prepared
from greedy_core.datasets.sample import Sample, choose_rows, most_rows
from greedy_core.evaluation.cross_validation import OutOfFold
from greedy_core.evaluation.promotion.evidence import Evidence
from greedy_core.readers.hashes import array_hashes
from greedy_infra.keys import Folder, StoreKey
from greedy_infra.registry import Version
from greedy_infra.store import Blob, Damaged, Store, Tree

from ..scoring.folds import out_of_fold
from ..stored.data import open_prepared
from ..stored.records import DataRecord, Parts

EVIDENCE_TAG = "greedy.evidence"  # the blob's digest, which also keeps it from `gc`
SUFFIX = ".npz"


def evidence_of(store: Store, parts: Parts) -> Evidence:
    return Evidence.of(open_prepared(store, parts.data), out_of_fold(store, parts.folds) if parts.folds else None)


def keep_evidence(store: Store, evidence: Evidence) -> str:
    """Store it, and return the value of its version's tag."""
    return store.put(evidence.to_bytes(), SUFFIX).digest


def has_evidence(store: Store, version: Version) -> bool:
    return EVIDENCE_TAG in version.tags and store.has(_blob(version))


def kept_evidence(store: Store, version: Version) -> Evidence | None:
    """None if the store no longer has it."""
    with suppress(Damaged):
        if EVIDENCE_TAG in version.tags:
            return Evidence.from_bytes(store.get(_blob(version)))
        return _from_prepared_data(store, version)
    return None


def _blob(version: Version) -> Blob:
    return Blob(digest=version.tags[EVIDENCE_TAG], suffix=SUFFIX)


def _from_prepared_data(store: Store, version: Version) -> Evidence | None:
    """The evidence of a version from before any was kept. Its data stays in the store until `gc` runs."""
    prepared = _prepared_data(store, version)
    if prepared is None or prepared.preprocessor.sequence:  # windows can't be turned back into a table
        return None
    folds = None
    if digest := version.tags.get("greedy.folds"):
        folds = OutOfFold.from_bytes(store.get(Blob(digest=digest, suffix=".safetensors")))
    parts = ("train", "test") if prepared.test else ("train",)
    return Evidence.of(prepared, folds, tuple(_decoded_sample(prepared, part) for part in parts))


def _prepared_data(store: Store, version: Version) -> Prepared | None:
    """The data in the store that has the version's features and labels, if any has."""
    for entry in store.bucket.entries(f"{Folder.MANIFESTS.value}/{DataRecord.kind}"):
        record = store.find(DataRecord, StoreKey.parse(entry.key).digest)
        if record and _digest_of_features(store, record.files) == version.tags.get("greedy.data"):
            prepared = Prepared.open(store.get_tree(record.files))
            if prepared.labels_digest == version.tags.get("greedy.labels"):
                return prepared
    return None


def _digest_of_features(store: Store, files: Tree) -> str | None:
    """Read from the data's manifest alone, since the rest may be large."""
    with suppress(FileNotFoundError):
        return json.loads(store.bucket.read(f"{files.key}/prepared.json"))["digest"]
    return None


def _decoded_sample(prepared: Prepared, part: str) -> Sample:
    """A sample whose rows are decoded from their features. They are known by their content, as their ids are lost."""
    data = prepared.train if part == "train" else prepared.test
    assert data is not None
    written = prepared.written_labels(part)
    labels = written.values.numpy() if written else np.full(data.rows, np.nan, np.float32)
    places = np.arange(data.rows, dtype=np.uint64)
    chosen, typical = choose_rows(places, ~np.isnan(labels), most_rows(data.layout.width))
    positions = np.flatnonzero(chosen)
    features = data.take(torch.from_numpy(positions)).numpy()
    hashes = array_hashes(features)
    return Sample(prepared.preprocessor.inverse(features), positions, hashes, hashes, labels[chosen], typical[chosen])
