"""Stopping a flow run that has been cancelled, along with its jobs.

Prefect tells a run of its cancellation through a connection that doesn't outlast an outage, and tells a run
outside a worker nothing. So every run also looks at its own state, and corrects it if it was taken for dead.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prefect.exceptions import Abort
from prefect.runtime import flow_run

from greedy_infra.settings import Settings

from .liveness import come_back, is_taken_for_dead
from .server import CANCELLED, FINAL, Server, team_server

LOOK_SECONDS = 5.0
WINDING_UP_SECONDS = 45  # how long a run that is stopping waits for Prefect, to tell its jobs
_SIGNAL = signal.SIGURG  # ignored by default, so one that comes late does no harm


class _Stopped(BaseException):
    """Unwinds the flow. Like Ctrl-C, it passes through every `except Exception`."""


@contextmanager
def stoppable(settings: Settings, *, is_job: bool = False) -> Iterator[None]:
    """Run the body of a flow so that cancelling it stops it, and so that it leaves no job behind if it ends early."""
    if not settings.prefect_api_url:  # `cancel` reaches only a team's server
        yield
        return
    run_id = flow_run.id
    parent_id = flow_run.parent_flow_run_id if is_job else None

    def must_stop(server: Server) -> bool:
        run = server.run(run_id)
        if is_taken_for_dead(run):
            come_back(server, run)
        if run["state_type"] in CANCELLED:
            return True
        return parent_id is not None and server.run(parent_id)["state_type"] in CANCELLED

    try:
        with _interrupting_when(must_stop, settings):
            yield
    except BaseException as error:
        stopped = isinstance(error, _Stopped)
        # The first error is the one to report.
        with suppress(Exception), team_server(settings, retry_seconds=WINDING_UP_SECONDS) as server:
            server.cancel_jobs_of(run_id)
            state = server.run(run_id)["state_type"]
            # A parent often hears that its job was cancelled before it hears of its own cancellation.
            stopped = stopped or (isinstance(error, Exception) and state in CANCELLED)
            if stopped and state not in FINAL:
                server.set_state(run_id, "CANCELLED", "The run was cancelled.")
        if stopped:
            raise Abort(f"Flow run {run_id} was cancelled.") from None  # Prefect then proposes no state of its own
        raise


@contextmanager
def _interrupting_when(must_stop: Callable[[Server], bool], settings: Settings) -> Iterator[None]:
    """Raise `_Stopped` in the block once `must_stop` says so, even in the middle of an epoch or of a wait."""
    if threading.current_thread() is not threading.main_thread():  # only the main thread can take a signal
        yield
        return
    done = threading.Event()

    def interrupt(*_: object) -> None:
        if not done.is_set():
            done.set()
            raise _Stopped

    watcher = threading.Thread(target=_watch, args=(must_stop, settings, done), daemon=True)
    previous = signal.signal(_SIGNAL, interrupt)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join(LOOK_SECONDS)  # so that a state which it is setting comes before the run's last one
        signal.signal(_SIGNAL, previous or signal.SIG_DFL)


def _watch(must_stop: Callable[[Server], bool], settings: Settings, done: threading.Event) -> None:
    main = threading.main_thread().ident
    assert main is not None
    with team_server(settings, retry_seconds=0) as server:
        while not done.wait(LOOK_SECONDS):
            try:
                stop = must_stop(server)
            except Exception:  # Prefect is away, and the work can go on without it
                continue
            # A worker that has heard stops the run itself, and its clean-up should not be interrupted.
            if stop and not done.wait(LOOK_SECONDS):
                signal.pthread_kill(main, _SIGNAL)
