"""MLflow runs, through a client that rides out a restart."""

import hashlib
import logging
import math
import posixpath
import queue
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock

from .background import repeating
from .databases import MLFLOW, make_current
from .disk import can_write, explaining_disk_faults
from .home import HomeDatabase, sqlite_file
from .keys import Folder
from .retry import ServiceError, patiently
from .settings import Settings

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, Metric

    from greedy_core.training.session import Epoch

T = TypeVar("T")
log = logging.getLogger("greedy")

_LONGEST_NAME = 250  # MLflow's limit


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.remote = settings.tracking_uri.startswith(("http://", "https://"))
        self.home = HomeDatabase(settings.home)
        self.embedded = self.home.is_named_by(settings.tracking_uri)
        self._warned_of: set[str] = set()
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

    @contextmanager
    def run(self, experiment: str, name: str, tags: Mapping[str, str] | None = None) -> Iterator["Run"]:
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


@dataclass(frozen=True)
class Run:
    tracker: Tracker
    id: str
    experiment: str = ""

    @contextmanager
    def child(self, name: str) -> Iterator["Run"]:
        with self.tracker.run(self.experiment, name, {"mlflow.parentRunId": self.id}) as child:
            yield child

    def record(
        self,
        *,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        from mlflow.entities import Param, RunTag

        named = [Param(_escaped(name), str(value)) for name, value in (params or {}).items()]
        tagged = [RunTag(name, str(value)) for name, value in (tags or {}).items()]
        points = _points(metrics or {}, step=0)
        self.tracker.call(lambda client: client.log_batch(self.id, points, named, tagged))

    def curves(self, history: Iterable["Epoch"]) -> None:
        """Log those epochs that the run doesn't have yet."""
        stages: dict[str, list[Epoch]] = {}
        for epoch in history:
            stages.setdefault(epoch.stage, []).append(epoch)
        for stage, epochs in stages.items():
            self._curve(stage, epochs)

    def _curve(self, stage: str, epochs: list["Epoch"]) -> None:
        # A run's main stage needs no prefix, but a further one, such as "refit", does.
        prefix = "" if re.fullmatch(r"layer \d+|fine-tune", stage) else re.sub(r"\W+", "_", stage) + "/"
        logged = self.tracker.call(lambda client: client.get_metric_history(self.id, f"{prefix}seconds"))
        steps = {point.step for point in logged}
        points = (
            point
            for epoch in epochs
            if epoch.epoch not in steps
            for point in _points({**epoch.metrics, "seconds": epoch.seconds}, epoch.epoch, prefix)
        )
        while batch := list(islice(points, 1000)):  # MLflow's limit
            self.tracker.call(lambda client: client.log_batch(self.id, batch))

    def attach(self, folder: Path) -> None:
        """Log all that is in the folder as artifacts."""
        self.tracker.call(lambda client: client.log_artifacts(self.id, str(folder)))

    def attach_files(self, files: Mapping[str, bytes]) -> None:
        with TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            self.attach(Path(folder))


@contextmanager
def live_curves(run: Run | None, every: float = 10) -> Iterator[Callable[["Epoch"], None]]:
    """Takes epochs as they end, and logs them off the training thread. The run's owner logs any that this misses."""
    waiting: queue.SimpleQueue[Epoch] = queue.SimpleQueue()

    def send() -> None:
        epochs = [waiting.get() for _ in range(waiting.qsize())]
        try:
            if run:
                run.curves(epochs)
        except Exception as error:  # training matters more than watching it
            log.debug("Live curves weren't logged: %s", error)

    with repeating(send, every=every, most_wait=5):
        yield waiting.put


def _points(metrics: Mapping[str, float], step: int, prefix: str = "") -> list["Metric"]:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(prefix + name, value, now, step) for name, value in metrics.items() if math.isfinite(value)]


def _escaped(name: str) -> str:
    """A parameter's name as MLflow accepts it. A character that it refuses becomes its code: `$` is `_x24_`."""
    # MLflow also reads a name as a path, which must be plain and stay inside its folder.
    plain_path = posixpath.normpath(name) == name and not name.startswith((".", "/"))
    refused = r"[^\w.\- :/]" if plain_path else r"[^\w.\- :]|^\."
    escaped = re.sub(refused, lambda match: f"_x{ord(match[0]):X}_", name)
    if len(escaped) <= _LONGEST_NAME:
        return escaped
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return escaped[: _LONGEST_NAME - len(digest)] + digest


def _is_passing(status: int) -> bool:
    return status >= 500 or status == 429


def _status(error: Exception) -> int:
    """The HTTP status behind an error of MLflow's client. No answer at all counts as 503."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    if isinstance(error, RequestException):
        return 503 if error.response is None else error.response.status_code
    return error.get_http_status_code() if isinstance(error, MlflowException) else 0
