"""Copies a spec's local data to the store, because workers can't see the caller's disk."""

import logging
import os
import re
from itertools import takewhile
from pathlib import Path

from greedy_core.errors import InputError
from greedy_core.readers.folders import files_under
from greedy_core.readers.notes import Notes
from greedy_core.spec import Spec
from greedy_infra.bucket import side_by_side
from greedy_infra.keys import Folder, StoreKey
from greedy_infra.store import Store, digest_of, file_digest

from .stored.data import fetching

log = logging.getLogger("greedy")


def local_locations(spec: Spec) -> dict[str, str]:
    """The data settings that name files on this machine, such as {"train": "train.csv"}."""
    return {
        setting: location
        for setting, location in spec.data.locations().items()
        if "://" not in location and ("://" not in spec.data.root or Path(location).expanduser().is_absolute())
    }


def uploaded_locations(store: Store, spec: Spec) -> dict[str, str]:
    """The data settings that name uploads in the store."""
    uploads = f"{store.bucket.uri(Folder.UPLOADS)}/"
    return {setting: location for setting, location in spec.data.locations().items() if location.startswith(uploads)}


def upload_data(store: Store, spec: Spec) -> tuple[Spec, dict[str, str]]:
    """The spec as a worker can run it, and where each local location went."""
    root = spec.data.root
    local = local_locations(spec)
    if local and not store.settings.store:
        raise InputError(
            f"{next(iter(local.values()))} is on this machine, and there is no shared store to upload it to.\n"
            "Set GREEDY_STORE to the one that the workers use."
        )
    with fetching(store, root) as fetcher:
        found = {location: fetcher(location) for location in local.values()}  # refuse a missing one before any copy
    copies = {location: _upload(store, Path(root), location, paths) for location, paths in found.items()}
    changes = {setting: copies[location] for setting, location in local.items()}
    if "://" not in root:
        changes["root"] = store.bucket.uri(Folder.UPLOADS)
    return spec.model_copy(update={"data": spec.data.model_copy(update=changes)}), copies


def _upload(store: Store, root: Path, location: str, paths: list[Path]) -> str:
    """Copy one location, and return the copy's. Names are kept, since they give formats and classes."""
    whole = root / Path(location).expanduser()
    if whole.exists():
        base = _plain(whole).parent
    else:
        fixed = takewhile(lambda part: not re.search(r"[*?[]", part), Path(location).expanduser().parts)
        base = _plain(root.joinpath(*fixed))
    notes = Notes()
    files = {_plain(file).relative_to(base).as_posix(): file for file in files_under(paths, notes)}
    for note in notes:  # a worker sees only the copy, so it can't say what was left out
        log.warning("%s", note)
    if not files:
        raise InputError(f"{whole} holds no files.\nCheck the path, and data.root in a spec.")
    bucket = store.bucket
    digests = {name: file_digest(file) for name, file in files.items()}
    folder = StoreKey(Folder.UPLOADS, digest_of(digests))
    there = {entry.key for entry in bucket.entries(str(folder))}
    missing = [name for name in files if str(folder / name) not in there]
    side_by_side(lambda name: bucket.upload(str(folder / name), files[name]), missing)
    relative = _plain(whole).relative_to(base).as_posix()  # a glob stays the same glob
    copy = bucket.uri(str(folder / relative))
    log.info("Uploaded a snapshot of %s to %s, since workers can't see this disk", location, copy)
    return copy


def _plain(path: Path) -> Path:
    """The path without `..`. Links stay unresolved: a link's own name is the one that the spec means."""
    return Path(os.path.abspath(path))  # noqa: PTH100
