"""Work that is repeated in the background, such as renewing a lease."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], object], *, every: float, most_wait: float | None = None) -> Iterator[None]:
    """Call `action` every so many seconds during the block. At its end, wait for any call that is under way."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(most_wait)
