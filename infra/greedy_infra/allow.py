"""The data and the models that a spec may read. A spec that reaches a worker is untrusted input."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from greedy_core.errors import InputError
from greedy_core.learners.hub.files import is_folder

from .settings import FLOW_RUN_SETTING

SETTING = "GREEDY_ALLOWED_DATA"
MODELS_SETTING = "GREEDY_ALLOWED_MODELS"


@dataclass(frozen=True)
class AllowList:
    """Folders and `s3://` or `https://` prefixes. `None` allows every place, as on a user's own machine."""

    places: tuple[str, ...] | None = None

    @classmethod
    def from_environment(cls, always: Iterable[str] = ()) -> "AllowList":
        """The list in force in this process. A worker that was given no list allows only `always`."""
        listed = os.environ.get(SETTING)
        on_worker = FLOW_RUN_SETTING in os.environ
        if listed is None and not on_worker:
            return cls()
        return cls((*always, *(place.strip() for place in (listed or "").split(",") if place.strip())))

    def allows(self, location: str | Path) -> bool:
        if self.places is None:
            return True
        parts = _parts(str(location))
        prefixes = filter(None, map(_parts, self.places))
        return parts is not None and any(parts[: len(prefix)] == prefix for prefix in prefixes)

    def check(self, location: str | Path) -> None:
        """Refuse a location outside the list, whether or not it exists. Check a glob, then each of its matches."""
        if not self.allows(location):
            raise InputError(
                f"{_shown(str(location))} is outside the places that workers may read "
                f"({', '.join(map(_shown, self.places or ())) or 'none'}), or leads out of them.\n"
                f"Let `greedy submit` upload the data, or add its place to {SETTING} on the workers."
            )

    def http_client(self, timeout: float = 60) -> httpx.Client:
        """A client that follows redirects, and checks every hop before it connects."""
        return httpx.Client(
            follow_redirects=True,
            timeout=timeout,
            event_hooks={"request": [lambda request: self.check(str(request.url))]},
        )


def check_model(model: str) -> None:
    """Refuse a published model that the list of models leaves out. With no such list, a folder counts as data."""
    listed = [entry.strip() for entry in os.environ.get(MODELS_SETTING, "").split(",") if entry.strip()]
    if is_folder(model):
        folders = AllowList(tuple(filter(os.path.isabs, listed))) if listed else AllowList.from_environment()
        allowed = folders.allows(Path(model).expanduser())
    else:
        allowed = not listed or any(fnmatchcase(model, pattern) for pattern in listed)
    if not allowed:
        raise InputError(
            f"The model {model} is not among those that workers may load ({', '.join(listed) or 'any on the hub'}).\n"
            f"Choose one of those, or add it to {MODELS_SETTING} on the workers."
        )


def _parts(location: str) -> tuple[str, ...] | None:
    """A location as whole names, so that /data doesn't cover /data-private. None when it can't be pinned down."""
    try:
        if "://" not in location:
            return ("", *Path(os.path.realpath(location)).parts)
        scheme, _, rest = location.partition("://")
        if scheme == "s3":  # a key is literal: `?`, `#` and `%` mean nothing in it
            host, _, path = rest.partition("/")
        else:
            url = urlsplit(location)
            scheme, host, path = url.scheme, url.netloc.lower(), unquote(url.path)
    except ValueError:
        return None
    names = [name for name in path.replace("\\", "/").split("/") if name not in ("", ".")]
    # Servers disagree about what `..` means, and some drop what follows a semicolon.
    return None if any(name.partition(";")[0] == ".." for name in names) else (scheme, host, *names)


def _shown(location: str) -> str:
    """A web address can carry a password or a signature, and messages end up in logs."""
    if not location.startswith(("http://", "https://")):
        return location
    scheme, _, rest = location.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
