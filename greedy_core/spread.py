"""Work on many chunks of rows, a shard of them at a time, side by side. The results are the same wherever it is done.

By default the workers are threads, since NumPy, Arrow and PyTorch let go of Python's lock. A flow puts one of Prefect's
task runners in their place.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

SHARD_CELLS = 6_000_000  # a shard ends with the chunk that takes it to this many
FEWEST_SHARDS = 3  # less work than this is done on the spot


def cores() -> int:
    """How many this process may use. OMP_NUM_THREADS lowers it, as it does for PyTorch."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(own, int(wanted)) if wanted.isdecimal() and int(wanted) else own


class Workers:
    """This machine's cores, as threads."""

    are_remote = False

    def count(self) -> int:
        return cores()

    def start(self, name: str, work: Callable[[], R]) -> Callable[[], R]:
        """Start the work, and give the function that waits for its result."""
        return _threads(os.getpid()).submit(work).result


THIS_MACHINE = Workers()
_workers = ContextVar("workers", default=THIS_MACHINE)


@contextmanager
def working_on(workers: Workers) -> Iterator[None]:
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def has_cluster() -> bool:
    return _workers.get().are_remote


def spread(
    name: str, function: Callable[[T], R], items: Iterable[T], cells: Callable[[T], int], workers: Workers | None = None
) -> Iterator[R]:
    """The function of each item, in order. Only a shard or so for each worker is held at a time.

    The function may run twice, or on another machine, so it must change nothing and need no file of this one.
    """
    workers = workers or _workers.get()
    if not workers.are_remote and workers.count() == 1:
        yield from map(function, items)
        return
    shards = _shards(items, cells)
    first = deque(islice(shards, FEWEST_SHARDS))
    if len(first) < FEWEST_SHARDS:
        yield from map(function, chain.from_iterable(first))
        return
    most = workers.count()
    waiting: deque[Callable[[], list[R]]] = deque()
    for shard in chain((first.popleft() for _ in range(FEWEST_SHARDS)), shards):
        waiting.append(workers.start(name, partial(_do_shard, function, shard)))
        if len(waiting) > most:
            yield from waiting.popleft()()
    while waiting:
        yield from waiting.popleft()()


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, each made in another thread while the caller works on the one before."""
    items = iter(items)
    yield from islice(items, FEWEST_SHARDS)
    if cores() == 1:
        yield from items
        return
    make = partial(copy_context().run, lambda: list(islice(items, 1)))
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(make)
        while made := coming.result():
            coming = thread.submit(make)
            yield made.pop()


def _shards(items: Iterable[T], cells: Callable[[T], int]) -> Iterator[list[T]]:
    shard = []
    size = 0
    for item in items:
        shard.append(item)
        size += cells(item)
        if size >= SHARD_CELLS:
            yield shard
            shard = []
            size = 0
    if shard:
        yield shard


def _do_shard(function: Callable[[T], R], shard: list[T]) -> list[R]:
    """A worker has one core, so the libraries that it calls must not each ask for all of them."""
    with _openmp().limit(limits=1):  # which holds for this thread alone
        return [function(item) for item in shard]


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(cores(), "greedy")
