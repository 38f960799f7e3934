"""Frees storage. All that it removes can be made again, or is a copy of something that MLflow keeps."""

import math
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable

from greedy_infra import presence
from greedy_infra.bucket import Entry
from greedy_infra.keys import Folder, StoreKey
from greedy_infra.services import Services
from greedy_infra.store import Blob, Store, Tree

from .records import (
    DataRecord,
    DatasetRecord,
    DetectorRecord,
    FoldsRecord,
    Json,
    LayerRecord,
    ReportRecord,
    TunedRecord,
)

DAY = 86_400
_KINDS = (DataRecord, DatasetRecord, LayerRecord, TunedRecord, FoldsRecord, DetectorRecord, ReportRecord)
_RECORDS = {kind.kind: kind for kind in _KINDS}
_CONTENTS = (Folder.BLOBS, Folder.DATASETS, Folder.CHECKPOINTS)
_SCRATCH = (Folder.STAGING, Folder.RUNNING)


def collect(services: Services, dry_run: bool, older_than_days: float, deployed: Callable[[], str] | None) -> Json:
    """`deployed` gives the parameters of every deployment and unfinished run. Without it, uploads are kept."""
    bucket = services.store.bucket
    notes: list[str] = []
    garbage: list[Entry] = []
    with presence.holding_off_runs(bucket) as running:
        if running:
            notes.append(f"Runs under way: {running}. They may need anything, so run `greedy gc` again afterwards.")
        else:
            cutoff = time.time() - older_than_days * DAY if older_than_days else math.inf
            garbage = _garbage(services, cutoff, deployed, notes)
        if not dry_run:
            for entry in garbage:
                bucket.delete(entry.key)
        if not (dry_run or running or older_than_days):
            shutil.rmtree(services.store.downloads, ignore_errors=True)

    freed = Counter[str]()
    for entry in garbage:
        freed[StoreKey.parse(entry.key).folder.value] += entry.size
    return {
        "dry_run": dry_run,
        "objects": len(garbage),
        "bytes": freed.total(),
        "folders": {folder: size for folder, size in freed.items() if size},
        "running": running,
        "notes": notes,
    }


def _garbage(services: Services, cutoff: float, deployed: Callable[[], str] | None, notes: list[str]) -> list[Entry]:
    """What may go, in the order to remove it. Manifests come first: one must never outlive what it names."""
    store = services.store
    listed = {folder: store.bucket.entries(folder.value) for folder in Folder}
    needed = _needed_by_versions(services)
    if deployed:
        needed |= _digests([deployed()])
    if services.settings.store and not services.settings.mlflow_tracking_uri:
        notes.append("MLFLOW_TRACKING_URI is not set, and other registries may use this store, so weights are kept.")
        needed |= _digests(entry.key for entry in listed[Folder.BLOBS])

    garbage = []
    for entry in listed[Folder.MANIFESTS]:
        key = StoreKey.parse(entry.key)
        if key.manifest_kind not in _RECORDS:  # it names no file, or is a later release's
            continue
        named = _named_by(store, key)
        if named and (named <= needed or entry.modified > cutoff):
            needed |= named
        else:
            garbage.append(entry)

    for folder in (*_CONTENTS, Folder.UPLOADS) if deployed else _CONTENTS:
        old = [entry for entry in listed[folder] if entry.modified <= cutoff]
        garbage += [entry for entry in old if StoreKey.parse(entry.key).digest not in needed]

    # Commands that only read keep scratch files too, and don't announce themselves.
    abandoned = min(cutoff, time.time() - DAY)
    for folder in _SCRATCH:
        garbage += [entry for entry in listed[folder] if entry.modified < abandoned]
    return garbage


def _needed_by_versions(services: Services) -> set[str]:
    registry = services.registry
    versions = [version for name in registry.names() for version in registry.versions(name)]
    return _digests(tag for version in versions for tag in version.tags.values())


def _named_by(store: Store, manifest: StoreKey) -> set[str]:
    """The digests of the files and folders that a manifest names. One that can't be read names none."""
    record = store.find(_RECORDS[manifest.manifest_kind], manifest.digest)
    if record is None:
        return set()
    return _digests(value.key for _, value in record if isinstance(value, Blob | Tree))


def _digests(texts: Iterable[str]) -> set[str]:
    return {digest for text in texts for digest in re.findall(r"[0-9a-f]{64}", text)}
