"""The bucket contract on S3."""

import io
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import boto3
from boto3.exceptions import RetriesExceededError, S3UploadFailedError
from boto3.s3.transfer import TransferConfig
from botocore import exceptions as aws
from botocore.config import Config

from .background import repeating
from .bucket import TRANSFERS, Bucket, Entry, log
from .keys import Folder, StoreKey
from .retry import ServiceError, patiently

T = TypeVar("T")

LEASE_SECONDS = 30.0  # a lock that isn't renewed for this long has lost its holder
PARTS_ABOVE_BYTES = 64 << 20  # S3 refuses a single request of over 5 GB
_POLL_SECONDS = 0.5
_FREE = b"free"
# These come with status 400 or 404. The first two: the connection stalled or broke. The last: a restart forgot us.
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "NoSuchUpload")


class S3Bucket(Bucket):
    def __init__(self, uri: str, retry_seconds: float) -> None:
        self.root = uri.rstrip("/")
        self.name, _, prefix = self.root.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.retry_seconds = retry_seconds
        retries = {"mode": "standard", "total_max_attempts": 1}
        config = Config(connect_timeout=10, retries=retries, max_pool_connections=4 * TRANSFERS)
        try:
            self.client = boto3.Session().client("s3", config=config)
        except (aws.BotoCoreError, ValueError) as error:  # a bad endpoint is a ValueError
            raise self._misconfigured(error) from None

    def read(self, key: str) -> bytes:
        return self._get(key)[0]

    def write(self, key: str, content: bytes) -> None:
        how = TransferConfig(multipart_threshold=PARTS_ABOVE_BYTES, use_threads=False)
        self._call(
            key, lambda: self.client.upload_fileobj(io.BytesIO(content), self.name, self.prefix + key, Config=how)
        )

    def create(self, key: str, content: bytes) -> bool:
        return self._put(key, content, IfNoneMatch="*") is not None

    def upload(self, key: str, path: Path) -> None:
        self._call(key, lambda: self.client.upload_file(str(path), self.name, self.prefix + key))

    def download(self, key: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._call(key, lambda: self.client.download_file(self.name, self.prefix + key, str(path)))

    def download_listed(self, entry: Entry, path: Path) -> bool:
        """Download an object, and say whether it was still the one that was listed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.size <= PARTS_ABOVE_BYTES:  # one request, where a download in parts first asks for the size
            content, etag = self._get(entry.key)
            path.write_bytes(content)
            return etag == entry.etag
        self.download(entry.key, path)
        head = self._call(entry.key, lambda: self.client.head_object(Bucket=self.name, Key=self.prefix + entry.key))
        return head["ETag"] == entry.etag

    def entries(self, folder: str = "") -> list[Entry]:
        found = self.starting_with(f"{folder.rstrip('/')}/" if folder else "")
        return [entry for entry in found if folder or not Folder.LOCKS.holds(entry.key)]

    def starting_with(self, start: str) -> list[Entry]:
        """The objects whose keys begin with `start`, folder markers aside."""
        pages = self.client.get_paginator("list_objects_v2")
        listed = self._call(start, lambda: list(pages.paginate(Bucket=self.name, Prefix=self.prefix + start)))
        return sorted(
            Entry(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"].timestamp(), item["ETag"])
            for page in listed
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        )

    def delete(self, key: str) -> None:
        self._call(key, lambda: self.client.delete_object(Bucket=self.name, Key=self.prefix + key))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """A lease that its holder keeps rewriting. Waiters watch for changes, so no clocks need agree."""
        key = str(StoreKey(Folder.LOCKS, name))
        holder = uuid.uuid4().hex.encode()

        def replace(content: bytes) -> bool:
            with suppress(FileNotFoundError):
                current, etag = self._get(key)
                return current.startswith(holder) and self._put(key, content, IfMatch=etag) is not None
            return False

        def renew() -> None:
            with suppress(ServiceError):  # the holder's own next call reports it
                replace(holder + uuid.uuid4().bytes)

        self._acquire(name, holder)
        try:
            with repeating(renew, every=LEASE_SECONDS / 6):
                yield
        finally:
            replace(_FREE)

    def _acquire(self, name: str, holder: bytes) -> None:
        key = str(StoreKey(Folder.LOCKS, name))
        last_etag = None
        # Polls are counted, not time, so that an outage doesn't look like a dead holder.
        unchanged_polls = 0
        for poll in count():
            try:
                content, etag = self._get(key)
            except FileNotFoundError:
                if self.create(key, holder):
                    return
            else:
                if content == holder:  # our write went through, though its answer was lost
                    return
                unchanged_polls = unchanged_polls + 1 if etag == last_etag else 0
                last_etag = etag
                abandoned = unchanged_polls * _POLL_SECONDS > LEASE_SECONDS
                if (content == _FREE or abandoned) and self._put(key, holder, IfMatch=etag):
                    return
            time.sleep(_POLL_SECONDS)
            if poll == 3:
                log.info("Waiting for another run that holds %.24s", name)

    def _get(self, key: str) -> tuple[bytes, str]:
        def get() -> tuple[bytes, str]:
            answer = self.client.get_object(Bucket=self.name, Key=self.prefix + key)
            return answer["Body"].read(), answer["ETag"]

        return self._call(key, get)

    def _put(self, key: str, content: bytes, **condition: str) -> str | None:
        """The object's new ETag, or None if the condition didn't hold."""

        def put() -> str | None:
            try:
                answer = self.client.put_object(Bucket=self.name, Key=self.prefix + key, Body=content, **condition)
            except aws.ClientError as error:
                if _status(error) == 412:
                    return None
                raise
            return answer["ETag"]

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
            code = _code(answer)
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError(self.uri(key)) from None
            raise ServiceError(
                f"S3 refused {self.uri(key)}: {code}.\nCheck the bucket's name, AWS_ENDPOINT_URL and the credentials, "
                "and that they have the permissions in docs/operations.md."
            ) from None
        except aws.BotoCoreError as error:  # such as a login that has expired, or a name that no bucket can have
            raise self._misconfigured(error) from None

    def _misconfigured(self, error: Exception) -> ServiceError:
        cause = " ".join(str(error).split()).rstrip(".")
        return ServiceError(
            f"{self.root} can't be reached with these settings: {cause}.\n"
            "Check AWS_PROFILE and the other AWS_ settings, in the environment, .env and ~/.aws."
        )


def _code(error: aws.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _status(error: aws.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _transient(error: BaseException | None) -> bool:
    if isinstance(error, S3UploadFailedError):
        return _transient(error.__context__)
    if isinstance(error, aws.ClientError):
        # 409 means that two conditional writes met.
        return _status(error) >= 500 or _status(error) in (408, 409, 429) or _code(error) in _PASSING_CODES
    return isinstance(error, aws.ConnectionError | aws.HTTPClientError | aws.IncompleteReadError | RetriesExceededError)
