"""A time by which work must stop. The loops over rows and batches look at it, so no other code need."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    pass


@contextmanager
def until(moment: float) -> Iterator[None]:
    """Work in this block raises OutOfTime soon after that moment, which is in seconds since the epoch."""
    token = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_the_time() -> None:
    if time.time() > _deadline.get():
        raise OutOfTime
