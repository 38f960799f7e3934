"""Keeping in memory whichever version a reference, such as churn@champion, names at the moment."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

from greedy_core.features.made_up import made_up_rows
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_infra.registry import Version
from greedy_infra.services import Services
from greedy_tasks.versions.registered import load_model

POLL_SECONDS = 1
RETRY_SECONDS = 10  # after a failure, which may have come at the end of a long download
log = logging.getLogger("greedy")


@dataclass(frozen=True)
class Loaded:
    version: Version
    model: Model


class Follower:
    """`current` is replaced whole, so a request that reads it once gets one version's name and answers."""

    def __init__(self, services: Services, reference: str) -> None:
        self.services = services
        self.reference = reference
        self.current = self._load(services.registry.resolve(reference))
        self._last_failure: str | None = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Refresh in the background for as long as the block lasts."""
        stop = Event()

        def follow() -> None:
            while not stop.wait(RETRY_SECONDS if self._last_failure else POLL_SECONDS):
                self.refresh()

        Thread(target=follow, daemon=True).start()  # it may be waiting for the registry when the server ends
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        """Change to the version that the reference names now, if that is another one and it works."""
        serving = self.current.version
        try:
            version = self.services.registry.resolve(self.reference)
            if version.run_id != serving.run_id or version.uri != serving.uri:
                self.current = self._load(version)
                log.info("Now serving %s, in place of %s", version.uri, serving.uri)
        except Exception as error:  # whatever the fault, the version in memory can still answer
            if str(error) != self._last_failure:
                log.warning("Still serving %s, since %s can't be followed: %s", serving.uri, self.reference, error)
            self._last_failure = str(error)
        else:
            self._last_failure = None

    def _load(self, version: Version) -> Loaded:
        """Open the version and have it answer once, which also spares the first request any slow start."""
        model = load_model(self.services, version)
        model.answer(made_up_rows(model.preprocessor, 1), notes=Notes())
        return Loaded(version, model)
