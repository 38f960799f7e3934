"""The settings, the store and MLflow, as one object that is opened where work starts and then handed in."""

import threading
from functools import cache

from .home.registry import HomeRegistry
from .registry import Registry
from .settings import Settings, load_settings
from .store import Store
from .tracking import Tracker


class Services:
    """Each part is opened when it is first used, so a command pays only for what it touches."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store: Store | None = None
        self._tracker: Tracker | None = None
        self._opening = threading.Lock()  # a sweep uses one of these from many threads

    def __reduce__(self) -> tuple[type, tuple[Settings]]:
        """Prefect sends a task's arguments to Ray with each shard that the task starts. Connections stay behind."""
        return Services, (self.settings,)

    @property
    def store(self) -> Store:
        with self._opening:
            if self._store is None:
                self._store = Store(self.settings)
            return self._store

    @property
    def tracker(self) -> Tracker:
        with self._opening:
            if self._tracker is None:
                self._tracker = Tracker(self.settings)
            return self._tracker

    @property
    def registry(self) -> Registry:
        kind = HomeRegistry if self.tracker.embedded else Registry
        return kind(self.tracker, self.store)


def open_services() -> Services:
    """The services that the environment names. Call this only where a flow or a command starts."""
    return _services_for(load_settings())


# Calls in one process share their connections, and the datasets that they have downloaded and checked.
_services_for = cache(Services)
