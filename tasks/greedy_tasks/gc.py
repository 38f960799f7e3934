"""Frees storage. All that it removes can be made again, or is a copy of something that MLflow keeps."""

import math
import re
import time
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from greedy_infra import presence
from greedy_infra.bucket import Entry
from greedy_infra.registry import open_registry
from greedy_infra.store import Blob, Store, Tree, open_store

from .records import DataRecord, DatasetRecord, Json, LayerRecord, ReportRecord, TunedRecord
from .upload import FOLDER as UPLOADS

DAY = 86_400
_RECORDS = {kind.kind: kind for kind in (DataRecord, DatasetRecord, LayerRecord, TunedRecord, ReportRecord)}
# Manifests go first: one must never outlive what it names.
_FOLDERS = ("manifests", "blobs", "datasets", "checkpoints", UPLOADS, "staging", presence.FOLDER)


def collect(dry_run: bool, older_than_days: float, deployed: Callable[[], str] | None) -> Json:
    """`deployed` gives the parameters of every deployment and unfinished run. Without it, uploads are kept."""
    store, notes = open_store(), list[str]()
    with presence.holding_off_runs(store.bucket) as running:
        if running:
            notes.append(f"Runs under way: {running}. They may need anything, so run `greedy gc` again afterwards.")
        cutoff = time.time() - older_than_days * DAY if older_than_days else math.inf
        garbage = [] if running else _garbage(store, cutoff, deployed, notes)
        for entry in () if dry_run else garbage:
            store.bucket.delete(entry.key)
    freed = {folder: sum(entry.size for entry in garbage if _folder(entry) == folder) for folder in _FOLDERS}
    return {
        "dry_run": dry_run,
        "objects": len(garbage),
        "bytes": sum(freed.values()),
        "folders": {folder: size for folder, size in freed.items() if size},
        "running": running,
        "notes": notes,
    }


def _garbage(store: Store, cutoff: float, deployed: Callable[[], str] | None, notes: list[str]) -> list[Entry]:
    entries = [entry for folder in _FOLDERS for entry in store.bucket.entries(folder)]
    registry, settings = open_registry(), store.settings
    versions = [version for name in registry.names() for version in registry.versions(name)]
    needed = _digests(tag for version in versions for tag in version.tags.values())
    if deployed:
        needed |= _digests([deployed()])
    if settings.store and not settings.mlflow_tracking_uri:
        notes.append("MLFLOW_TRACKING_URI is not set, and other registries may use this store, so weights are kept.")
        needed |= _digests(entry.key for entry in entries if _folder(entry) == "blobs")

    kept = set()
    for entry in (entry for entry in entries if _folder(entry) == "manifests"):
        path = PurePosixPath(entry.key)
        if path.parent.name not in _RECORDS:  # it names no file, or is a later release's
            kept.add(entry.key)
            continue
        record = store.find(_RECORDS[path.parent.name], path.stem)
        named = _digests(item.key for _, item in record or () if isinstance(item, Blob | Tree))
        if named and (named <= needed or entry.modified > cutoff):
            kept.add(entry.key)
            needed |= named

    def is_garbage(entry: Entry) -> bool:
        folder = _folder(entry)
        if folder == "manifests":
            return entry.key not in kept
        if folder in ("staging", presence.FOLDER):  # commands that only read keep their scratch files here too
            return entry.modified < min(cutoff, time.time() - DAY)
        if folder == UPLOADS and not deployed:
            return False
        return entry.modified <= cutoff and entry.key.split("/")[1][:64] not in needed

    return list(filter(is_garbage, entries))


def _folder(entry: Entry) -> str:
    return entry.key.partition("/")[0]


def _digests(texts: Iterable[str]) -> set[str]:
    return {digest for text in texts for digest in re.findall(r"[0-9a-f]{64}", text)}
