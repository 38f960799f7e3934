"""The process that `prefect_server` starts: it serves a home's database until it is idle, or the home is gone."""

import fcntl
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import TextIO

from .migrations import PREFECT, make_current

DATABASE = "prefect.db"
SETTINGS = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # which would import every plug-in all the same
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    # Tasks are recorded in batches, and the server must not stop before a batch does. A fraction would spin.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
_LEAST_IDLE_SECONDS = 1.5  # time for that last batch
_LOOK_SECONDS = 0.25


def can_lock(file: TextIO | int) -> bool:
    """Take the file's lock if no one else has any share of it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Lifetime:
    """Ends this process when it has been idle, or when one of its files is no longer where it was."""

    def __init__(self, address_descriptor: int, address_path: Path, idle_seconds: float) -> None:
        self.address_descriptor = address_descriptor
        self.address_path = address_path
        self.idle_seconds = max(idle_seconds, _LEAST_IDLE_SECONDS)
        self.users = address_path.with_suffix(".users").open("a")
        self.files = {address_path: os.fstat(address_descriptor)}

    def depend_on(self, path: Path) -> None:
        self.files = self.files | {path: path.stat()}

    def watch(self) -> None:
        try:
            self._wait_for_the_end()
        finally:
            os._exit(0)  # SQLite's journal makes this safe, and a graceful stop takes seconds

    def _wait_for_the_end(self) -> None:
        last_used = time.monotonic()
        while all(os.path.samestat(path.stat(), status) for path, status in self.files.items()):
            if not can_lock(self.users):
                last_used = time.monotonic()
            elif time.monotonic() - last_used > self.idle_seconds:
                self.address_path.unlink()  # while new users are held off, so that none finds a server that is going
                return
            else:
                fcntl.flock(self.users, fcntl.LOCK_UN)
            time.sleep(_LOOK_SECONDS)


def _serve(listener: int, lifetime: _Lifetime) -> None:
    threading.Thread(target=lifetime.watch, daemon=True).start()
    folder = Path(os.environ["PREFECT_HOME"])
    os.chdir(folder)  # the command's own folder may be removed, or unmounted, while this runs
    database = folder / DATABASE
    make_current(PREFECT, database)
    lifetime.depend_on(database)

    # Imported only now, since every command imports this file.
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(ephemeral=True), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]), _Lifetime(int(sys.argv[2]), Path(sys.argv[3]), float(sys.argv[4])))
