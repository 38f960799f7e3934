"""The home's own MLflow database, which stays usable when the home is moved, copied or made read-only.

MLflow records where each run's files are as an absolute path. So after a move those paths are rewritten.
"""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..disk import can_write, check_database, check_writable, explaining_damage, explaining_disk_faults
from ..retry import ServiceError
from .migrations import MLFLOW, connect, copy_database, has_table, is_current, make_current

# Table, column, and which of its rows may hold a place in the home. Users' own tags are not ours to change.
_PLACES = (
    ("experiments", "artifact_location", "TRUE"),
    ("runs", "artifact_uri", "TRUE"),
    ("logged_models", "artifact_location", "TRUE"),
    ("model_versions", "source", "TRUE"),
    ("model_versions", "storage_location", "TRUE"),
    ("tags", "value", "key LIKE 'greedy.%'"),
    ("model_version_tags", "value", "key LIKE 'greedy.%'"),
)
_DAMAGE_FIX = f"Restore it from a backup. Or {MLFLOW.last_resort}"


class HomeDatabase:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.file = home / "mlflow.db"
        self.artifacts = home / "mlflow"

    def is_named_by(self, uri: str) -> bool:
        """Whether a tracking URI is this database, however the path in it is spelled."""
        return sqlite_file(uri) == self.file.resolve()

    @property
    def writable(self) -> bool:
        return can_write(self.home) and can_write(self.file)

    def check_writable(self) -> None:
        check_writable(self.home, self.file)

    def for_mlflow(self) -> Path:
        """The database for MLflow to open: its schema is the installed release's, and its paths lead into this home."""
        with self.explaining_faults():
            file = self._prepare()
            if not self.writable and not is_current(MLFLOW, file):
                file = self._temporary_copy
            make_current(MLFLOW, file, shown_as=self.file)
            return file

    def query(self, statement: str, *parameters: str) -> list[Any]:
        """The rows that a SELECT finds. There are none in a database that MLflow has yet to make."""
        if not self.file.exists():
            return []
        with self.explaining_faults(), connect(self._prepare()) as database:
            if not has_table(database, "registered_model_aliases"):  # the youngest of those that we read
                return []
            return database.execute(statement, parameters).fetchall()

    @contextmanager
    def explaining_faults(self) -> Iterator[None]:
        with explaining_disk_faults(self.home), explaining_damage(self.file, _DAMAGE_FIX):
            yield

    def _prepare(self) -> Path:
        """Check the database and bring its paths up to date. In a read-only home, that is done to a copy."""
        if not self.file.exists():
            self.check_writable()
            return self.file
        # To SQLite an empty file is a new database, and every model would be gone without a word.
        if self.file.stat().st_size == 0 and self.artifacts.exists():
            raise ServiceError(f"{self.file} is cut short or damaged (it is empty).\n{_DAMAGE_FIX}")
        check_database(self.file, _DAMAGE_FIX)
        former_homes = self._former_homes()
        if not former_homes:
            return self.file
        file = self.file if self.writable else self._temporary_copy
        for former in former_homes:
            self._move_paths(file, former)
        return file

    def _former_homes(self) -> set[Path]:
        """The other homes that experiments were made in. Each keeps its files in HOME/mlflow/NAME."""
        with connect(self.file) as database:
            if not has_table(database, "experiments"):
                return set()
            locations = database.execute("SELECT artifact_location FROM experiments").fetchall()
        folders = [local_path(location) for (location,) in locations if location.startswith("file:")]
        homes = {folder.parent.parent for folder in folders if folder.parent.name == self.artifacts.name}
        return homes - {self.home}

    def _move_paths(self, file: Path, former: Path) -> None:
        """Point at this home wherever the database points at the former one, in one transaction."""
        with connect(file) as database, database:
            database.create_function("moved", 1, lambda place: self._moved(place, former))
            for table, column, rows in _PLACES:
                changed = f"{rows} AND {column} != moved({column})"
                database.execute(f"UPDATE {table} SET {column} = moved({column}) WHERE {changed}")

    def _moved(self, place: str | None, former: Path) -> str | None:
        """Where a path or a file: URI is now. Any other text comes back as it is."""
        before = local_path(place or "")
        if not place or not any(before.is_relative_to(former / folder) for folder in ("mlflow", "store")):
            return place
        after = self.home / before.relative_to(former)
        # Files that only the other home has were never moved: the two homes share this database, or once did.
        if place.startswith("file:") and os.access(before, os.F_OK) and not after.exists():
            return place
        return after.as_uri() if place.startswith("file:") else str(after)

    @cached_property
    def _temporary_copy(self) -> Path:
        folder = tempfile.mkdtemp(prefix="greedy-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        copy = Path(folder, self.file.name)
        copy_database(self.file, copy)
        return copy


def sqlite_file(uri: str) -> Path | None:
    """The file that a tracking URI names, if it is a SQLite one."""
    return Path(uri.removeprefix("sqlite:///")).resolve() if uri.startswith("sqlite:///") else None


def local_path(place: str) -> Path:
    """The path that a file: URI or a plain path names."""
    return Path(url2pathname(urlsplit(place).path) if place.startswith("file:") else place)
