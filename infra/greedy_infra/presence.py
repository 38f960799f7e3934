"""Who is using the store. Runs announce themselves, and `gc` removes nothing while one is there."""

import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from .background import repeating
from .bucket import Bucket, FolderBucket
from .disk import explaining_disk_faults
from .keys import Folder, StoreKey
from .retry import ServiceError
from .settings import FLOW_RUN_SETTING

RENEW_SECONDS = 15
SILENT_SECONDS = 180  # longer than a run waits for S3 to come back
_LOCK = "gc"
_COLLECTING = str(StoreKey(Folder.COLLECTING, "now"))


@contextmanager
def using(bucket: Bucket) -> Iterator[None]:
    """Wrap all work that relies on what it has found in the store staying there."""
    key = str(StoreKey(Folder.RUNNING, os.environ.get(FLOW_RUN_SETTING, "") + uuid.uuid4().hex))

    def renew() -> None:
        with suppress(ServiceError):  # the run's own next call reports it
            bucket.write(key, _process(os.getpid()))

    # Each side writes its own mark and then looks for the other's, so they can't miss each other.
    bucket.write(key, _process(os.getpid()))
    try:
        with repeating(renew, every=RENEW_SECONDS):
            if bucket.entries(Folder.COLLECTING):
                with bucket.lock(_LOCK):
                    bucket.delete(_COLLECTING)  # still there only if `gc` was killed
            # Any part of a run may be the first to meet a full disk, the local Prefect server included.
            with explaining_disk_faults(bucket.folder) if isinstance(bucket, FolderBucket) else nullcontext():
                yield
    finally:
        bucket.delete(key)


def is_present(bucket: Bucket, flow_run_id: str) -> bool:
    """Say whether a run that a worker started is still at work."""
    own = str(StoreKey(Folder.RUNNING, flow_run_id))
    marks = [mark for mark in bucket.entries(Folder.RUNNING) if mark.key.startswith(own)]
    return any(time.time() - mark.modified < 4 * RENEW_SECONDS and _alive(bucket, mark.key) for mark in marks)


@contextmanager
def holding_off_runs(bucket: Bucket) -> Iterator[int]:
    """Make new runs wait until the block ends, and yield how many are under way already."""
    with bucket.lock(_LOCK):
        bucket.write(_COLLECTING, b"")
        try:
            now = bucket.entries(Folder.COLLECTING)[0].modified  # by the store's clock, as the marks are
            recent = [mark for mark in bucket.entries(Folder.RUNNING) if now - mark.modified < SILENT_SECONDS]
            yield sum(_alive(bucket, mark.key) for mark in recent)
        finally:
            bucket.delete(_COLLECTING)


def _process(pid: int) -> bytes:
    """Name a process. Containers can share a host name, but not a namespace of process ids."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()} {namespace} {pid}".encode()


def _alive(bucket: Bucket, key: str) -> bool:
    """A run on this machine is known to be dead at once. One elsewhere gets the benefit of the doubt."""
    try:
        mark = bucket.read(key)
        pid = int(mark.rpartition(b" ")[2])
        with suppress(PermissionError):
            if os.name == "posix" and mark == _process(pid):
                os.kill(pid, 0)
    except (FileNotFoundError, ProcessLookupError):
        return False
    return True
