"""Starting MLflow runs, each in the experiment of its model's name."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..keys import Folder
from ..settings import Settings
from .connection import Connection
from .run import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment


log = logging.getLogger("greedy")


class Tracker(Connection):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._warned_of: set[str] = set()

    @contextmanager
    def run(self, experiment: str, name: str, tags: Mapping[str, str] | None = None) -> Iterator[Run]:
        """A run that ends as its block does."""
        self.check_writable()
        experiment_id = self._experiment(experiment)
        token = uuid.uuid4().hex
        all_tags = {**(tags or {}), "greedy.token": token}
        tried: list[bool] = []

        def create(client: "MlflowClient") -> str:
            if tried:  # after a lost answer, the run may be there already
                made = client.search_runs([experiment_id], f"tags.`greedy.token` = '{token}'")
                if made:
                    return made[0].info.run_id
            tried.append(True)
            return client.create_run(experiment_id, tags=all_tags, run_name=name).info.run_id

        run_id = self.call(create)
        try:
            yield Run(self, run_id, experiment)
        except BaseException as error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            with suppress(Exception):  # one try: the first error is the one to report
                self.call(lambda client: client.set_terminated(run_id, status), patient=False)
            raise
        self.call(lambda client: client.set_terminated(run_id))

    def _experiment(self, name: str) -> str:
        def find(client: "MlflowClient") -> "Experiment | None":
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            return found

        found = self.call(find)
        if found is None:
            place = self._place_for(name)
            self.ask(lambda client: client.create_experiment(name, place), unless=("RESOURCE_ALREADY_EXISTS",))
            return self._experiment(name)
        self._warn_if_unshared(name, found.artifact_location)
        return found.experiment_id

    def _place_for(self, experiment: str) -> str | None:
        """Where a new experiment keeps its files. A server decides for itself, but a database holds no files."""
        if self.remote:
            return None
        store = self.settings.store
        if self.embedded or store is None:
            return (self.home.artifacts / experiment).as_uri()
        root = store if "://" in store else Path(store).as_uri()
        return f"{root}/{Folder.MLFLOW}/{experiment}"

    def _warn_if_unshared(self, experiment: str, place: str) -> None:
        if self.remote or self.embedded or experiment in self._warned_of or not place.startswith("file:"):
            return
        if self.settings.store and place == self._place_for(experiment):
            return
        self._warned_of.add(experiment)
        log.warning(
            "MLFLOW_TRACKING_URI is a database, and the models of %s are kept in %s, which other machines can't read. "
            "To share them, use an MLflow server, or set GREEDY_STORE before a name's first run.",
            experiment,
            place,
        )
