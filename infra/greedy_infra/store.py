"""A content-addressed store over a bucket: what is read is what was written, or it is refused."""

import atexit
import hashlib
import json
import shutil
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ValidationError

from .bucket import FolderBucket, open_bucket, side_by_side
from .disk import can_write, check_writable, explaining_disk_faults
from .keys import Folder, StoreKey
from .retry import ServiceError
from .settings import Settings

FORMAT = 1


class Damaged(RuntimeError):
    """Something that a manifest names is missing, or isn't what was written."""


class Stored(BaseModel, frozen=True):
    """Unknown keys are ignored, so that a later release can add to a format without a new version."""


class Blob(Stored, frozen=True):
    digest: str  # SHA-256
    suffix: str = ""

    @property
    def key(self) -> str:
        return str(StoreKey(Folder.BLOBS, self.digest + self.suffix))

    @classmethod
    def at(cls, uri: str) -> "Blob":
        """The blob that `Store.uri` gave this address for."""
        path = PurePosixPath(uri)
        return cls(digest=path.stem, suffix=path.suffix)


class Tree(Stored, frozen=True):
    """A folder, stored under the digest of its listing."""

    files: dict[str, tuple[str, int]]  # path -> (SHA-256, size)

    @property
    def key(self) -> str:
        return str(StoreKey(Folder.DATASETS, digest_of(self.files)))


class Manifest(Stored, frozen=True):
    """Says that a piece of work is done, and names what it made. Its key is the hash of the work's inputs."""

    kind: ClassVar[str]
    format: int = FORMAT


M = TypeVar("M", bound=Manifest)


