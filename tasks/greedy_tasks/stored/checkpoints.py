"""A job's checkpoints, kept in the store so that any worker can resume it."""

import hashlib
import logging
from dataclasses import dataclass

from greedy_infra.bucket import Bucket
from greedy_infra.keys import Folder, StoreKey
from greedy_infra.store import digest_of

CHECKSUM_BYTES = 32
log = logging.getLogger("greedy")


@dataclass(frozen=True)
class StoredCheckpoints:
    """Each checkpoint begins with its SHA-256, and a damaged one counts as none."""

    bucket: Bucket
    job_key: str

    def load(self, stage: str) -> bytes | None:
        try:
            stored = self.bucket.read(self._key(stage))
        except FileNotFoundError:
            return None
        content = stored[CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != stored[:CHECKSUM_BYTES]:
            log.warning("%s: its checkpoint is damaged; starting again", stage)
            return None
        return content

    def save(self, stage: str, content: bytes) -> None:
        self.bucket.write(self._key(stage), hashlib.sha256(content).digest() + content)

    def keys(self) -> list[str]:
        return [entry.key for entry in self.bucket.entries(str(self._folder))]

    def clear(self) -> None:
        for key in self.keys():
            self.bucket.delete(key)

    @property
    def _folder(self) -> StoreKey:
        return StoreKey(Folder.CHECKPOINTS, self.job_key)

    def _key(self, stage: str) -> str:
        return str(self._folder / digest_of(stage)[:16])
