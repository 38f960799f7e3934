"""The bucket contract on S3."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import boto3
from boto3.exceptions import RetriesExceededError, S3UploadFailedError
from botocore import exceptions as aws
from botocore.config import Config

from .bucket import Bucket, Entry, log
from .retry import ServiceError, patiently
from .settings import load_settings

T = TypeVar("T")

LEASE_SECONDS = 30.0  # a lock that isn't renewed for this long has lost its holder
_FREE = b"free"


class S3Bucket(Bucket):
    def __init__(self, uri: str, retry_seconds: float | None = None) -> None:
        self.root = uri.rstrip("/")
        self.name, _, prefix = self.root.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.retry_seconds = load_settings().retry_seconds if retry_seconds is None else retry_seconds
        config = Config(connect_timeout=10, retries={"mode": "standard", "total_max_attempts": 1})
        self.client = boto3.Session().client("s3", config=config)

    def read(self, key: str) -> bytes:
        return self._get(key)[0]

    def write(self, key: str, content: bytes) -> None:
        self._put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        return self._put(key, content, IfNoneMatch="*") is not None

    def upload(self, key: str, path: Path) -> None:
        self._call(key, lambda: self.client.upload_file(str(path), self.name, self.prefix + key))

    def download(self, key: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._call(key, lambda: self.client.download_file(self.name, self.prefix + key, str(path)))

    def entries(self, folder: str = "") -> list[Entry]:
        found = self.starting_with(f"{folder.rstrip('/')}/" if folder else "")
        return [entry for entry in found if folder or not entry.key.startswith("locks/")]

    def starting_with(self, start: str) -> list[Entry]:
        """The objects whose keys begin with `start`, folder markers aside."""
        pages = self.client.get_paginator("list_objects_v2")
        listed = self._call(start, lambda: list(pages.paginate(Bucket=self.name, Prefix=self.prefix + start)))
        return sorted(
            Entry(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"].timestamp())
            for page in listed
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        )

    def delete(self, key: str) -> None:
        self._call(key, lambda: self.client.delete_object(Bucket=self.name, Key=self.prefix + key))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """A lease that its holder keeps rewriting. Waiters watch for changes, so no clocks need agree."""
        key, holder, released = f"locks/{name}", uuid.uuid4().hex.encode(), threading.Event()

        def replace(content: bytes) -> bool:
            with suppress(FileNotFoundError):
                current, etag = self._get(key)
                return current.startswith(holder) and self._put(key, content, IfMatch=etag) is not None
            return False

        def renew() -> None:
            while not released.wait(LEASE_SECONDS / 6):
                with suppress(ServiceError):  # the holder's own next call reports it
                    replace(holder + uuid.uuid4().bytes)

        self._acquire(key, holder)
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            replace(_FREE)

    def _acquire(self, key: str, holder: bytes) -> None:
        watched, unchanged, waited = None, 0.0, 0.0
        while True:
            try:
                content, etag = self._get(key)
                if content == holder:  # our write went through, though its answer was lost
                    return
                # Polls are counted, not time, so that an outage doesn't look like a dead holder.
                watched, unchanged = etag, unchanged + 0.5 if etag == watched else 0
                if (content == _FREE or unchanged > LEASE_SECONDS) and self._put(key, holder, IfMatch=etag):
                    return
            except FileNotFoundError:
                if self.create(key, holder):
                    return
            time.sleep(0.5)
            if (waited := waited + 0.5) == 2:
                log.info("Waiting for another run that holds %.24s", key.removeprefix("locks/"))

    def _get(self, key: str) -> tuple[bytes, str]:
        def get() -> tuple[bytes, str]:
            answer = self.client.get_object(Bucket=self.name, Key=self.prefix + key)
            return answer["Body"].read(), answer["ETag"]

        return self._call(key, get)

    def _put(self, key: str, content: bytes, **condition: str) -> str | None:
        """The object's new ETag, or None if the condition didn't hold."""

        def put() -> str | None:
            try:
                return self.client.put_object(Bucket=self.name, Key=self.prefix + key, Body=content, **condition)[
                    "ETag"
                ]
            except aws.ClientError as error:
                if _status(error) == 412:
                    return None
                raise

        return self._call(key, put)

    def _call(self, key: str, call: Callable[[], T]) -> T:
        try:
            return patiently(call, service=f"S3 ({self.root})", transient=_transient, seconds=self.retry_seconds)
        except aws.NoCredentialsError:
            raise ServiceError(
                f"There are no credentials for {self.root}.\nSet AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        except (aws.ClientError, S3UploadFailedError) as error:
            answer: Any = error if isinstance(error, aws.ClientError) else error.__context__
            code = answer.response["Error"]["Code"]
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError(self.uri(key)) from None
            raise ServiceError(
                f"S3 refused {self.uri(key)}: {code}.\nCheck the bucket's name, AWS_ENDPOINT_URL and the credentials."
            ) from None


def _status(error: aws.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _transient(error: BaseException | None) -> bool:
    if isinstance(error, S3UploadFailedError):
        return _transient(error.__context__)
    if isinstance(error, aws.ClientError):
        # 409: two conditional writes met. NoSuchUpload: a restart forgot our multipart upload.
        return _status(error) >= 500 or _status(error) in (409, 429) or "NoSuchUpload" in str(error)
    return isinstance(error, aws.ConnectionError | aws.HTTPClientError | aws.IncompleteReadError | RetriesExceededError)
