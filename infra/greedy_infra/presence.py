"""Who is using the store. Runs announce themselves, and `gc` removes nothing while one is there."""

import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .bucket import Bucket
from .retry import ServiceError

FOLDER = "running"
RENEW_SECONDS = 15
SILENT_SECONDS = 180  # longer than a run waits for S3 to come back
_LOCK = "gc"


@contextmanager
def using(bucket: Bucket) -> Iterator[None]:
    """Wrap all work that relies on what it has found in the store staying there."""
    key, done = f"{FOLDER}/{uuid.uuid4().hex}", threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(ServiceError):  # the run's own next call reports it
                bucket.write(key, _process(os.getpid()))

    # Each side writes its own mark and then looks for the other's, so they can't miss each other.
    bucket.write(key, _process(os.getpid()))
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        if bucket.entries("collecting"):
            with bucket.lock(_LOCK):
                bucket.delete("collecting/now")  # still there only if `gc` was killed
        yield
    finally:
        done.set()
        renewer.join()
        bucket.delete(key)


@contextmanager
def holding_off_runs(bucket: Bucket) -> Iterator[int]:
    """Make new runs wait until the block ends, and yield how many are under way already."""
    with bucket.lock(_LOCK):
        bucket.write("collecting/now", b"")
        try:
            now = bucket.entries("collecting")[0].modified  # by the store's clock, as the marks are
            yield sum(
                now - mark.modified < SILENT_SECONDS and _alive(bucket, mark.key) for mark in bucket.entries(FOLDER)
            )
        finally:
            bucket.delete("collecting/now")


def _process(pid: int) -> bytes:
    """Containers can share a host name, but not a namespace of process ids."""
    return f"{socket.gethostname()} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]} {pid}".encode()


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
