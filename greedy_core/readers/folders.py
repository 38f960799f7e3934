"""Listing folders and globs. The readers, the cache and uploads all list them here, so they see the same files."""

import errno
import glob
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from .notes import Notes

Check = Callable[[Path], None]  # refuses a link before it is followed
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def files_under(paths: Iterable[Path], notes: Notes | None = None, check: Check | None = None) -> list[Path]:
    """The paths that are files, and every file inside those that are folders, linked folders included."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            folders = _walk(path, Notes() if notes is None else notes, check)
            files += sorted(file for _, inside in folders for file in inside)
        else:
            files.append(path)
    return files


def matches(root: Path, pattern: str, check: Check | None = None) -> list[Path]:
    """What a glob matches under `root`, as in a shell. `**` is walked here, since Python's glob can circle for ever."""
    parts = Path(pattern).parts
    if "**" not in parts:
        found = [root / match for match in sorted(glob.glob(pattern, root_dir=root))]  # noqa: PTH207
        return [path for path in found if not _is_loop(path)]
    stars = parts.index("**")
    tops = matches(root, str(Path(*parts[:stars]))) if stars else [root]
    if stars == len(parts) - 1:
        return tops
    rest = str(Path(*parts[stars + 1 :]))
    below: set[Path] = set()
    for top in filter(Path.is_dir, tops):
        for folder, _ in _walk(top, Notes(), check):
            if not is_hidden(folder.relative_to(top)):
                below.update(matches(folder, rest, check))
    return sorted(below, key=str)


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath({path.absolute().parent for path in paths}))


def relative_names(paths: Sequence[Path]) -> list[str]:
    """What outputs and messages call each file: its path below the folder that holds them all."""
    root = common_folder(paths)
    return [path.absolute().relative_to(root).as_posix() for path in paths]


def partitions(paths: Sequence[Path], files: Sequence[Path]) -> dict[Path, dict[str, str | None]]:
    """The cells that each file's folders stand for, as region=EU does. As in pandas, only those below `paths` count."""
    top = os.path.commonpath([path.absolute() for path in paths])
    found: dict[Path, dict[str, str | None]] = {}
    for file in files:
        found[file] = {}
        for folder in file.absolute().relative_to(top).parent.parts:
            name, equals, value = folder.partition("=")
            if name and equals:
                found[file][unquote(name)] = None if value == _NO_PARTITION else unquote(value)
    return found


def is_hidden(relative: Path) -> bool:
    return any(name.startswith(".") for name in relative.parts)


def _walk(top: Path, notes: Notes, check: Check | None) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder once, with its files. Links wait until last, so that a folder goes by its own name if it can."""
    waiting = deque([top])
    seen: set[Path] = set()
    while waiting:
        folder = waiting.popleft()
        name = folder.relative_to(top.parent)
        if check:
            check(folder)
        place = folder.resolve()
        if place in seen:
            notes.tally("Second ways into a folder that is already read were skipped", examples=[name])
            continue
        if not is_hidden(folder.relative_to(top)):  # whose files are no data, and so may not stand in for a link's
            seen.add(place)
        if not os.access(folder, os.R_OK | os.X_OK):
            notes.tally("Folders that can't be read were skipped", examples=[name], fix="Check their permissions.")
            continue
        files = []
        for path in sorted(folder.iterdir()):
            if _is_loop(path):
                notes.tally("Links that lead in a circle were skipped", examples=[name / path.name])
            elif path.is_file() or not path.exists():  # a broken link is refused by whoever opens it
                files.append(path)
            elif not path.is_dir():
                notes.tally("Pipes and devices were skipped", examples=[name / path.name])
            elif not path.is_symlink():
                waiting.appendleft(path)
            elif is_hidden(path.relative_to(top)):
                notes.tally("Hidden links to folders were skipped", examples=[name / path.name])
            else:
                waiting.append(path)
        yield folder, files


def _is_loop(path: Path) -> bool:
    """Whether this is a link to itself, or to a folder that holds it."""
    if not path.is_symlink():
        return False
    try:
        target = Path(os.path.realpath(path, strict=True))
    except OSError as error:
        return error.errno == errno.ELOOP
    folders = Path(os.path.abspath(path)).parents  # noqa: PTH100 (the way here may itself lead through links)
    return any(folder.resolve().is_relative_to(target) for folder in folders)


def as_people_sort(path: Path) -> list[list[int | str]]:
    """A key by which 2 comes before 10, and letter case doesn't count."""
    pieces = [re.split(r"(\d+)", part.casefold()) for part in path.parts]
    return [[int(piece) if place % 2 else piece for place, piece in enumerate(part)] for part in pieces]
