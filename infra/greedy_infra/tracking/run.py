"""What is logged to one MLflow run: parameters, tags, curves and files."""

import hashlib
import logging
import math
import posixpath
import queue
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ..background import repeating

if TYPE_CHECKING:
    from mlflow.entities import Metric

    from greedy_core.training.session import Epoch

    from .tracker import Tracker

log = logging.getLogger("greedy")

_LONGEST_NAME = 250  # MLflow's limit


@dataclass(frozen=True)
class Run:
    tracker: "Tracker"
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
