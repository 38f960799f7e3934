"""Choosing the data among the files of a folder or a glob."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .folders import files_under, is_hidden, matches
from .formats import AUDIO, IMAGE, named_format
from .notes import Notes

_NOT_DATA = {".md", ".yaml", ".yml", ".json", ".html", ".pdf", ".py", ".db", ".ini", ".crc"}
# What Spark, macOS and Office leave beside data.
_LEFTOVERS = ("_SUCCESS", "_metadata", "_common_metadata", "_committed_", "_started_", "_temporary", "__MACOSX", "~$")
_FEW_PICTURES = 10


def locate_in(root: str | Path, location: str) -> list[Path]:
    """The files and folders that a name or a glob under `root` stands for."""
    folder = Path(root).expanduser()
    pattern = Path(location).expanduser()
    if (folder / pattern).exists():
        return [folder / pattern]
    found = matches(folder, str(pattern))
    if not found:
        raise InputError(f"{folder / pattern}: there is no such file. Check its name, and data.root.")
    return found


def data_files(paths: Sequence[Path], notes: Notes, family: str | None = None) -> list[Path]:
    """The files that hold the rows. `family` is the kind of data that is wanted, where that is known."""
    if not paths:
        raise InputError("The folder: there are no data files in it.")
    inside = {file: file.relative_to(path) for path in paths for file in files_under([path], notes)}
    files = [file for file, relative in inside.items() if not is_hidden(relative) and not file.is_fifo()]
    if len(files) > 1:
        files = _one_kind([file for file in files if not is_aside(file, inside[file])], family)
    if not files:
        raise InputError(f"{paths[0]}: there are no data files in it.")
    chosen = set(files)
    skipped = [
        relative if relative.name else Path(file.name) for file, relative in inside.items() if file not in chosen
    ]
    skipped.sort(key=is_hidden)  # the names worth showing come first
    notes.tally("Files that are hidden, or are not of the data's kind, were skipped", len(skipped), skipped)
    return files


def is_aside(file: Path, relative: Path) -> bool:
    """Whether this is one of the notes or the bookkeeping that lie among data."""
    if file.suffix.lower() in _NOT_DATA or file.name.startswith("."):
        return True
    if file.stem.upper() == "README" and not _is_picture(file):
        return True
    return any(name.startswith(_LEFTOVERS) for name in (*relative.parts, file.name))


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in IMAGE.suffixes


def _one_kind(files: list[Path], family: str | None) -> list[Path]:
    """The clips, the pictures or the rest: plots lie among tables, and lists of labels among photos and clips."""
    clips = [file for file in files if file.suffix.lower() in AUDIO.suffixes]
    stems_of_clips = {clip.stem for clip in clips}  # a transcript or a plot has its clip's name
    unrelated = [file for file in files if file.stem not in stems_of_clips]
    if clips and (family == "audio" or (family is None and len(clips) > len(unrelated))):
        return clips
    files = [file for file in files if file.suffix.lower() not in AUDIO.suffixes] or files
    pictures = [file for file in files if _is_picture(file)]
    others = [file for file in files if not _is_picture(file)]
    if not pictures or not others:
        return files
    if family == "table":
        return others
    if family == "images":  # a model of images takes arrays too
        arrays = [file for file in others if file.suffix.lower() in (".npy", ".npz")]
        return arrays if len(arrays) >= len(pictures) else pictures
    stems = {picture.stem for picture in pictures}
    rivals = [file for file in others if named_format(file) or file.stem not in stems]  # not a picture's own notes
    folders = {picture.parent for picture in pictures}
    a_collection = len(pictures) >= _FEW_PICTURES or len(folders) > 1
    if not rivals or (a_collection and len(pictures) > len(rivals)):
        return pictures
    return others
