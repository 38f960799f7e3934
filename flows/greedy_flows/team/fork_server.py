"""Starts a worker's flow runs as forks of a process that has imported everything, which saves each run seconds.

    python -m greedy_flows.team.fork_server serve   runs beside the worker, and ends with it
    python -m greedy_flows.team.fork_server start   is what the worker runs in place of `python -m prefect.engine`

`start` stands in for the run: it lends it its environment and output, passes on SIGTERM, takes it along if killed, and
ends as it does. Each run is still a process of its own, so it frees the GPU and its memory, and may crash alone.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

SOCKET_SETTING = "GREEDY_FORKS"  # a path in a folder that only the worker's user may enter
ENGINE = "prefect.engine"
_PRELOADED = (
    "greedy_flows.served",
    "greedy_infra.s3",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "mlflow.pyfunc",
    "prefect.flow_engine",
    "sklearn.ensemble",
    "sklearn.manifold",
)
# Any other setting, such as OMP_NUM_THREADS, may have been read at import, so a run that changes one is not forked.
_READ_BY_EACH_RUN = ("PREFECT_", "GREEDY_", "AWS_")
_SHELLS_OWN = ("_", "SHLVL")
_STREAMS = [0, 1, 2]
_FORKED = b"y"

Request = dict[str, Any]


def start(address: Path) -> NoReturn:
    """Have the run forked, and end as it does. If it can't be forked, become it."""
    with socket.socket(socket.AF_UNIX) as connection:
        if not _ask_for_fork(connection, address):
            os.execv(sys.executable, [sys.executable, "-m", ENGINE])
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the run itself
        signal.signal(signal.SIGTERM, lambda number, _: connection.send(bytes([number])))
        code = int(connection.makefile().read() or 1)
    if code < 0:  # a signal ended it, and the worker says which
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


def _ask_for_fork(connection: socket.socket, address: Path) -> bool:
    request = {"environment": dict(os.environ), "folder": str(Path.cwd())}
    try:
        with chdir(address.parent):  # a socket's path may have only about 100 characters
            connection.connect(address.name)
        socket.send_fds(connection, [b"\0"], _STREAMS)
        connection.sendall(json.dumps(request).encode() + b"\n")
        return connection.recv(1) == _FORKED
    except OSError:
        return False


def serve(address: Path) -> None:
    """Fork a process for each request, for as long as the worker lives. Only in those does this return."""
    worker = os.getppid()
    environment = _read_at_import(dict(os.environ))
    listener = socket.socket(socket.AF_UNIX)
    with chdir(address.parent):
        listener.bind(address.name)
    listener.listen()  # before the imports, so that early requests wait for them
    listener.settimeout(1)
    _preload()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while os.getppid() == worker:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                continue
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            continue
        with connection:
            if os.fork() == 0:
                listener.close()
                _fork_run(connection, environment)
                return
    os._exit(0)


def _preload() -> None:
    from greedy_infra.settings import load_settings

    load_settings()  # MLflow reads some of our defaults as it is imported
    for name in _PRELOADED:
        import_module(name)
    gc.freeze()  # or each fork's collections would touch, and so copy, all of this


def _read_at_import(environment: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_READ_BY_EACH_RUN) and name not in _SHELLS_OWN
    }


def _fork_run(connection: socket.socket, environment: dict[str, str]) -> None:
    """Fork again, and return in the new process. This one stays behind, to see how that ends."""
    _, streams, _, _ = socket.recv_fds(connection, 1, len(_STREAMS))
    with connection.makefile() as lines:
        request = json.loads(lines.readline())
    if _read_at_import(request["environment"]) != environment:
        os._exit(0)
    connection.sendall(_FORKED)
    run = os.fork()
    if run == 0:
        _take_over(request, streams)
        return
    threading.Thread(target=_pass_on_signals, args=(connection, run), daemon=True).start()
    _, status = os.waitpid(run, 0)
    with suppress(OSError):
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(status))
    os._exit(0)


def _pass_on_signals(connection: socket.socket, run: int) -> None:
    with suppress(OSError):
        while number := connection.recv(1):
            os.kill(run, number[0])
    with suppress(ProcessLookupError):
        os.kill(run, signal.SIGKILL)  # the stand-in was killed


def _take_over(request: Request, streams: list[int]) -> None:
    """Make this process what a new one would be, had the worker started it."""
    from prefect.context import refresh_global_settings_context
    from prefect.logging.configuration import setup_logging

    for stream, number in zip(streams, _STREAMS, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    del sys.argv[1:]
    refresh_global_settings_context()
    setup_logging(incremental=False)


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(Path(os.environ[SOCKET_SETTING]))
    serve(Path(os.environ[SOCKET_SETTING]))
    sys.modules.pop(ENGINE, None)  # or runpy would warn that Prefect has imported it
    runpy.run_module(ENGINE, run_name="__main__", alter_sys=True)
