"""The storage back end: named objects, in a folder or in S3, under one contract."""

import io
import logging
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from .disk import explaining_disk_faults
from .keys import Folder

T = TypeVar("T")
R = TypeVar("R")
TRANSFERS = 16
log = logging.getLogger("greedy")


class Entry(NamedTuple):
    key: str
    size: int
    modified: float  # seconds since the epoch
    etag: str = ""  # in S3, it changes with the content


def side_by_side(transfer: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Make many transfers at once, since each spends most of its time waiting. The first failure ends the rest."""
    with ThreadPoolExecutor(TRANSFERS) as threads:
        return list(threads.map(transfer, items))


class Bucket(ABC):
    """Keys are paths with forward slashes. A reader sees a whole object or none; a missing one is FileNotFoundError."""

    root: str

    def uri(self, key: str) -> str:
        return f"{self.root}/{key}"

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Write only if there is no such object, and say whether this call did."""

    @abstractmethod
    def upload(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def download(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def entries(self, folder: str = "") -> list[Entry]:
        """Every object under `folder`, at any depth, in order of key."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove an object, if it is there."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Exclude everyone else who uses this bucket. A holder that is killed loses the lock."""


class FolderBucket(Bucket):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = str(folder)

    def read(self, key: str) -> bytes:
        return (self.folder / key).read_bytes()

    def write(self, key: str, content: bytes) -> None:
        with self._staged(key, io.BytesIO(content)) as staged:
            staged.replace(self.folder / key)

    def create(self, key: str, content: bytes) -> bool:
        with self._staged(key, io.BytesIO(content)) as staged, suppress(FileExistsError):
            os.link(staged, self.folder / key)  # unlike a rename, this never replaces
            return True
        return False

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source, self._staged(key, source) as staged:
            staged.replace(self.folder / key)

    def download(self, key: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.folder / key, path)

    def entries(self, folder: str = "") -> list[Entry]:
        found = []
        for parent, _, names in os.walk(self.folder / folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # deleted since it was listed
                    status = path.stat()
                    found.append(Entry(path.relative_to(self.folder).as_posix(), status.st_size, status.st_mtime))
        return sorted(entry for entry in found if folder or not Folder.LOCKS.holds(entry.key))

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)
        with suppress(OSError):
            if key.count("/") > 1:  # as in S3, a folder goes with its last object
                (self.folder / key).parent.rmdir()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        lock = FileLock(self.folder / Folder.LOCKS / name)
        with explaining_disk_faults(self.folder):
            try:
                lock.acquire(timeout=2)
            except Timeout:
                log.info("Waiting for another run that holds %.24s", name)
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _staged(self, key: str, source: BinaryIO) -> Iterator[Path]:
        """A complete copy on the same disk, but outside the folders that readers list."""
        staged = self.folder / Folder.STAGING / uuid.uuid4().hex
        with explaining_disk_faults(self.folder):
            staged.parent.mkdir(parents=True, exist_ok=True)
            try:
                with staged.open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
                (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
                yield staged
            finally:
                staged.unlink(missing_ok=True)


def open_bucket(uri: str, retry_seconds: float) -> Bucket:
    """A folder, or s3://bucket/prefix."""
    if not uri.startswith("s3://"):
        return FolderBucket(Path(uri))
    from .s3 import S3Bucket

    return S3Bucket(uri, retry_seconds)
