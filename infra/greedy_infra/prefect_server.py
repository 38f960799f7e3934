"""The Prefect server of embedded mode. Starting one takes seconds, so the commands of one user and home share it.

Prefect's own temporary server would ask for no password, race another command's migration, and never stop if its
command were killed. Ours is found and kept by locks on two files, which the system frees however their holder ends:

    server-ID.json   its address and password. The server holds this for as long as it lives.
    server-ID.users  each process that uses the server holds a share of this. The server stops only when none does.
"""

import fcntl
import json
import os
import secrets
import socket
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import TextIO

import httpx
from filelock import FileLock

from .disk import check_database, explaining_disk_faults
from .home import prefect_process
from .home.migrations import PREFECT, make_current
from .home.prefect_process import DATABASE, can_lock
from .retry import ServiceError
from .settings import Settings
from .store import digest_of, file_digest


class LocalServer:
    """The server that is running for this folder, or else a new one. It stays up until `release`, or our own end."""

    def __init__(self, folder: Path, idle_seconds: float) -> None:
        self.folder = folder
        self.log = folder / "server.log"
        self.process: subprocess.Popen[bytes] | None = None  # if it was we who started it
        with explaining_disk_faults(folder):
            self.log.touch()
            _check_database(folder)
            address_path = folder / f"server-{_identity(folder)}.json"
            self._users = _open_private(address_path.with_suffix(".users"))
            fcntl.flock(self._users, fcntl.LOCK_SH)  # if the server is just stopping, this waits until it has
            with FileLock(folder / "start.lock"), _open_private(address_path) as address_file:
                if can_lock(address_file):
                    self._start(address_file, address_path, idle_seconds)
                address = json.loads(address_path.read_text())
        self.url: str = address["url"]
        self.password: str = address["password"]

    def _start(self, address_file: TextIO, address_path: Path, idle_seconds: float) -> None:
        password = f"greedy:{secrets.token_hex(16)}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
        own = {"PREFECT_HOME": str(self.folder), "PREFECT_SERVER_API_AUTH_STRING": password}
        # Bound here and handed over, so no one can take the port, and early requests wait in its queue.
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log.open("ab") as log:
            address_file.truncate(0)
            json.dump({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/api", "password": password}, address_file)
            address_file.flush()
            descriptors = [listener.fileno(), address_file.fileno()]
            arguments = map(str, [*descriptors, address_path, idle_seconds])
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", prefect_process.__name__, *arguments],
                env=inherited | prefect_process.SETTINGS | own,
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only the command, which can then record how it ended
            )

    def wait(self) -> None:
        """Wait until it answers."""
        try:
            with explaining_disk_faults(self.folder):
                httpx.get(f"{self.url}/health", timeout=300, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            ready_database(self.folder)  # if that is what stopped it, this says why
            raise ServiceError(f"The local Prefect server didn't start.\nIts log is {self.log}.") from None

    def release(self) -> None:
        """Let it stop once it has been idle."""
        self._users.close()


_in_use: dict[Path, LocalServer] = {}


def local_server(settings: Settings) -> LocalServer:
    """A live server for the home. It stays up until this process ends, as Prefect reports to it in the background."""
    folder = settings.folder("prefect")
    server = LocalServer(folder, settings.server_idle_seconds)
    former = _in_use.get(folder)
    _in_use[folder] = server
    if former:
        former.release()
    return server


def ready_database(folder: Path) -> Path:
    """Prefect's database in this folder, which is first made, or upgraded to suit the installed release."""
    with explaining_disk_faults(folder):
        _check_database(folder)
        make_current(PREFECT, folder / DATABASE)
    return folder / DATABASE


def _check_database(folder: Path) -> None:
    check_database(folder / DATABASE, f"Remove the folder {folder}. It holds only the history of flow runs.")


def _identity(folder: Path) -> str:
    """What a server must have in common with us. After a move, a copy or an upgrade, the old one is left to stop."""
    prefect = distribution("prefect")
    libraries = Path(str(prefect.locate_file("")))  # any install changes this folder's time
    return digest_of(
        {
            "folder": str(folder.resolve()),
            "user": os.getuid(),
            "network": [socket.gethostname(), os.path.realpath("/proc/self/ns/net").rpartition("/")[2]],
            "libraries": [str(libraries), libraries.stat().st_mtime_ns, prefect.version],
            "code": file_digest(Path(prefect_process.__file__)),
            "settings": {name: value for name, value in os.environ.items() if name.startswith("PREFECT_SERVER_")},
        }
    )[:16]


def _open_private(path: Path) -> TextIO:
    return open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600))
