"""Where a flow's shards of work run: as Prefect tasks, on this machine's cores or on a Ray cluster."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from greedy_core.errors import InputError
from greedy_core.spread import Workers, cores, working_on
from greedy_infra.retry import ServiceError
from greedy_infra.settings import Settings

R = TypeVar("R")


class _Parcel:
    """Holds a task's work or its result until it is taken. Prefect keeps both for the flow's life, and looks inside."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def take(self) -> Any:
        content, self._content = self._content, None
        return content


@task(name="shard", cache_policy=NO_CACHE, persist_result=False)
def _shard(work: _Parcel) -> _Parcel:
    return _Parcel(work.take()())


class _Tasks(Workers):
    """The runner starts with the first shard, so a small run pays nothing for it."""

    def __init__(self, ray_address: str | None, cleanup: ExitStack) -> None:
        self.are_remote = ray_address is not None
        self._ray_address = ray_address
        self._cleanup = cleanup
        self._runner: TaskRunner[Any] | None = None
        self._starting = threading.Lock()  # a sweep has many threads

    def count(self) -> int:
        if not self.are_remote:
            return cores()
        self._started()
        import ray

        return max(1, int(ray.cluster_resources().get("CPU", 1)))

    def start(self, name: str, work: Callable[[], R]) -> Callable[[], R]:
        future = self._started().submit(_shard.with_options(name=name), {"work": _Parcel(work)})
        return lambda: future.result().take()

    def _started(self) -> TaskRunner[Any]:
        with self._starting:
            if self._runner is None:
                self._runner = self._on_ray() if self.are_remote else self._on_threads()
            return self._runner

    def _on_threads(self) -> TaskRunner[Any]:
        return self._cleanup.enter_context(ThreadPoolTaskRunner(cores()))

    def _on_ray(self) -> TaskRunner[Any]:
        try:
            from prefect_ray import RayTaskRunner
        except ImportError:
            raise InputError("GREEDY_RAY_ADDRESS is set, and Ray is missing.\nInstall Greedy's extra `ray`.") from None
        try:
            return self._cleanup.enter_context(RayTaskRunner(self._ray_address, {"log_to_driver": False}))
        except (ConnectionError, ValueError) as error:
            raise ServiceError(
                f"Ray at {self._ray_address} can't be used: {error}\nStart the cluster, or unset GREEDY_RAY_ADDRESS."
            ) from None


@contextmanager
def shards_as_tasks(settings: Settings) -> Iterator[None]:
    with ExitStack() as cleanup, working_on(_Tasks(settings.ray_address, cleanup)):
        yield
