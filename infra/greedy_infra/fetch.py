"""Turns a spec's locations (files, folders and globs; local, S3 or HTTPS) into local files."""

import logging
import os
import re
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import httpx

from greedy_core.errors import InputError
from greedy_core.readers.folders import files_under, matches

from .allow import AllowList
from .keys import Folder
from .retry import patiently
from .settings import Settings
from .store import digest_of, file_digest

if TYPE_CHECKING:
    from .objects import Objects

log = logging.getLogger("greedy")


def redacted(text: str) -> str:
    """The text without the passwords and signatures of any web addresses in it."""
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)


class Fetcher:
    """Call it with a location, absolute or under `root`. What is remote is downloaded into `folder`, once.

    Objects from S3 stay in `downloads` too, from where a later fetcher takes those that haven't changed.
    """

    def __init__(self, settings: Settings, root: str | None, folder: Path, downloads: Path | None = None) -> None:
        self.root = root or "."
        self.folder = folder
        self.downloads = downloads or folder / "downloads"
        self.settings = settings
        self.allowed = AllowList.from_environment(always=[f"{settings.store_uri}/{Folder.UPLOADS}"])
        self._found: dict[str, list[Path]] = {}
        self._listings: dict[str, Objects] = {}
        self._origins: dict[str, str] = {}

    def __call__(self, location: str) -> list[Path]:
        if location not in self._found:
            self._found[location] = self._fetch(location)
        return self._found[location]

    def in_users_terms(self, message: str) -> str:
        """A message about our copies, made into one about the places that they came from."""
        for copy, origin in self._origins.items():
            message = message.replace(copy, origin)
        return message

    def contents(self, location: str) -> list[tuple[str, str]]:
        """Each file's name, and a mark of its content. A name gives a format, an image's class or a partition's column.

        Objects in S3 are known by their listing, so none is fetched for this.
        """
        place = self._place(location)
        if place.startswith("s3://"):
            return self._listed(place).contents()
        paths = self(location)
        top = os.path.commonpath([path.parent for path in paths])
        return [(str(file.relative_to(top)), file_digest(file)) for file in files_under(paths)]

    def _place(self, location: str) -> str:
        path = os.path.expanduser(location)  # noqa: PTH111 (Path would fold the // of an address)
        relative = "://" not in path and not Path(path).is_absolute()
        return f"{self.root.rstrip('/')}/{path.removeprefix('./')}" if relative and "://" in self.root else path

    def _fetch(self, location: str) -> list[Path]:
        place = self._place(location)
        if "://" not in place:
            return self._local(place)
        self.allowed.check(place)
        target = self.folder / digest_of(place)[:12]
        match place.partition("://")[0]:
            case "s3":
                return self._s3(place, target)
            case "https" | "http":
                return [self._web(place, target)]
        raise InputError(f"{redacted(place)}: that kind of address can't be read.\nUse a path, s3:// or https://.")

    def _local(self, location: str) -> list[Path]:
        path = Path(self.root, location)
        self.allowed.check(path)
        # A file's own name may hold brackets.
        found = [path] if path.exists() else sorted(matches(Path(self.root), location, self.allowed.check))
        for file in [*found, *files_under(found, check=self.allowed.check)]:
            self.allowed.check(file)
            if not os.access(file, os.R_OK):
                raise InputError(f"{file} can't be read.\nCheck its permissions, and that it is no broken link.")
        if not found:
            neighbours = [other.name for other in path.parent.glob("*") if self.allowed.allows(other)]
            close = "".join(f' Did you mean "{name}"?' for name in get_close_matches(path.name, neighbours, n=1))
            raise InputError(f"{path}: there is no such file.{close}\nCheck the path, and data.root in a spec.")
        return found

    def _listed(self, place: str) -> "Objects":
        from .objects import Objects  # boto3 is slow to import

        if place not in self._listings:
            self.allowed.check(place)
            self._listings[place] = Objects(place, self.allowed, self.settings.retry_seconds)
        return self._listings[place]

    def _s3(self, place: str, target: Path) -> list[Path]:
        objects = self._listed(place)
        self._origins[str(target)] = objects.bucket.root
        return objects.copy_to(target, self.downloads)

    def _web(self, place: str, target: Path) -> Path:
        shown = redacted(place)

        def download(path: Path) -> None:
            with self.allowed.http_client() as client, client.stream("GET", place) as answer, path.open("wb") as file:
                answer.raise_for_status()
                file.writelines(answer.iter_bytes())

        try:
            path = target / (PurePosixPath(unquote(urlsplit(place).path)).name.lstrip(".") or "data")
            target.mkdir(parents=True, exist_ok=True)
            log.info("Downloading %s", shown)
            seconds = self.settings.retry_seconds
            patiently(lambda: download(path), service=shown, transient=_passing, seconds=seconds)
        except httpx.HTTPStatusError as error:
            status = f"{error.response.status_code} {error.response.reason_phrase}"
            raise InputError(f"{shown}: the server answered {status}.\nCheck the address.") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise InputError(redacted(f"{shown} can't be fetched: {error}\nCheck the address.")) from None
        self._origins[str(path)] = shown
        return path


def _passing(error: Exception) -> bool:
    """A busy server or a broken download is worth another try. A wrong address is not."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (429, 502, 503, 504)
    return isinstance(error, httpx.ReadError | httpx.ReadTimeout)
