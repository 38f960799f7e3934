"""Opening MLflow, wherever it is, and making requests that ride out its restart."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock

from ..disk import can_write, explaining_disk_faults
from ..home.migrations import MLFLOW, make_current
from ..home.mlflow_database import HomeDatabase, sqlite_file
from ..retry import ServiceError, patiently
from ..settings import Settings

if TYPE_CHECKING:
    from mlflow import MlflowClient


T = TypeVar("T")


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.remote = settings.tracking_uri.startswith(("http://", "https://"))
        self.home = HomeDatabase(settings.home)
        self.embedded = self.home.is_named_by(settings.tracking_uri)
        self._client: MlflowClient | None = None
        self._connecting = threading.Lock()

    def open(self) -> None:
        """Open MLflow now, so that a fault in it is met before any work starts."""
        self.call(bool)

    @property
    def client(self) -> "MlflowClient":
        """MLflow's own client. Opening it takes seconds, so that waits until one is needed."""
        with self._connecting:
            if self._client is None:
                self._client = self._connect()
            return self._client

    def _connect(self) -> "MlflowClient":
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        # It would print a traceback for each database error that it then raises.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
        try:
            uri = self.ready_uri()
            with self._opening_alone():
                return MlflowClient(uri, uri)
        except MlflowException as error:  # such as a shared database that another release of MLflow wrote
            raise ServiceError(f"MLflow can't be opened.\n{error.message}") from error

    def ready_uri(self) -> str:
        """The URI that MLflow is to open. A SQLite file is first made, or upgraded to suit the installed release."""
        uri = self.settings.tracking_uri
        if self.embedded:
            self.settings.folder()
            return f"sqlite:///{self.home.for_mlflow()}"
        file = sqlite_file(uri)
        if file is None or "?" in uri:  # with options, it may be no file at all
            return uri
        if can_write(file.parent) and can_write(file):
            with explaining_disk_faults(file.parent):
                file.parent.mkdir(parents=True, exist_ok=True)
                make_current(MLFLOW, file)
        return f"sqlite:///{file}"

    @contextmanager
    def _opening_alone(self) -> Iterator[None]:
        """MLflow's first use of a database adds tables or rows to it, and two first uses would race."""
        if self.remote or not self.home.writable:
            yield
            return
        with self.home.explaining_faults(), FileLock(self.settings.folder() / "mlflow.lock"):
            yield

    def check_writable(self) -> None:
        """Call this before a change: a read-only home may be open through a copy, where the change would be lost."""
        if self.embedded:
            self.home.check_writable()

    def call(self, request: Callable[["MlflowClient"], T], *, patient: bool = True) -> T:
        """Make a request that is safe to repeat."""
        client = self.client
        try:
            with self.home.explaining_faults() if self.embedded else nullcontext():
                return patiently(
                    lambda: request(client),
                    service="MLflow",
                    transient=lambda error: patient and self.remote and _is_passing(_status(error)),
                    seconds=self.settings.retry_seconds,
                )
        except Exception as error:
            if _status(error) not in (401, 403):
                raise
            raise ServiceError(
                f"MLflow refused the request ({_status(error)}).\n"
                "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            ) from None

    def ask(self, request: Callable[["MlflowClient"], T], *, unless: tuple[str, ...]) -> T | None:
        """Like `call`, but these error codes mean None."""

        def request_or_none(client: "MlflowClient") -> T | None:
            try:
                return request(client)
            except Exception as error:
                if getattr(error, "error_code", None) in unless:
                    return None
                raise

        return self.call(request_or_none)


def _is_passing(status: int) -> bool:
    return status >= 500 or status == 429


def _status(error: Exception) -> int:
    """The HTTP status behind an error of MLflow's client. No answer at all counts as 503."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    if isinstance(error, RequestException):
        return 503 if error.response is None else error.response.status_code
    return error.get_http_status_code() if isinstance(error, MlflowException) else 0
