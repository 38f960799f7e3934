"""Finding the file that a name stands for, however people write it."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd

from ..folders import relative_names
from ..formats import AUDIO, IMAGE
from ..raw import listed
from ..tables.cells import Cells
from .class_folders import split_of

NONE = -1  # in place of a file's or a row's number
_SUFFIXES = {*IMAGE.suffixes, *AUDIO.suffixes, ".heic"}


class FileNames:
    """A name may have any number of the file's folders, either slash, any letter case, and its suffix or none."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = [path.absolute() for path in paths]
        self._by_spelling: dict[tuple[int, str], list[int]] = {}
        for number, path in enumerate(self.paths):
            for spelling in _spellings(path.name):
                self._by_spelling.setdefault(spelling, []).append(number)

    def fitting(self, name: str) -> list[int]:
        """The numbers of the files that fit the name best. There may be none, or several."""
        if "://" in name:
            name = urlsplit(name).path
        return self._fitting(name) or self._fitting(unquote(name))

    def _fitting(self, name: str) -> list[int]:
        written = PurePosixPath(name.strip().removeprefix("'").replace("\\", "/"))
        folders = [_plain(folder) for folder in reversed(written.parent.parts)]
        fits = {}
        for looseness, spelling in reversed(_spellings(written.name)):
            for number in self._by_spelling.get((looseness, spelling), []):
                fits[number] = (self._folders_shared(number, folders), -looseness)
        best = max(fits.values(), default=(-1, 0))
        return [number for number, fit in fits.items() if fit == best and fit[0] >= 0]

    def _folders_shared(self, number: int, folders: list[str]) -> int:
        """How many of these folders, from the nearest outward, hold the file. −1 if they lead to another file.

        A folder that is unknown here is taken to be an old name, or one on another machine.
        """
        parents = self.paths[number].parents
        for depth, (written, parent) in enumerate(zip(folders, parents, strict=False)):
            if written != _plain(parent.name):
                is_other_split = split_of(written) and split_of(parent.name)
                is_neighbour = written not in ("..", "/") and (parent.parent / written).is_dir()
                return -1 if is_other_split or is_neighbour else depth
        return min(len(folders), len(parents))


class ExactFileNames:
    """A name may have any number of the file's folders, either slash, and its suffix or none. The rest must match."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._by_key: dict[str, list[int]] = {}
        for number, path in enumerate(paths):
            for parts in (path.absolute().parts, path.absolute().with_suffix("").parts):
                for first in range(len(parts)):
                    self._by_key.setdefault(_exact_key(str(Path(*parts[first:]))), []).append(number)
        self._by_key |= {_exact_key(name): [number] for number, name in enumerate(relative_names(paths))}

    def fitting(self, name: str) -> list[int]:
        return self._by_key.get(_exact_key(name), [])


def file_numbers(cells: Cells, files: FileNames | ExactFileNames) -> np.ndarray:
    """The number of the file that each row names, or NONE. A name that fits several files is refused."""
    numbers = np.full(len(cells.texts), NONE)
    for code in pd.unique(cells.codes):
        text = cells.texts[code]
        fitting = files.fitting(text)
        if len(fitting) > 1:
            names = listed(np.take(relative_names(files.paths), fitting), 3)
            cells.refuse(cells.codes == code, f'"{text}" could be any of {names}. Write the name as one of those.')
        if fitting:
            numbers[code] = fitting[0]
    return numbers[cells.codes]


def _exact_key(name: str) -> str:
    """Windows parts folders with backslashes, and macOS writes an accent apart from its letter."""
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).as_posix()


def _spellings(name: str) -> list[tuple[int, str]]:
    """Ever looser forms of a file's name. A spreadsheet takes the zeros off one that is a number."""
    path = PurePosixPath(_plain(name))
    stem = path.stem if path.suffix in _SUFFIXES else path.name
    forms = [
        unicodedata.normalize("NFC", name),
        path.name,
        stem,
        (stem.lstrip("0") or "0") if stem.isdecimal() else stem,
    ]
    return list(enumerate(forms))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