def digest_of(document: Any) -> str:
    """The SHA-256 of a JSON document, whatever the order of its keys."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_of(folder: Path) -> Tree:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    with ThreadPoolExecutor() as pool:
        digests = list(pool.map(file_digest, paths))
    files = {}
    for path, digest in zip(paths, digests, strict=True):
        files[path.relative_to(folder).as_posix()] = (digest, path.stat().st_size)
    return Tree(files=files)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bucket = open_bucket(settings.store_uri, settings.retry_seconds)
        self._checked: set[tuple[Path, int, int]] = set()
        self._fetching = threading.Lock()

    def uri(self, item: Blob | Tree) -> str:
        return self.bucket.uri(item.key)

    def put(self, content: bytes, suffix: str = "") -> Blob:
        blob = Blob(digest=hashlib.sha256(content).hexdigest(), suffix=suffix)
        self.bucket.write(blob.key, content)  # even if it is there: that is how a damaged one is mended
        return blob

    def get(self, blob: Blob) -> bytes:
        with suppress(FileNotFoundError):
            content = self.bucket.read(blob.key)
            if hashlib.sha256(content).hexdigest() == blob.digest:
                return content
        raise Damaged(f"{self.uri(blob)} is missing or damaged")

    def put_tree(self, folder: Path) -> Tree:
        """Store a folder, and use it up."""
        if isinstance(self.bucket, FolderBucket):
            check_writable(self.bucket.folder)
        tree = tree_of(folder)
        key = tree.key
        if not isinstance(self.bucket, FolderBucket):
            side_by_side(lambda name: self.bucket.upload(f"{key}/{name}", folder / name), tree.files)
        top = self._local(tree)
        for name in tree.files:
            local = top / name
            local.parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(local)
            self._checked.add(_identity(local))
        return tree

    def get_tree(self, tree: Tree) -> Path:
        """A local folder to read, with every file checked."""
        folder = self._local(tree)
        top = tree.key

        def check(name: str) -> None:
            key = f"{top}/{name}"
            path = folder / name
            with suppress(FileNotFoundError):
                if not isinstance(self.bucket, FolderBucket):
                    self.bucket.download(key, path)
                if file_digest(path) == tree.files[name][0]:
                    self._checked.add(_identity(path))
                    return
                self.bucket.delete(key)  # so that `has` sees it from any machine
            raise Damaged(f"{self.bucket.uri(key)} is missing or damaged")

        with self._fetching, explaining_disk_faults(self._on_disk):
            side_by_side(check, [name for name in tree.files if not self._is_checked(folder / name)])
        return folder

    def _is_checked(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            return _identity(path) in self._checked
        return False

    def has(self, item: Blob | Tree) -> bool:
        """Whether it is whole. A tree in S3 is judged by its listing, and is checked in full by whoever reads it."""
        try:
            if isinstance(item, Blob):
                self.get(item)
            elif isinstance(self.bucket, FolderBucket):
                self.get_tree(item)
            else:
                sizes = {entry.key: entry.size for entry in self.bucket.entries(item.key)}
                return all(sizes.get(f"{item.key}/{name}") == size for name, (_, size) in item.files.items())
        except Damaged:
            return False
        return True

    def find(self, kind: type[M], key: str) -> M | None:
        """The manifest under this key. One that can't be read counts as none."""
        try:
            document = json.loads(self.bucket.read(_manifest_key(kind, key)))
            if document["format"] > FORMAT:
                raise ServiceError(f"{self.bucket.root} was written by a newer release.\nUpgrade greedy-pretrain.")
            return kind.model_validate(document)
        except (FileNotFoundError, ValueError, KeyError, TypeError, ValidationError):
            return None

    def commit(self, key: str, manifest: M) -> M:
        """Write the manifest unless there is one, and return whichever stands.

        The manifest goes last: a reader that finds it can trust that every blob that it names was written.
        """
        if self.bucket.create(_manifest_key(type(manifest), key), manifest.model_dump_json().encode()):
            return manifest
        return self.find(type(manifest), key) or self.replace(key, manifest)

    def replace(self, key: str, manifest: M) -> M:
        self.bucket.write(_manifest_key(type(manifest), key), manifest.model_dump_json().encode())
        return manifest

    def forget(self, kind: type[Manifest], key: str) -> None:
        self.bucket.delete(_manifest_key(kind, key))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder, on the disk that `put_tree` moves files to."""
        with explaining_disk_faults(self._on_disk):
            folder = tempfile.TemporaryDirectory(dir=self._workspace)
        # A fault is explained before the files are removed, while the disk is still as it was.
        with folder, explaining_disk_faults(self._on_disk):
            yield Path(folder.name)

    @property
    def downloads(self) -> Path:
        """Where this machine keeps its copies of users' objects in S3, beside the scratch folders."""
        parent = self._workspace.parent
        return (parent if parent.is_relative_to(self._on_disk) else self._workspace) / "downloads"

    def _local(self, tree: Tree) -> Path:
        root = self.bucket.folder if isinstance(self.bucket, FolderBucket) else self._workspace
        return root / tree.key

    @property
    def _on_disk(self) -> Path:
        """The folder under which this store writes on this machine."""
        return self.bucket.folder if isinstance(self.bucket, FolderBucket) else self.settings.home

    @cached_property
    def _workspace(self) -> Path:
        """This process's own folder, which also holds its copies of trees from S3."""
        parent = self._on_disk / (Folder.STAGING if isinstance(self.bucket, FolderBucket) else "tmp")
        if not self.settings.store:
            self.settings.folder()
        if can_write(parent):
            parent.mkdir(parents=True, exist_ok=True)
            workspace = Path(tempfile.mkdtemp(dir=parent))
        else:  # a read-only home can still predict
            workspace = Path(tempfile.mkdtemp(prefix="greedy-"))
        atexit.register(shutil.rmtree, workspace, ignore_errors=True)
        return workspace


def _manifest_key(kind: type[Manifest], key: str) -> str:
    return str(StoreKey.of_manifest(kind.kind, key))


def _identity(path: Path) -> tuple[Path, int, int]:
    status = path.stat()
    return path, status.st_size, status.st_ctime_ns
