"""Copies a spec's local data to the store, because workers can't see the caller's disk."""

import logging
import os
import re
from itertools import takewhile
from pathlib import Path

from greedy_core.errors import InputError
from greedy_core.spec import Spec
from greedy_infra.fetch import files_under
from greedy_infra.store import digest_of, file_digest, open_store

from .data import fetching

FOLDER = "uploads"
log = logging.getLogger("greedy")


def upload_data(spec: Spec) -> tuple[Spec, dict[str, str]]:
    """The spec as a worker can run it, and where each local location went."""
    root, store = spec.data.root, open_store()
    local = {
        setting: location
        for setting, location in spec.data.locations().items()
        if "://" not in location and ("://" not in root or Path(location).expanduser().is_absolute())
    }
    if local and not store.settings.store:
        raise InputError(
            f"{next(iter(local.values()))} is on this machine, and there is no shared store to upload it to.\n"
            "Set GREEDY_STORE to the one that the workers use."
        )
    with fetching(root) as fetcher:
        found = {location: fetcher(location) for location in local.values()}  # refuse a missing one before any copy
    copies = {location: _upload(Path(root), location, paths) for location, paths in found.items()}
    changes = {setting: copies[location] for setting, location in local.items()}
    if "://" not in root:
        changes["root"] = store.bucket.uri(FOLDER)
    return spec.model_copy(update={"data": spec.data.model_copy(update=changes)}), copies


def _upload(root: Path, location: str, paths: list[Path]) -> str:
    """Names and folders are kept, since they give formats and classes, and a glob stays the same glob."""
    whole = root / Path(location).expanduser()
    if whole.exists():
        base = _plain(whole).parent
    else:
        fixed = takewhile(lambda part: not re.search(r"[*?[]", part), Path(location).expanduser().parts)
        base = _plain(root.joinpath(*fixed))
    files = {_plain(file).relative_to(base).as_posix(): file for file in files_under(paths)}
    if not files:
        raise InputError(f"{whole} holds no files.\nCheck the path, and data.root in a spec.")
    bucket = open_store().bucket
    folder = f"{FOLDER}/{digest_of({name: file_digest(file) for name, file in files.items()})}"
    there = {entry.key for entry in bucket.entries(folder)}
    for name, file in files.items():
        if f"{folder}/{name}" not in there:
            bucket.upload(f"{folder}/{name}", file)
    copy = bucket.uri(f"{folder}/{_plain(whole).relative_to(base).as_posix()}")
    log.info("Uploaded a snapshot of %s to %s, since workers can't see this disk", location, copy)
    return copy


def _plain(path: Path) -> Path:
    """Without `..`, but with links unresolved: a link's own name is the one that the spec means."""
    return Path(os.path.abspath(path))  # noqa: PTH100
