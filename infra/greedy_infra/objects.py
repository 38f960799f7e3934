"""The objects in S3 that a location names: their listing, and copies that are fetched only when that changes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from greedy_core.errors import InputError

from .allow import AllowList
from .bucket import Entry, side_by_side
from .retry import Outage, ServiceError
from .s3 import S3Bucket
from .store import digest_of

_WILDCARD = re.compile(r"[*?[]")


class Objects:
    """An object, a prefix or a glob, as it was when this was made."""

    def __init__(self, place: str, allowed: AllowList, retry_seconds: float) -> None:
        name, _, key = place.removeprefix("s3://").rstrip("/").partition("/")
        self.place = place
        self.bucket = S3Bucket(f"s3://{name}", retry_seconds)
        self.entries: list[Entry] = []
        self.matches: set[str] = set()  # the keys and the prefixes that the location itself names
        pattern = key.split("/") if key else []
        with _refusal_as_bad_input():
            listed = self.bucket.starting_with(_WILDCARD.split(key)[0])
        for entry in listed:
            parts = entry.key.split("/")
            depth = next((n for n in range(len(parts) + 1) if _matches(parts[:n], pattern)), None)
            if depth is not None and not {"", ".", ".."} & set(parts):  # such a key is no path under a folder
                allowed.check(self.bucket.uri(entry.key))
                self.entries.append(entry)
                self.matches.add("/".join(parts[:depth]))
        if not self.entries:
            raise InputError(f"{place}: there is no such object.\nCheck the key, and data.root in a spec.")

    def contents(self) -> list[tuple[str, str]]:
        """Each object's address, and a mark that changes with its content."""
        return [(self.bucket.uri(entry.key), f"{entry.etag} {entry.size}") for entry in self.entries]

    def copy_to(self, target: Path, downloads: Path) -> list[Path]:
        """Put the objects under `target`, and give the matches there. A link to each stays in `downloads`."""
        kept = downloads / digest_of(self.place)
        kept.mkdir(parents=True, exist_ok=True)
        links = {entry: kept / digest_of([entry.key, entry.etag, entry.size]) for entry in self.entries}
        for stale in set(kept.iterdir()) - set(links.values()):
            stale.unlink(missing_ok=True)

        def copy(entry: Entry) -> None:
            path = target / entry.key
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # there is none yet
                if links[entry].stat().st_size == entry.size:
                    os.link(links[entry], path)
                    return
            if not self.bucket.download_listed(entry, path):
                raise InputError(f"{self.bucket.uri(entry.key)} changed while it was being read.\nRun again.")
            with suppress(OSError):  # another run was quicker, or this disk has no links
                os.link(path, links[entry])

        with _refusal_as_bad_input():
            side_by_side(copy, self.entries)
        return sorted(target / match for match in self.matches)


@contextmanager
def _refusal_as_bad_input() -> Iterator[None]:
    try:
        yield
    except Outage:
        raise
    except ServiceError as error:
        raise InputError(str(error)) from None


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As in a shell: `*` stays within one name, and `**` spans any number of them."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])) and _matches(parts[1:], pattern[1:])
