"""Faults of this machine's disk, each told as one message with its cause and its fix."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from greedy_core.errors import InputError

from .retry import ServiceError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_FULL_BELOW_BYTES = 1 << 20


@contextmanager
def explaining_disk_faults(folder: Path) -> Iterator[None]:
    """Turn a failure that comes from a full disk, or from having no right to write in `folder`, into a ServiceError."""
    try:
        yield
    except (InputError, ServiceError):
        raise
    except Exception as error:
        fault = _fault_behind(error, folder)
        if fault is None:
            raise
        raise fault from error


@contextmanager
def explaining_damage(database: Path, fix: str) -> Iterator[None]:
    """Turn SQLite's complaint about this file, however a library has wrapped it, into a ServiceError."""
    try:
        yield
    except Exception as error:
        for cause in causes(error):
            if _sqlite_code(cause) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise ServiceError(f"{database} is cut short or damaged ({cause}).\n{fix}") from error
        raise


def check_database(database: Path, fix: str) -> None:
    """Refuse a SQLite file that is cut short. SQLite compares its size with its header at the first query."""
    if database.exists():
        with explaining_damage(database, fix), closing(sqlite3.connect(database, timeout=60)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")


def can_write(path: Path) -> bool:
    """Whether this user may write to a file or folder, or create it if it isn't there."""
    return os.access(_nearest(path), os.W_OK)


def check_writable(*paths: Path) -> None:
    for path in paths:
        if not can_write(path):
            raise _unwritable(path, "it is read-only for this user")


def _unwritable(place: Path, cause: object) -> ServiceError:
    return ServiceError(
        f"Can't write to {place}: {cause}.\n"
        "Make it writable, or set GREEDY_HOME to a copy that is. A read-only home can still predict."
    )


def _fault_behind(error: Exception, folder: Path) -> ServiceError | None:
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            return _full(_fullest(folder), os.strerror(cause.errno))
        if isinstance(cause, OSError) and cause.errno in _NOT_ALLOWED and _is_inside(cause.filename, folder):
            return _unwritable(folder, cause.strerror)
        if _sqlite_code(cause) == sqlite3.SQLITE_FULL:
            return _full(_fullest(folder), cause)
        if _sqlite_code(cause) == sqlite3.SQLITE_READONLY:
            return _unwritable(folder, cause)
    # NumPy and the local Prefect server don't pass the system's reason on, so the disk itself is asked.
    if _free_bytes(folder) < _FULL_BELOW_BYTES and can_write(folder):
        return _full(folder, os.strerror(errno.ENOSPC))
    return None


def _full(place: Path, cause: object) -> ServiceError:
    return ServiceError(
        f"The disk that holds {place} is full ({cause}).\n"
        "Free some space, with `greedy gc` for one, or move that folder to a larger disk. Finished layers are kept."
    )


def _fullest(folder: Path) -> Path:
    """A failed write doesn't name its file, which may have been a temporary one on another disk."""
    temporary = Path(tempfile.gettempdir())
    if not can_write(folder):
        return temporary
    if _nearest(folder).stat().st_dev == temporary.stat().st_dev:
        return folder
    return min(folder, temporary, key=_free_bytes)


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest(path)).free


def _nearest(path: Path) -> Path:
    """The path itself, or else the nearest folder above it that exists."""
    return next(place for place in (path, *path.parents) if os.access(place, os.F_OK))


def _is_inside(filename: object, folder: Path) -> bool:
    return isinstance(filename, str | Path) and Path(filename).is_relative_to(folder)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that it was raised from, and so on."""
    while error is not None:
        yield error
        error = error.__cause__


def _sqlite_code(error: BaseException) -> int:
    """SQLite's primary result code, which is the low byte of the extended one. Any other error gives 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
