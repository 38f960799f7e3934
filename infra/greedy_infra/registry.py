"""MLflow's model registry: versions, aliases, and the line of champions."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from greedy_core.errors import InputError

from .store import Store, digest_of
from .tracking import Run, Tracker

CHAMPION, CHALLENGER = "champion", "challenger"
IDENTITY = "greedy.identity"  # versions of one name never share this tag's value
_FORMER = "greedy.former_champions"
_HISTORY_KEPT = 500
_REFERENCE = re.compile(r"(?:models:/)?(?P<name>\w[\w.-]*)(?:/v?(?P<version>\d{1,9}|latest)|@(?P<alias>[\w-]+))?/?")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    created: datetime
    tags: Mapping[str, str]

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


class Registry:
    def __init__(self, tracker: Tracker, store: Store) -> None:
        self.tracker, self.store = tracker, store

    def names(self) -> list[str]:
        return sorted(model.name for model in self._all("search_registered_models"))

    def versions(self, name: str) -> list[Version]:
        """Oldest first."""
        found = self._all("search_model_versions", filter_string=f"name = '{name}'")
        return sorted(map(_version, found), key=lambda version: version.number)

    def aliases(self, name: str) -> dict[str, int]:
        model = self._model(name)
        return {alias: int(number) for alias, number in model.aliases.items()} if model else {}

    def champion(self, name: str) -> Version | None:
        return self._get(name, self.aliases(name).get(CHAMPION))

    def resolve(self, reference: str) -> Version:
        """NAME (the champion, else the newest), NAME/VERSION, NAME@ALIAS, or any of them after `models:/`."""
        parts = _REFERENCE.fullmatch(reference.strip())
        if not parts:
            raise InputError(f'"{reference}" is not a model.\nWrite NAME, NAME/VERSION, NAME@ALIAS or a models:/ URI.')
        name, wanted, alias = parts.group("name", "version", "alias")
        versions = {version.number: version for version in self.versions(name)}
        if not versions:
            close = "".join(f' Did you mean "{other}"?' for other in get_close_matches(name, self.names(), n=1))
            raise InputError(f'No model is named "{name}".{close}\n`greedy models` lists them.')
        aliases = self.aliases(name)
        aliases["latest"] = max(versions)
        if alias and alias not in aliases:
            raise InputError(f'{name} has no alias "{alias}".\nUse one of: {", ".join(aliases)}.')
        if wanted and wanted.isdecimal():
            number = int(wanted)
        else:
            number = aliases.get(alias or wanted or CHAMPION, aliases["latest"])
        if number not in versions:
            raise InputError(f"{name} has no version {number}.\nIts newest is {max(versions)}.")
        return versions[number]

    def changing(self, name: str) -> AbstractContextManager[None]:
        """MLflow has no compare-and-set, so `add`, `crown` and `step_back` are called under this lock."""
        self.tracker.check_writable()
        return self.store.bucket.lock(f"model-{name}-{digest_of(name)[:8]}")

    def find(self, name: str, identity: str) -> Version | None:
        return self.tracker.call(lambda client: _find(client, name, identity))

    def add(self, name: str, identity: str, run: Run, tags: Mapping[str, str]) -> Version:
        """Register the run's `model` artifact."""
        self.tracker.ask(lambda client: client.create_registered_model(name), unless=("RESOURCE_ALREADY_EXISTS",))
        source = self.tracker.call(lambda client: client.get_run(run.id).info.artifact_uri) + "/model"
        # Each try looks first: the one before may have gone through, and lost its answer.
        return self.tracker.call(
            lambda client: (
                _find(client, name, identity)
                or _version(client.create_model_version(name, source, run.id, {**tags, IDENTITY: identity}))
            )
        )

    def tag(self, version: Version, name: str, value: str) -> None:
        self.tracker.call(lambda client: client.set_model_version_tag(version.name, str(version.number), name, value))

    def point(self, alias: str, version: Version) -> None:
        self.tracker.call(lambda client: client.set_registered_model_alias(version.name, alias, str(version.number)))

    def crown(self, version: Version) -> int | None:
        """Make it the champion, and return the number of the one before."""
        aliases = self.aliases(version.name)
        before = aliases.get(CHAMPION)
        if before != version.number:
            former = self.former_champions(version.name)
            if before:
                former.append(before)
            self._remember(version.name, former)
            self.point(CHAMPION, version)
        if aliases.get(CHALLENGER) == version.number:
            self.tracker.call(lambda client: client.delete_registered_model_alias(version.name, CHALLENGER))
        return before

    def step_back(self, name: str) -> Version:
        """Undo the latest promotion that still stands, and return the champion that it restores."""
        former = self.former_champions(name)
        while former:
            if version := self._get(name, former.pop()):  # one that has been deleted is passed over
                self.point(CHAMPION, version)
                self._remember(name, former)
                return version
        raise InputError(f"{name} has had no earlier champion.\nChoose one with `greedy promote {name}/VERSION`.")

    def former_champions(self, name: str) -> list[int]:
        """Oldest first."""
        model = self._model(name)
        former = [int(number) for number in re.findall(r"\d+", model.tags.get(_FORMER, ""))]
        # A change is two writes. One that was cut short between them leaves the champion at the end of the list.
        while former and str(former[-1]) == str(model.aliases.get(CHAMPION)):
            former.pop()
        return former

    def download(self, version: Version, artifact: str, folder: Path) -> Path | None:
        """A file or folder among the artifacts of the run that registered this version, if it is there."""

        def fetch(client: Any) -> Path | None:
            from mlflow.artifacts import download_artifacts, list_artifacts

            # By address, since the client remembers a run's place by its id, which a copied home shares.
            address = f"{client.get_run(version.run_id).info.artifact_uri}/{artifact}"
            parent, _, name = address.rpartition("/")
            listed = list_artifacts(parent, tracking_uri=client.tracking_uri)
            if name not in (Path(item.path).name for item in listed):
                return None
            return Path(download_artifacts(address, dst_path=str(folder), tracking_uri=client.tracking_uri))

        return self.tracker.call(fetch)

    def _remember(self, name: str, former: list[int]) -> None:
        self.tracker.call(lambda client: client.set_registered_model_tag(name, _FORMER, str(former[-_HISTORY_KEPT:])))

    def _model(self, name: str) -> Any:
        return self.tracker.ask(lambda client: client.get_registered_model(name), unless=("RESOURCE_DOES_NOT_EXIST",))

    def _get(self, name: str, number: int | None) -> Version | None:
        return next((version for version in self.versions(name) if version.number == number), None)

    def _all(self, search: str, page_token: str | None = None, **query: str) -> list[Any]:
        page = self.tracker.call(lambda client: getattr(client, search)(page_token=page_token, **query))
        rest = self._all(search, page.token, **query) if page.token else []
        return [*page, *rest]


def created_at(milliseconds: int) -> datetime:
    """A time as MLflow records it."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _find(client: Any, name: str, identity: str) -> Version | None:
    found = client.search_model_versions(f"name = '{name}' AND tags.`{IDENTITY}` = '{identity}'")
    return _version(found[0]) if found else None


def _version(found: Any) -> Version:
    created = created_at(found.creation_timestamp)
    return Version(found.name, int(found.version), found.run_id, created, dict(found.tags))
