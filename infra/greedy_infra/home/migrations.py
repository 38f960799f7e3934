"""Makes and upgrades the SQLite databases of MLflow and Prefect, so that each is always whole.

Both libraries migrate a database in place, and one that is killed on the way can't be opened again. So their own
commands migrate a copy, which then takes the original's place in one step.
"""

import logging
import shutil
import sqlite3
import zlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from ..retry import ServiceError
from ..subprocesses import python_module

log = logging.getLogger("greedy")

_COPY = "copy.db"


@dataclass(frozen=True)
class Library:
    """A library that keeps a database, and the command by which it migrates the file `_COPY`."""

    name: str
    main_table: str  # it has no row until the database has been used
    last_resort: str  # how to go on without the database
    command: tuple[str, ...]
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def package(self) -> str:
        return self.name.lower()


MLFLOW = Library(
    name="MLflow",
    main_table="experiments",
    last_resort=(
        "remove it and run your specs again: their layers are reused, but the versions and their history start afresh."
    ),
    command=("mlflow", "db", "upgrade", f"sqlite:///{_COPY}"),
)
PREFECT = Library(
    name="Prefect",
    main_table="flow",
    last_resort="remove it: it holds only the history of flow runs.",
    command=("prefect", "server", "database", "upgrade", "--yes"),
    settings={"PREFECT_HOME": ".", "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{_COPY}"},
)


def connect(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=60))


def has_table(database: sqlite3.Connection, name: str) -> bool:
    return database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone() is not None


def copy_database(source: Path, target: Path) -> None:
    """Copy a database in one transaction, so that both files may be in use meanwhile."""
    with connect(source) as original, connect(target) as copy:
        original.backup(copy)


def is_current(library: Library, file: Path) -> bool:
    """Say whether the database is as `make_current` left it, with this release of the library."""
    if not file.exists():
        return False
    with connect(file) as database:
        return database.execute("PRAGMA user_version").fetchone()[0] == _stamp(library, database)


def make_current(library: Library, file: Path, shown_as: Path | None = None) -> None:
    """Make the database, or upgrade it after a backup, unless it suits the installed library already."""
    if is_current(library, file):
        return
    prefix = f"{file.name}.migrating-"
    with FileLock(f"{file}.lock"):
        if is_current(library, file):  # another process has seen to it
            return
        for abandoned in file.parent.iterdir():
            if abandoned.name.startswith(prefix):
                shutil.rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(prefix=prefix, dir=file.parent) as folder:
            copy = Path(folder, _COPY)
            if file.exists():
                _upgrade(library, file, copy, shown_as or file)
            else:
                _create(library, file, copy)


def _create(library: Library, file: Path, copy: Path) -> None:
    _migrate(library, copy, file)
    for ending in ("-journal", "-wal", "-shm"):  # those of a database that was removed would be taken for this one's
        Path(f"{file}{ending}").unlink(missing_ok=True)
    copy.rename(file)


def _upgrade(library: Library, file: Path, copy: Path, shown_as: Path) -> None:
    with connect(file) as database:
        database.execute("BEGIN IMMEDIATE")  # what another program wrote meanwhile would be missing from the copy
        before = _revision(database)
        used = _is_used(library, database)
        if used:  # one that was never used may be half made, and is made afresh
            copy_database(file, copy)
        after = _migrate(library, copy, shown_as)
    if used and after != before and file == shown_as:
        backup = file.with_name(f"{file.name}.backup-{datetime.now():%Y%m%d-%H%M%S}")
        copy_database(file, copy.with_name(backup.name))
        copy.with_name(backup.name).rename(backup)
        log.warning("Upgrading %s for %s %s. Its backup is %s.", file, library.name, version(library.package), backup)
    copy_database(copy, file)


def _migrate(library: Library, copy: Path, shown_as: Path) -> str | None:
    """Have the library bring the copy up to date, and return the revision of its schema."""
    output = copy.with_name("output")
    with (
        output.open("wb") as lines,
        python_module(library.command, folder=copy.parent, settings=library.settings, log=lines) as command,
    ):
        failed = command.wait()
    if failed:
        raise _refusal(library, shown_as, output.read_text(errors="replace"))
    with connect(copy) as database:
        database.execute(f"PRAGMA user_version = {_stamp(library, database)}")
        return _revision(database)


def _refusal(library: Library, file: Path, output: str) -> ServiceError:
    installed = f"{library.name} {version(library.package)}"
    if "Can't locate revision" in output:  # Alembic's words for a schema that is newer than it knows
        return ServiceError(
            f"{file} was last opened by a newer release than {installed}, which can't read it.\n"
            f"Run `pip install --upgrade {library.package}`. Or restore it from a backup, or {library.last_resort}"
        )
    errors = [line for line in output.splitlines() if "Error" in line or "Exception" in line]
    cause = errors[-1].strip() if errors else "its command was stopped"
    if not file.exists():
        return ServiceError(f"{installed} couldn't make {file}: {cause}\nCheck the disk's free space, and try again.")
    return ServiceError(
        f"{installed} couldn't upgrade {file}, which is left as it was: {cause}\n"
        f"Check the disk's free space. Or restore it from a backup, or {library.last_resort}"
    )


def _stamp(library: Library, database: sqlite3.Connection) -> int:
    """A number that changes with the installed release, and when another release migrates the database."""
    return zlib.crc32(f"{version(library.package)} {_revision(database)}".encode()) >> 1  # SQLite keeps 31 bits


def _revision(database: sqlite3.Connection) -> str | None:
    if not has_table(database, "alembic_version"):
        return None
    return database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]


def _is_used(library: Library, database: sqlite3.Connection) -> bool:
    if has_table(database, library.main_table):
        return database.execute(f"SELECT 1 FROM {library.main_table}").fetchone() is not None
    return _revision(database) is not None  # a later release may have renamed the table
